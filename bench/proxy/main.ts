// What the proxy costs: a verdict against the SDK's, and a table in one request against `veil predict`.
// Requests are JSON over HTTP, the slowest form. Usage: node dist/bench/proxy/main.js [VERDICT_TURNS] [TABLE_TURNS]

import assert from 'node:assert/strict'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { stringify } from 'csv-stringify/sync'
import { connect } from 'veil-inference/sdk'
import { packagePath } from '../../common/paths.js'
import { firstInputs } from '../inputs.js'
import { againstFirst, pause, takeTurns, timed } from '../phoenix/turns.js'
import { table } from '../report.js'
import { applicants, NUMBERS, startRig, TEXTS } from './rig.js'

const ROWS = 10_000
const [verdictTurns = 30, tableTurns = 5] = process.argv.slice(2).map(Number)

/** Gives each row's class. */
type Side = () => Promise<(number | null)[]>

const rig = await startRig()
const client = await connect(rig.address, { keyDir: rig.keyDir })

async function throughProxy(model: string, inputs: object[]): Promise<number[]> {
  const url = `http://${rig.proxy.httpAddress}/v2/models/${model}/infer`
  const response = await fetch(url, { method: 'POST', body: JSON.stringify({ inputs }) })
  const { outputs } = (await response.json()) as { outputs: { name: string; data: number[] }[] }
  return outputs.find(({ name }) => name === 'class')?.data ?? []
}

/** Times the sides in turns, after a first turn that makes the keys and checks that they agree. */
async function compare(sides: Side[], turns: number): Promise<string[]> {
  const [[expected], [found]] = await takeTurns(sides, 1, (side) => side())
  const agreed = expected.filter((each, row) => each === found[row]).length
  assert(agreed >= 0.995 * expected.length, `Only ${agreed} of ${expected.length} classes agree.`)
  const times = await takeTurns(sides, turns, async (side) => {
    await pause()
    return timed(async () => ({ classes: await side() }))
  })
  return againstFirst(times)
}

async function verdict(): Promise<string[]> {
  const model = await client.phoenix('mnist-phoenix')
  const [digit] = await firstInputs(packagePath('examples/digits/7.png'), model.description.input, 1)
  const input = { name: 'input', datatype: 'FP32', shape: [1, digit.length], data: [...digit] }
  return compare(
    [async () => [(await model.certify(digit)).class], () => throughProxy('mnist-phoenix', [input])],
    verdictTurns,
  )
}

async function rows(): Promise<string[][]> {
  const people = Array.from({ length: ROWS }, (_, row) => applicants[row % applicants.length])
  const file = join(rig.folder, 'rows.csv')
  await writeFile(file, stringify(people, { header: true, columns: [...NUMBERS, ...TEXTS] }))
  const column = (name: string, datatype: string, read: (cell: string) => unknown) => ({
    name,
    datatype,
    shape: [ROWS],
    data: people.map((person) => read(person[name])),
  })
  const columns = [
    ...NUMBERS.map((name) => column(name, 'FP32', (cell) => (cell ? Number(cell) : null))),
    ...TEXTS.map((name) => column(name, 'BYTES', String)),
  ]
  const records = people.map((_, row) =>
    Object.fromEntries(columns.map(({ name, data }) => [name, data[row]])),
  )
  const model = await client.phoenix('loans')

  const command: Side = async () => (await rig.predict(file)).map((answer) => answer.class)
  const stream: Side = async () => {
    const classes = []
    for await (const result of model.predictStream(records)) classes.push(result.class)
    return classes
  }
  const proxy: Side = () => throughProxy('loans', columns)
  return [
    [`${ROWS} rows, against \`veil predict\``, ...(await compare([command, proxy], tableTurns))],
    ['… against `predictStream`', ...(await compare([stream, proxy], tableTurns))],
  ]
}

try {
  const lines = [['a verdict, against the SDK', ...(await verdict())], ...(await rows())]
  process.stdout.write(table(['', 'directly', 'through the proxy, and how many times as fast'], lines))
} finally {
  await client.close()
  await rig.close()
}
