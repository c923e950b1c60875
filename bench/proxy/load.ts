// NVIDIA's perf_analyzer against the proxy, with the server killed halfway. It compares every answer with the class that
// `veil predict` gave, and fails at the first that differs or is an error.
// Usage: node dist/bench/proxy/load.js [PERF_ANALYZER] [http|grpc] [SECONDS]. `pip install perf-analyzer` has the program.

import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { formatBytes, print } from '../../cli/terminal.js'
import { memoryOf } from '../phoenix/memory.js'
import { applicants, NUMBERS, startRig, TEXTS, TRAIN, veil } from './rig.js'

const CONCURRENCY = 4
const SAMPLES = 12
/** A row that is nearer to a tie may fall either way under the encryption's noise. */
const CLEAR_PROBABILITY = 0.55
const [program = 'perf_analyzer', protocol = 'grpc', seconds = '60'] = process.argv.slice(2)

const rig = await startRig()

async function analyze(cases: { row: number; class: number }[], ms: number): Promise<string> {
  const file = join(rig.folder, 'cases.json')
  const tensorsOf = (person: Record<string, string>) =>
    Object.fromEntries([
      ...NUMBERS.map((name) => [name, [Number(person[name])]]),
      ...TEXTS.map((name) => [name, [person[name]]]),
    ])
  const data = cases.map(({ row }) => tensorsOf(applicants[row]))
  await writeFile(
    file,
    JSON.stringify({ data, validation_data: cases.map((each) => ({ class: [each.class] })) }),
  )
  const address = protocol === 'grpc' ? rig.proxy.grpcAddress : rig.proxy.httpAddress
  // It measures three windows, each a fifth longer than it is told, and any spread among them counts as stable.
  const windows = ['--measurement-interval', String(Math.ceil(ms / 3.6)), '--stability-percentage', '999']
  const target = ['-m', 'loans', '-i', protocol, '-u', address, '--concurrency-range', String(CONCURRENCY)]
  return (await promisify(execFile)(program, [...target, ...windows, '--input-data', file])).stdout
}

try {
  const { stdout } = await veil(
    'predict',
    TRAIN,
    '--model',
    'loans',
    '--json',
    '--server',
    rig.address,
    '--key-dir',
    rig.keyDir,
  )
  const cases = stdout
    .trim()
    .split('\n')
    .map((line, row) => ({ row, ...JSON.parse(line) }))
    .filter((answer) => answer.probabilities[answer.class] > CLEAR_PROBABILITY)
  const wrong = cases.map((each) => ({ ...each, class: 1 - each.class }))
  await assert.rejects(
    analyze(wrong, 10_000),
    /doesn't match expected/,
    'perf_analyzer let wrong classes pass.',
  )

  const ms = 1000 * Number(seconds)
  const memory: number[] = []
  const watch = async (): Promise<void> => {
    while (memory.length < SAMPLES) {
      await sleep(ms / SAMPLES)
      memory.push((await memoryOf(rig.proxy.pid)).now)
    }
  }
  const [report] = await Promise.all([
    analyze(cases, ms),
    watch(),
    sleep(ms / 2).then(rig.killAndRestartServer),
  ])
  print(report)
  print(
    `No wrong answer, on ${cases.length} different rows. The proxy's memory: ${memory.map(formatBytes).join(', ')}`,
  )
} finally {
  await rig.close()
}
