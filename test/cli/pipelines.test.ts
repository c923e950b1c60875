// From a pipeline to a scored table, and what `veil compile` warns of, as real processes.

import { readFileSync, writeFileSync } from 'node:fs'
import { parse } from 'csv-parse/sync'
import { describe, expect, test } from 'vitest'
import { applicants, csvOf, loanLogit, loans, pipelineBytes } from '../support/pipelines.js'
import { scratchFolder } from '../support/scratch.js'
import { newFolder, runVeil, startServer } from '../support/server.js'

const { path, write } = scratchFolder()
const compile = (model, name, data, flags) =>
  runVeil([
    'compile',
    model,
    '--name',
    name,
    '--calibration',
    data,
    '--out',
    path('models'),
    ...flags.split(' '),
  ])

const labelled = applicants(200).map((person) => ({
  ...person,
  label: loanLogit(person) > 0 ? 'grant' : 'deny',
}))
const [pipeline, training] = [write('loans.onnx', loans()), write('loans.csv', csvOf(labelled))]
const rent = write(
  'rent.onnx',
  pipelineBytes((p) =>
    p.ml('LinearRegressor', [p.column('x', 'float32', 2)], {
      coefficients: { floats: [12, 90] },
      intercepts: { floats: [100] },
    }),
  ),
)
const flats = Array.from({ length: 100 }, (_, at) => {
  const [area, rooms] = [20 + ((at * 7) % 100), 1 + (at % 5)]
  return { area, rooms, label: 12 * area + 90 * rooms + 100 + (at % 2 ? 3 : -3) }
})
const rents = write('rents.csv', csvOf(flats))

const [fair] = await Promise.all([
  compile(pipeline, 'fair', training, '--sigma income=2,job=0,sex=any --samples 32 --plans light'),
  compile(rent, 'rent', rents, '--reveal values --plans one-round'),
])
const server = await startServer(path('models'))
const keyDir = newFolder()
const predict = (address, ...args) => runVeil(['predict', ...args, '--server', address, '--key-dir', keyDir])
const readOutput = (file) => parse(readFileSync(file), { columns: true })

describe('fairness', () => {
  test('under sex=any, people who differ only in sex get the same decision, and are told so', async () => {
    expect(fair.stdout).toMatch(/accuracy +100% on 200.*ignores +sex, which clients never send/s)
    // With the column, the pipeline decides these two differently.
    const people = ['F', 'M', 'unheard of'].flatMap((sex) => [
      { income: 49, job: 'clerk', sex },
      { income: 41, job: 'clerk', sex },
    ])
    const { stdout } = await predict(
      server.address,
      write('pairs.csv', csvOf(people)),
      '--model',
      'fair',
      '--json',
    )
    const verdicts = stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line))
    expect(verdicts.map(({ label }) => label ?? 'abstained').join()).toMatch(
      /^((grant|abstained),(deny|abstained),?){3}$/,
    )
    expect(verdicts.find(({ label }) => label)).toMatchObject({
      any: ['sex'],
      similar:
        'The same decision holds for anyone, whatever their sex, who has the same job, and has the same cells missing, and differs by less than 1.41 in income.',
    })
  })

  test('a σ that covers no step of its column gets a warning', async () => {
    const { stderr } = await compile(
      pipeline,
      'unfair',
      training,
      '--sigma income=0.5,job=0,sex=0.3 --samples 32 --plans light --no-bulk',
    )
    expect(stderr).toMatch(/"sex" holds categories.*give sex=any/)
    expect(stderr).toMatch(/σ of "income" covers no step.*under 0.353, and they differ by at least 1/)
  })
})

