// Tables and many inputs at once, under real encryption, through a real server.

import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { compile } from '../../compiler/compile.js'
import { importOnnx } from '../../compiler/import/import.js'
import { collect } from '../support/files.js'
import { encode } from '../support/imports.js'
import { verdictModel } from '../support/models.js'
import { applicants, loanLogit, loansModel } from '../support/pipelines.js'
import { scratchFolder } from '../support/scratch.js'
import { filesIn, modelsFolder, newClient, startServer } from '../support/server.js'

const { write } = scratchFolder()
const scores = await loansModel()

/** Calibrated where its first two inputs are equal, so an input in range can be far outside what the activation saw. */
async function differenceModel(name, shape) {
  const bytes = encode([1, ...shape], (g, x) => {
    // Two units, since the client would apply the activation of one as the model's ending.
    const weights = g.floats([4, 2], [50, -25, -50, 25, 0, 0, 0, 0])
    return g.linear(g.op('Tanh', [g.op('MatMul', [g.op('Flatten', [x]), weights])]), 2, 2)
  })
  const calibration = Array.from({ length: 100 }, (_, at) => ({
    input: Float32Array.of(at / 100, (at + (at % 3)) / 102, 0, 1),
  }))
  const imported = await importOnnx(write(`${name}.onnx`, bytes))
  return (await compile({ ...imported, name, calibration, plans: ['light'] })).model
}
const differences = [await differenceModel('image', [2, 2]), await differenceModel('table', [4])]
const verdicts = await verdictModel({ plans: ['light'], bulk: true })

const server = await startServer(await modelsFolder(scores, ...differences, verdicts))
const client = await newClient(server.address)
const model = await client.phoenix('loans', { plan: 'one-round' })
const { rows } = model.description.bulk.upload
const callsOf = (results) => new Set(results.map(({ requestId }) => requestId)).size

describe('a record', () => {
  test.each([
    { income: 62, job: 'nurse, night', sex: 'F' },
    { income: null, job: 'chef', sex: 'M' },
    { income: 30, job: 'pilot', sex: 'M', id: 'A-7' },
    { income: 30, job: null, sex: 'F' },
  ])('%o gets what the pipeline gives', async (person) => {
    const logit = loanLogit(person)
    expect(await model.predict(person)).toMatchObject({
      label: logit > 0 ? 'grant' : 'deny',
      scores: [expect.closeTo(logit, 2)],
      probabilities: [expect.any(Number), expect.closeTo(1 / (1 + Math.exp(-logit)), 2)],
    })
  })

  test.each([
    ['sex', { income: 30, job: 'chef', sex: 'X' }],
    ['sex', { income: 30, job: 'chef', sex: null }],
    ['income', { income: 'plenty', job: 'chef', sex: 'F' }],
    ['job', { income: 30, sex: 'F' }],
  ])('an error names "%s"', async (column, person) => {
    await expect(model.predict(person)).rejects.toMatchObject({
      code: 'INVALID_ARGUMENT',
      message: expect.stringContaining(column),
    })
  })
})

describe('a stream', () => {
  test.each(['light', 'one-round'])(
    'on %s packs its rows, keeps their order, and fails a bad one alone',
    async (plan) => {
      const people = applicants(1500).with(700, { income: 1e9, job: 'chef', sex: 'F' })
      const results = await collect((await client.phoenix('loans', { plan })).predictStream(people))
      expect(results[700]).toMatchObject({
        status: 'error',
        code: 'INVALID_ARGUMENT',
        requestId: results[699].requestId,
      })
      const [good, answers] = [people, results].map((all) => all.toSpliced(700, 1))
      expect(answers.map((answer) => answer.scores[0])).toEqual(
        good.map((person) => expect.closeTo(loanLogit(person), 2)),
      )
      expect(callsOf(answers)).toBeLessThan(4)
      expect(answers[0].bytesSent + answers[0].bytesReceived).toBeLessThan(1000)
    },
  )

  test('reads no further ahead than its window', async () => {
    let taken = 0
    function* endless() {
      for (const [person] = applicants(1); ; taken++) yield person
    }
    const stream = model.predictStream(endless(), { window: 2 })
    await stream.next()
    await sleep(500)
    expect(taken).toBeLessThanOrEqual(4 * rows)
    await stream.return()
  })

  test('answers a live source without waiting for a full batch', async () => {
    async function* live() {
      yield applicants(1)[0]
      await new Promise(() => {})
    }
    const stream = model.predictStream(live())
    expect((await stream.next()).value).toMatchObject({ status: 'predicted' })
    await stream.return()
  })

  // Enough that bulk pays for its keys.
  const size = 128
  const inputs = Array.from({ length: 2 * size }, (_, at) =>
    Float32Array.of(at === 3 ? 1 : 0.5, at === 3 ? 0 : 0.5, 0, 1),
  )

  test("of a table's rows answers an extreme one with all the others", async () => {
    const results = await collect((await client.phoenix('table')).predictStream(inputs, { batchSize: size }))
    expect(results.map(({ status }) => status)).toEqual(inputs.map(() => 'predicted'))
  })

  test('an image far outside an inner range fails its whole call, which is not tried again', async () => {
    const opened = await client.phoenix('image')
    const calls = () =>
      server.log.filter(({ model: name, method }) => name === 'image' && method?.endsWith('Predict')).length
    const results = await collect(opened.predictStream(inputs, { batchSize: size }))
    expect(results.map(({ code, status }) => code ?? status)).toEqual(
      inputs.map((_, at) => (at < size ? 'OUT_OF_PLANNED_RANGE' : 'predicted')),
    )
    expect(results[0].message).toContain(`one of the ${size} inputs`)
    await expect.poll(calls).toBe(2)
  })

  test('of scores leaves no keys behind, here or on the server', async () => {
    const before = [await client.listKeys(), filesIn(server.dataDir)]
    const results = await collect(model.predictStream(applicants(200)))
    expect(callsOf(results)).toBe(1)
    expect(results[0].keyBytesSent).toBeGreaterThan(0)
    expect([await client.listKeys(), filesIn(server.dataDir)]).toEqual(before)
  })

  test('certifies each row of a call on its own', async () => {
    const people = [0.9, 0.1, 0.5, 0.8, 0.2, 0.5, 0.9, 0.1].map((age) => ({
      age,
      income: 1 - age,
      hours: 0,
      region: 0,
    }))
    const results = await collect((await client.phoenix('verdict')).predictStream(people))
    expect(results.map(({ label }) => label)).toEqual(['yes', 'no', null, 'yes', 'no', null, 'yes', 'no'])
    expect(callsOf(results)).toBe(1)
  })
})

test('more calls at once than a server queues all get their answers', async () => {
  const impatient = await newClient(server.address, { retrySeconds: 0 })
  const opened = await impatient.phoenix('loans', { plan: 'one-round' })
  const people = applicants(60)
  const answers = await Promise.all(people.map((person) => opened.predict(person)))
  expect(answers.map((answer) => answer.scores[0])).toEqual(
    people.map((person) => expect.closeTo(loanLogit(person), 2)),
  )
})
