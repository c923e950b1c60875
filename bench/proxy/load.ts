// NVIDIA's perf_analyzer against the proxy: briefly over HTTP, and then over gRPC with the server killed halfway. Each
// answer of the second run is compared with what `veil predict` gave for its row.
// Usage: node dist/bench/proxy/load.js [PERF_ANALYZER] [SECONDS]

import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { formatBytes, print } from '../../cli/terminal.js'
import { memoryOf } from '../phoenix/memory.js'
import { applicants, NUMBERS, startRig, TEXTS, TRAIN } from './rig.js'
import { startTap, type Tensors } from './tap.js'

const CONCURRENCY = 4
const SAMPLES = 12
const HTTP_MS = 10_000
/** Scores are noisy and rounded, so a class may differ where its probability is this near to a tie. */
const TOLERANCE = 0.005
const [program = 'perf_analyzer', seconds = '60'] = process.argv.slice(2)

const rig = await startRig()
const file = join(rig.folder, 'rows.json')

async function analyze(protocol: string, address: string, ms: number): Promise<string> {
  // It measures three windows, each a fifth longer than it is told, and any spread among them counts as stable.
  const windows = ['--measurement-interval', String(Math.ceil(ms / 3.6)), '--stability-percentage', '999']
  const target = ['-m', 'loans', '-i', protocol, '-u', address, '--concurrency-range', String(CONCURRENCY)]
  const { stdout } = await promisify(execFile)(program, [...target, ...windows, '--input-data', file])
  return `${protocol}: ${stdout.trim().split('\n').at(-1)}`
}

/** Encodes a cell as raw FP32, since perf_analyzer refuses a whole number in JSON for that type. */
function asFloat(cell: string): { b64: string } {
  return { b64: Buffer.from(Float32Array.of(Number.parseFloat(cell)).buffer).toString('base64') }
}

const keyOf = (row: Tensors | Record<string, string>): string =>
  [
    ...NUMBERS.map((name) => Math.fround(Number.parseFloat(`${row[name]}`))),
    ...TEXTS.map((name) => row[name]),
  ].join()

try {
  const data = applicants.map((person) =>
    Object.fromEntries([
      ...NUMBERS.map((name) => [name, asFloat(person[name])]),
      ...TEXTS.map((name) => [name, [person[name]]]),
    ]),
  )
  await writeFile(file, JSON.stringify({ data }))
  const expected = new Map((await rig.predict(TRAIN)).map((answer, row) => [keyOf(applicants[row]), answer]))
  print(await analyze('http', rig.proxy.httpAddress, HTTP_MS))

  const counts = { right: 0, wrong: 0, failed: 0 }
  const tap = await startTap(rig.proxy.grpcAddress, (inputs, outputs) => {
    const { probabilities = [] } = expected.get(keyOf(inputs)) ?? {}
    if (String(outputs?.status) !== 'predicted' || !outputs) return counts.failed++
    const isRight =
      probabilities[Number(outputs.class)] > 0.5 - TOLERANCE &&
      probabilities.every((each, at) => Math.abs(each - Number(outputs.probabilities[at])) < TOLERANCE)
    return counts[isRight ? 'right' : 'wrong']++
  })

  const ms = 1000 * Number(seconds)
  const memory: number[] = []
  async function watch(): Promise<void> {
    while (memory.length < SAMPLES) {
      await sleep(ms / SAMPLES)
      memory.push((await memoryOf(rig.proxy.pid)).now)
    }
  }
  const [report, beforeKill] = await Promise.all([
    analyze('grpc', tap.address, ms),
    sleep(ms / 2).then(async () => {
      const { right } = counts
      await rig.killAndRestartServer()
      return right
    }),
    watch(),
  ]).finally(tap.close)
  print(report)
  print(
    `${counts.right} right (${beforeKill} before the kill), ${counts.wrong} wrong, ${counts.failed} failed.`,
  )
  print(`The proxy's memory: ${memory.map(formatBytes).join(', ')}`)
  assert(counts.wrong + counts.failed === 0 && counts.right > beforeKill + CONCURRENCY)
} finally {
  await rig.close()
}
