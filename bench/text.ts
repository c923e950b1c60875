// The example banking-intents under real encryption: its classes, its bytes, and its time against the encoder alone.
// ANSWERS is the answers.csv that training/banking_example.py writes.

import { mkdtemp, readFile, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { parseArgs } from 'node:util'
import { parse } from 'csv-parse/sync'
import { exampleRecipe, provideEncoder, TEXT_MODEL } from '../cli/example-encoder.js'
import { spawnExampleServer } from '../cli/examples.js'
import { formatBytes } from '../cli/terminal.js'
import { Encoder } from '../common/encoder/encoder.js'
import { sum } from '../engine/math/vectors.js'
import { connect, type FailedInput, type Scores } from '../sdk/index.js'
import { takeTurns } from './phoenix/turns.js'
import { duration, median, table } from './report.js'

type Answer = Scores | FailedInput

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

async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now()
  await work()
  return (performance.now() - started) / 1000
}

function column(answers: readonly Answer[], seconds: number, alone: number): string[] {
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
    duration(seconds),
    duration(alone),
    (seconds / alone).toFixed(2),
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
  'time for each',
  'the encoder alone',
  'ratio',
]

const path = await provideEncoder(exampleRecipe())
const folder = await mkdtemp(join(tmpdir(), 'veil-bench-'))
const server = await spawnExampleServer(join(folder, 'data'))
const client = await connect(server.address, { keyDir: join(folder, 'keys') })
try {
  const encoder = await Encoder.open(await readFile(path))
  const model = await client.phoenix<Scores>(TEXT_MODEL, { encoder: path })

  const singles: Answer[] = []
  const sides = [
    async (text: string) => singles.push(await model.predict(text)),
    (text: string) => encoder.encode(text),
  ]
  const turns = Math.min(texts.length, Number(values.singly))
  const [whole, alone] = await takeTurns(sides, turns, (side, turn) => secondsOf(() => side(texts[turn])))

  const streamed: Answer[] = []
  const bulkSeconds = await secondsOf(async () => {
    for await (const answer of model.predictStream(texts.slice(0, Number(values.bulk)))) streamed.push(answer)
  })

  const columns = [
    column(singles, median(whole), median(alone)),
    column(streamed, bulkSeconds / streamed.length, median(alone)),
  ]
  const lines = FIGURES.map((name, at) => [name, ...columns.map((figures) => figures[at])])
  process.stdout.write(table(['', 'one at a time', 'in bulk'], lines))
} finally {
  await client.close()
  await server.stop()
  await rm(folder, { recursive: true })
}
