// CSPS models against a real server on loopback: rate against the bare networks, latency, bytes, memory over a
// long stream, and the same digit under Phoenix. Needs Linux, whose /proc gives the server's CPU time and memory.

import { mkdtemp, rm } from 'node:fs/promises'
import { cpus, loadavg, tmpdir } from 'node:os'
import { join } from 'node:path'
import { Command } from 'commander'
import { parseCount, parseNumber } from '../cli/flag-values.js'
import { spawnServer } from '../cli/server-process.js'
import { formatBytes, note, print, printTable } from '../cli/terminal.js'
import { packagePath } from '../common/paths.js'
import { connect, type VeilClient } from '../sdk/index.js'
import { NETWORK_FILE } from '../services/csps/model.js'
import { film, type Scene } from './csps/camera.js'
import { type Cost, measureCost } from './csps/cost.js'
import { sampleMemory } from './csps/memory.js'
import { compareRates } from './csps/rate.js'
import type { Subject } from './csps/subject.js'
import { firstInputs } from './inputs.js'

const DEFAULT_MODELS = ['mnist-csps', 'mnist-csps-phase']
const PHOENIX_MODEL = 'mnist-phoenix'
const LATENCY_QUERIES = 1000
const PHOENIX_QUERIES = 3
const CAMERA_SECONDS = 13
const CAMERA_CUTS: Scene['cut'][] = [
  undefined,
  { kind: 'stall', from: 3, to: 8 },
  { kind: 'reset', from: 3, to: 8 },
]

const command = new Command('bench/csps')
  .argument('[names...]', 'the models to measure', DEFAULT_MODELS)
  .option('--models <dir>', 'the folder to serve', packagePath('examples', 'models'))
  .option('--heads <dir>', 'the folder of their heads', packagePath('examples', 'heads'))
  .option('--seconds <seconds>', 'of each round of the rate comparison', parseNumber, 1)
  .option('--frames <count>', "of the last model's memory run", parseCount, 100_000)
  .option('--rate-only', 'leave out memory, latency and bytes')
  .option('--camera', 'measure only the age of answers to a camera, over a poor link')
  .option('--no-phoenix', 'leave out the comparison of mnist-csps with Phoenix')
  .parse()
const [names]: string[][] = command.processedArgs
const flags = command.opts<{
  models: string
  heads: string
  seconds: number
  frames: number
  rateOnly?: boolean
  camera?: boolean
  phoenix: boolean
}>()

async function subjectOf(client: VeilClient, name: string, serverPid: number): Promise<Subject> {
  const [network, head] = [join(flags.models, name, NETWORK_FILE), join(flags.heads, `${name}.onnx`)]
  // The digits are public, and the server is the benchmark's own.
  const model = await client.csps(name, { head, acceptLeak: true })
  const digits = await firstInputs(packagePath('examples', 'digits'), model.description.input, Infinity)
  return { model, network, head, serverPid, digits }
}

const milliseconds = (seconds?: number) => (seconds ? `${(1000 * seconds).toFixed(2)} ms` : '')

async function printRates(subjects: Subject[]): Promise<void> {
  const rows = [['Frames a second', 'stream', 'bare networks', 'their batch', 'ratio', 'ratio by CPU time']]
  const clientRows = [["The client's CPU time a frame", 'in the stream', 'its head alone', 'ratio']]
  for (const subject of subjects) {
    const { stream, bare, headOnly, batch } = await compareRates(subject, flags.seconds)
    rows.push([
      subject.model.description.name,
      stream.perSecond.toFixed(0),
      bare.perSecond.toFixed(0),
      `${batch}`,
      (stream.perSecond / bare.perSecond).toFixed(2),
      (stream.perCpuSecond / bare.perCpuSecond).toFixed(2),
    ])
    const times = [stream.clientSeconds, headOnly.clientSeconds]
    clientRows.push([
      subject.model.description.name,
      ...times.map(milliseconds),
      (times[0] / times[1]).toFixed(2),
    ])
  }
  printTable(rows)
  print()
  printTable(clientRows)
}