describe('a regression', () => {
  const HOSTILE = ['=1+1', '@SUM(A1)', '-2+3', 'plain, "quoted"', '-7']
  const rows = Array.from({ length: 40 }, (_, at) => ({
    id: HOSTILE[at] ?? `flat ${at}`,
    ...flats[at],
  })).with(6, { id: 'bad', area: 'big', rooms: 1, label: 0 })
  const input = write('flats.csv', csvOf(rows))
  const score = (address, output, ...flags) =>
    predict(address, input, '--model', 'rent', '--output', output, '--keep', 'id', ...flags)

  test('is evaluated by its error, and rows out of range are counted', async () => {
    const data = write('held-out.csv', csvOf([{ area: 9000, rooms: 2, label: 1 }, ...flats]))
    const { stdout, stderr } = await runVeil([
      'evaluate',
      path('models/rent'),
      '--data',
      data,
      '--bulk',
      '--json',
      '--report',
      path('rent.html'),
    ])
    expect(JSON.parse(stdout)).toMatchObject({ inputs: 100, refused: 1, rmse: expect.closeTo(3, 1) })
    expect(stderr).toMatch(/refuse 1 of the inputs.*held-out.csv:2.*area/)
    expect(readFileSync(path('rent.html'), 'utf8')).not.toMatch(/NaN|undefined/)
  })

  test('--output has a row for each input, and kept text stays text', async () => {
    const { status, stderr } = await score(server.address, path('scored.csv'))
    expect({ status, last: stderr.trim().split('\n').at(-1) }).toEqual({
      status: 2,
      last: '39 answered, 1 failed.',
    })
    const scored = readOutput(path('scored.csv'))
    expect(scored.slice(0, 5).map(({ id }) => id)).toEqual([
      "'=1+1",
      "'@SUM(A1)",
      "'-2+3",
      'plain, "quoted"',
      '-7',
    ])
    expect(scored[6]).toMatchObject({
      id: 'bad',
      status: 'error',
      value: '',
      message: expect.stringContaining('area'),
    })
    expect(scored.toSpliced(6, 1).map(({ value }) => Number(value))).toEqual(
      rows.toSpliced(6, 1).map(({ area, rooms }) => expect.closeTo(12 * area + 90 * rooms + 100, 1)),
    )
  })

  test('--resume goes on after the last whole row, and only with the same inputs', async () => {
    const whole = readFileSync(path('scored.csv'), 'utf8')
    const kept = whole.slice(0, whole.indexOf('flat 20'))
    writeFileSync(path('cut.csv'), `${kept}flat 2`)
    expect((await score(server.address, path('cut.csv'), '--resume')).stderr).toContain(
      '39 answered, 1 failed.',
    )
    const answered = (text) => text.split('\n').filter((line) => !line.includes(',error,'))
    const resumed = answered(readFileSync(path('cut.csv'), 'utf8')).join('\n')
    expect(resumed.startsWith(answered(kept).join('\n'))).toBe(true)
    expect(readOutput(path('cut.csv')).map(({ id }) => id)).toEqual(
      readOutput(path('scored.csv')).map(({ id }) => id),
    )

    writeFileSync(path('other.csv'), kept.replace('flat 9', 'flat X'))
    expect(await score(server.address, path('other.csv'), '--resume')).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('Line 11 of'),
    })
  })

  test('an outage says how many rows are left', async () => {
    const doomed = await startServer(path('models'))
    const many = write('many.csv', csvOf(Array.from({ length: 3000 }, (_, at) => flats[at % 100])))
    const running = predict(
      doomed.address,
      many,
      '--model',
      'rent',
      '--output',
      path('outage.csv'),
      '--batch-size',
      '8',
      '--retry-seconds',
      '1',
    )
    await expect.poll(() => readOutput(path('outage.csv')).length, { timeout: 60_000 }).toBeGreaterThan(0)
    await doomed.stop('SIGKILL')
    const { status, stderr } = await running
    const { length } = readOutput(path('outage.csv'))
    expect({ status, stderr }).toEqual({
      status: 1,
      stderr: expect.stringContaining(
        `${length} answered, ${3000 - length} not reached. Run it again with --resume`,
      ),
    })
  })
})

test.each([
  [
    'an outlier',
    flats.with(50, { area: 99999, rooms: 1, label: 1200178 }),
    '',
    /Warning: .*csv:52 has 99999 in "area"/,
  ],
  [
    'columns in another order',
    flats.map(({ area, rooms, label }) => ({ rooms, area, label })),
    '',
    /Warning:.*column order.*rooms, area/,
  ],
  ['a range far too wide', flats, ' --input-range 0,1e9', /input range of "rooms", 0 to 1000000000/],
])('compile names %s', async (name, data, flags, message) => {
  const { stderr } = await compile(
    rent,
    'warned',
    write(`${name}.csv`, csvOf(data)),
    `--reveal values --plans one-round --no-bulk${flags}`,
  )
  expect(stderr).toMatch(message)
})

test('a tree with no rule for a missing number is calibrated on the complete rows, and says so', async () => {
  const split = { feature: 0, mode: 'LEQ', value: 50, yes: [1], no: [2] }
  const tree = write(
    'tree.onnx',
    pipelineBytes((p) => p.trees(p.concat(p.column('area'), p.column('rooms')), [split])),
  )
  const gaps = flats.map((flat, at) => ({ ...flat, area: at % 10 ? flat.area : null }))
  const flags = '--reveal values --plans light --no-bulk --json'
  const { stdout, stderr } = await compile(tree, 'tree', write('gaps.csv', csvOf(gaps)), flags)
  expect(JSON.parse(stdout).calibrationInputs).toBe(90)
  expect(stderr).toMatch(/a missing "area".*left out 10/)
  const none = await compile(tree, 'tree', write('none.csv', csvOf([gaps[0]])), flags)
  expect(none.stderr).toContain('No calibration row is complete')
})
