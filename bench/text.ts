// The example banking-intents under real encryption: its classes, its bytes, and its time against the encoder alone.
// ANSWERS is the answers.csv that training/banking_example.py writes.

import { mkdtemp, readFile, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { parseArgs } from 'node:util'
import { parse } from 'csv-parse/sync'
import { exampleRecipe, provideEncoder, TEXT_MODEL } from '../cli/example-encoder.js'
import { spawnExampleServer } from '../cli/example-models.js'
import { formatBytes, note } from '../cli/terminal.js'
import { Encoder } from '../common/encoder/encoder.js'
import { sum } from '../engine/math/vectors.js'
import { connect, type FailedInput, type Scores } from '../sdk/index.js'
import { cpuSeconds } from './csps/usage.js'
import { familyOf } from './phoenix/memory.js'
import { pause, takeTurns } from './phoenix/turns.js'
import { duration, median, table } from './report.js'

type Answer = Scores | FailedInput
type Cost = Record<'time' | 'cpu', number>

/** Turns in which the server loads the keys, and V8 optimises the encoder's WebAssembly. */
const WARM_UP = 20

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { singly: { type: 'string', default: '200' }, bulk: { type: 'string', default: 'Infinity' } },
})
if (positionals.length !== 1)
  throw new Error('Usage: node dist/bench/text.js ANSWERS [--singly N] [--bulk N]')
const rows: Record<'text' | 'label' | 'python', string>[] = parse(await readFile(positionals[0]), {
  columns: true,
})
const texts = rows.map(({ text }) => text)

/**
 * Times the work, in seconds. CPU time is this process's and the server's, with what they prepare in the pause after
 * it.
 */
async function costOf(work: () => Promise<unknown>, pids: readonly number[]): Promise<Cost> {
  const [started, used] = [performance.now(), sum(pids.map(cpuSeconds))]
  await work()
  const time = (performance.now() - started) / 1000
  await pause()
  return { time, cpu: sum(pids.map(cpuSeconds)) - used }
}

/** The median time and the mean CPU time, since Linux counts CPU in ticks of 10 ms. */
function usual(costs: readonly Cost[]): Cost {
  return { time: median(costs.map(({ time }) => time)), cpu: sum(costs.map(({ cpu }) => cpu)) / costs.length }
}

function column(answers: readonly Answer[], cost: Cost, alone: Cost): string[] {
  const mean = (of: (answer: Answer, at: number) => number): number => sum(answers.map(of)) / answers.length
  const sameAs = (truth: 'label' | 'python') =>
    mean(({ label }, at) => Number(label === rows[at][truth])).toFixed(4)
  return [
    `${answers.length}`,
    sameAs('label'),
    sameAs('python'),
    `${answers.filter(({ status }) => status === 'error').length}`,
    formatBytes(sum(answers.map((answer) => ('keyBytesSent' in answer ? answer.keyBytesSent : 0)))),
    formatBytes(mean(({ bytesSent }) => bytesSent)),
    formatBytes(mean(({ bytesReceived }) => bytesReceived)),
    ...(['time', 'cpu'] as const).map(
      (kind) =>
        `${duration(cost[kind])} against ${duration(alone[kind])}, ${(cost[kind] / alone[kind]).toFixed(2)}×`,
    ),
  ]
}

const FIGURES = [
  'texts',
  'accuracy',
  "Python's class",
  'refused',
  'keys sent',
  'sent for each',
  'received for each',
  'time for each, against the encoder alone',
  'CPU of both sides, likewise',
]

const path = await provideEncoder(exampleRecipe())
const folder = await mkdtemp(join(tmpdir(), 'veil-bench-'))
const server = await spawnExampleServer(join(folder, 'data'))
const client = await connect(server.address, { keyDir: join(folder, 'keys') })
try {
  const encoder = await Encoder.open(await readFile(path))
  const model = await client.phoenix<Scores>(TEXT_MODEL, { encoder: path })

  const singles: Scores[] = []
  const sides: ((text: string) => Promise<unknown>)[] = [
    async (text: string) => singles.push(await model.predict(text)),
    (text: string) => encoder.encode(text),
  ]
  const turns = Math.min(texts.length, Number(values.singly))
  note(`Timing ${turns} texts one at a time, with a pause after each, and then the bulk run.`)
  await takeTurns(sides, WARM_UP, (side) => side('A message to warm up with'))
  const { keyBytesSent } = singles.splice(0)[0]
  const family = [process.pid, ...(await familyOf(server.pid))]
  const costs = await takeTurns(sides, turns, (side, turn) => costOf(() => side(texts[turn]), family))
  const [whole, alone] = costs.map(usual)
  singles[0].keyBytesSent += keyBytesSent

  const streamed: Answer[] = []
  const bulk = await costOf(async () => {
    for await (const answer of model.predictStream(texts.slice(0, Number(values.bulk)))) streamed.push(answer)
  }, family)
  const each = { time: bulk.time / streamed.length, cpu: bulk.cpu / streamed.length }

  const columns = [column(singles, whole, alone), column(streamed, each, alone)]
  const lines = FIGURES.map((name, at) => [name, ...columns.map((figures) => figures[at])])
  process.stdout.write(table(['', 'one at a time', 'in bulk'], lines))
} finally {
  await client.close()
  await server.stop()
  await rm(folder, { recursive: true })
}