async function printCosts(client: VeilClient, subjects: Subject[]): Promise<void> {
  const costs = new Map<string, Cost>()
  for (const { model, digits } of subjects) {
    costs.set(model.description.name, await measureCost(model, digits, LATENCY_QUERIES))
  }
  if (flags.phoenix && names[0] === DEFAULT_MODELS[0]) {
    const model = await client.phoenix(PHOENIX_MODEL)
    costs.set(PHOENIX_MODEL, await measureCost(model, subjects[0].digits, PHOENIX_QUERIES))
  }
  const [first] = costs.values()
  printTable([
    ['One query', 'median', '99th percentile', 'bytes up', 'bytes down', 'time ratio', 'bytes ratio'],
    ...Array.from(costs, ([name, { median, percentile99, bytesSent, bytesReceived }]) => [
      name,
      milliseconds(median),
      milliseconds(percentile99),
      `${bytesSent}`,
      `${bytesReceived}`,
      (median / first.median).toFixed(1),
      ((bytesSent + bytesReceived) / (first.bytesSent + first.bytesReceived)).toFixed(1),
    ]),
  ])
}

async function printMemory(subject: Subject): Promise<void> {
  const samples = await sampleMemory(subject, flags.frames)
  printTable([
    [`Frames of ${subject.model.description.name}`, 'client, live', 'client, resident', 'server, resident'],
    ...samples.map(({ frames, bytes }) => [`${frames}`, ...bytes.map(formatBytes)]),
  ])
}

async function printAges(address: string, subjects: Subject[]): Promise<void> {
  const rows = [
    [
      'A camera',
      'cut',
      'method',
      'answers',
      'over 1 s old',
      'median age',
      'oldest',
      'dropped',
      'errors',
      'fresh again after',
    ],
  ]
  for (const { model, head, digits } of subjects) {
    const { name } = model.description
    for (const cut of CAMERA_CUTS) {
      for (const method of ['predictStream', 'predictLive'] as const) {
        const shots = await film({ address, name, head }, digits, { method, seconds: CAMERA_SECONDS, cut })
        const having = (wanted: string) => shots.filter(({ status }) => status === wanted)
        const ages = having('predicted')
          .map(({ age }) => age)
          .sort((a, b) => a - b)
        const fresh = cut && having('predicted').find(({ at, age }) => at + age > cut.to && age <= 1)
        const counts = [ages, ages.filter((age) => age > 1), having('dropped'), having('error')].map(
          ({ length }) => `${length}`,
        )
        rows.push([
          name,
          cut?.kind ?? 'none',
          method,
          ...counts.slice(0, 2),
          milliseconds(ages[ages.length >> 1]),
          milliseconds(ages.at(-1)),
          ...counts.slice(2),
          milliseconds(fresh && fresh.at + fresh.age - cut.to),
        ])
      }
    }
  }
  printTable(rows)
}

async function printFigures(client: VeilClient, subjects: Subject[]): Promise<void> {
  if (flags.rateOnly) return printRates(subjects)
  // Memory is measured first, so that the rates are those of a stream that has run for a while.
  await printMemory(subjects[subjects.length - 1])
  print()
  await printRates(subjects)
  print()
  await printCosts(client, subjects)
}

const folder = await mkdtemp(join(tmpdir(), 'veil-bench-'))
const server = await spawnServer(
  ['--models', flags.models, '--data-dir', folder, '--log-level', 'warn'],
  note,
)
const client = await connect(server.address, { keyDir: join(folder, 'keys') })
try {
  print(`${cpus().length} × ${cpus()[0].model}, load ${loadavg()[0].toFixed(1)}, Node ${process.version}`)
  const subjects: Subject[] = []
  for (const name of names) subjects.push(await subjectOf(client, name, server.pid))
  print()
  await (flags.camera ? printAges(server.address, subjects) : printFigures(client, subjects))
} finally {
  await client.close()
  await server.stop()
  await rm(folder, { recursive: true })
}
