// A client that fills a bulk call and states fewer inputs, under real encryption.

import { join } from 'node:path'
import { afterEach, expect, test, vi } from 'vitest'
import { PhoenixInference } from '../../common/grpc/contract.js'
import { loadCompiledModel } from '../../compiler/store/load.js'
import { planOf } from '../../engine/model/model.js'
import { Predictor } from '../../engine/runtime/predictor.js'
import { encryptedRunner } from '../../evaluation/runners.js'
import { encodeRows } from '../../sdk/phoenix/rows.js'
import { SAMPLES } from '../compatibility/circuits.js'
import { collect } from '../support/files.js'
import { importer } from '../support/imports.js'
import { verdictModel } from '../support/models.js'
import { compileNetwork } from '../support/networks.js'
import { applicants, loanLogit } from '../support/pipelines.js'
import { scratchFolder } from '../support/scratch.js'
import { newClient, startServer } from '../support/server.js'

const STATED = 3
const STORED = join(SAMPLES, '0.2.0', 'models')
const { read } = importer(scratchFolder().write)
const stored = (name) => loadCompiledModel(join(STORED, name))
const rms = (values) => Math.sqrt(values.reduce((total, value) => total + value ** 2, 0) / values.length)
afterEach(() => vi.restoreAllMocks())

/** Calibration keeps the inputs close together, so the hidden units' range is guarded and not proven. */
async function guardedModel() {
  const { network, inputShape } = await read(['n', 2, 2], (g, x) => {
    const hidden = g.op('MatMul', [g.op('Flatten', [x]), g.floats([4, 2], [9, 4, -9, -4, 0, 0, 0, 0])])
    return g.linear(g.op('Tanh', [hidden]), 2, 2)
  })
  const calibration = Array.from({ length: 100 }, (_, at) => ({
    input: Float32Array.of(0.5 + 0.05 * Math.sin(at), 0.5, 0, 1),
  }))
  const settings = { inputShape, calibration, inputRange: [0, 1], plans: ['light'], bulk: true }
  const { model } = await compileNetwork(network, undefined, settings)
  expect(model.description.bulk.result.guard).toBeDefined()
  return model
}

function rivalsModel() {
  const weights = Float64Array.from({ length: 12 }, (_, at) => Number(at % 5 === 0))
  const layers = [{ inputs: 4, outputs: 3, weights, bias: new Float64Array(3) }]
  return verdictModel({ layers, labels: ['a', 'b', 'c'], plans: ['light'], bulk: true })
}

// The last number is how far a slot moves between two calls without spoiling: a verdict's are lowered at random.
test.each([
  ['scores that release 0.2 compiled', () => stored('loans'), applicants(1)[0], 1e-4],
  ['values that release 0.2 compiled', () => stored('postage'), undefined, 1e-4],
  ['scores and their guard', guardedModel, [0.52, 0.5, 0, 1], 1e-3],
  ['a verdict', rivalsModel, [1, 0, 0, 0], 0.25],
])(
  '%s: every slot of the other rows is noise, and the stated rows are as they were',
  async (_, make, input, moved) => {
    const { bulk } = planOf(await make(), 'light')
    const { description } = bulk
    const { encoded } = encodeRows(description, description.input, [input ?? description.input.min])
    const full = Array(description.upload.rows).fill(encoded[0])
    const runner = await encryptedRunner(bulk)
    const whole = runner.rows(full)
    const { predict } = Predictor.prototype
    vi.spyOn(Predictor.prototype, 'predict').mockImplementation(function (request, keys, draws) {
      return predict.call(this, request, keys, draws, STATED)
    })
    const spoiled = runner.rows(full)
    runner.close()

    for (let row = 0; row < STATED; row++) {
      for (const slot of description.result.slots)
        expect(Math.abs(spoiled[row][slot] - whole[row][slot])).toBeLessThan(moved)
      // Padding has noise of its own, and a guard too.
      const most = Math.max(2, description.result.guard?.limit ?? 0)
      expect(spoiled[row].every((value, slot) => Math.abs(value - whole[row][slot]) < most)).toBe(true)
    }
    // Averaging all the other rows, which hold one input, leaves far more noise than the largest slot has signal.
    const others = spoiled.slice(STATED)
    const signal = whole[0].reduce((largest, value) => Math.max(largest, Math.abs(value)), 0)
    const means = whole[0].map((_, slot) => others.reduce((sum, row) => sum + row[slot], 0) / others.length)
    expect(rms(means)).toBeGreaterThan(1e4 * signal)
    for (const slot of whole[0].keys())
      expect(rms(others.map((row) => row[slot]))).toBeGreaterThan(1e5 * signal)
  },
)

test('a server answers and logs as many inputs as the header states', async () => {
  const server = await startServer(STORED)
  const model = await (await newClient(server.address)).phoenix('loans', { plan: 'one-round' })
  const { requestSerialize } = PhoenixInference.Predict
  const people = applicants(200)
  for (const [stated, answered, billed] of [
    [STATED, STATED, STATED],
    [0, people.length, model.description.bulk.upload.rows],
  ]) {
    vi.spyOn(PhoenixInference.Predict, 'requestSerialize').mockImplementation(({ header, ...request }) =>
      requestSerialize(header ? { header: { ...header, inputs: stated } } : request),
    )
    const results = await collect(model.predictStream(people))
    const isRight = results.map(
      ({ scores }, row) => Math.abs(scores?.[0] - loanLogit(people[row])) < 10 ** (row < answered ? -2 : 1),
    )
    expect(isRight).toEqual(people.map((_, row) => row < answered))
    const { version, requestId } = results[0]
    await expect
      .poll(() => server.log.find((line) => line.requestId === requestId && line.code))
      .toMatchObject({
        caller: 'anonymous',
        model: 'loans',
        version,
        inputs: billed,
        bytesIn: expect.toSatisfy((bytes) => bytes > 1e4),
        bytesOut: expect.toSatisfy((bytes) => bytes > 1e4),
      })
  }
})
