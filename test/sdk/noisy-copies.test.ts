// Certificates over pixels, from `veil compile` to a verdict under real encryption. The model is a half-space, so the
// true share of votes, and the true distance to another class, are known in pixels.

import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { assertUsable } from '../../common/models/consistency.js'
import { collect, npy, range, zip } from '../support/files.js'
import { OnnxGraph } from '../support/onnx.js'
import { newClient, newFolder, runVeil, startServer } from '../support/server.js'

const SAMPLES = 1024
const [MEAN, STD] = [0.5, 0.25]
/** The mean level that parts the classes. Noise that was clipped at white would never keep an image above it. */
const BOUNDARY = 0.965
/** From a white image of 4 × 4 to the boundary. */
const DISTANCE = 4 * (1 - BOUNDARY)

const folder = newFolder()
const [onnx, data] = [join(folder, 'model.onnx'), join(folder, 'data.npz')]
const graph = new OnnxGraph(['batch', 1, 4, 4])
const weights = graph.floats([2, 16], Array(32).fill(1 / 16))
const cut = graph.op('Gemm', [graph.op('Flatten', [graph.input]), weights], { transB: 1 })
const edge = (BOUNDARY - MEAN) / STD
const logits = graph.op('Gemm', [cut, graph.floats([2, 2], [-1, 0, 0, 1]), graph.floats([2], [edge, -edge])])
writeFileSync(onnx, graph.encode(logits))
const levels = [255, 255, 255, 255, 200, 210, 220, 225]
const pixels = Uint8Array.from(levels.flatMap((level) => Array(16).fill(level)))
const labels = Uint8Array.from(levels, (level) => Number(level === 255))
writeFileSync(data, zip({ 'x.npy': npy('|u1', [8, 4, 4], pixels), 'y.npy': npy('|u1', [8], labels) }))

async function compiled(...flags) {
  const out = newFolder()
  const run = await runVeil([
    ...['compile', onnx, '--name', 'shade', '--public-until', cut, '--calibration', data, '--out', out],
    ...['--mean', `${MEAN}`, '--std', `${STD}`, '--samples', `${SAMPLES}`, '--tau', '0.6', '--alpha', '1e-6'],
    ...['--plans', 'light', ...flags],
  ])
  return { ...run, out, directory: join(out, 'shade') }
}

/** Larger than the model's input: noise that was added before resizing would be averaged away. */
const white = { data: new Uint8Array(16 * 16).fill(255), width: 16, height: 16, channels: 1 }

/** Within five deviations of the binomial count. */
function expectVotes({ votes }, share) {
  expect(Math.abs(votes - SAMPLES * share)).toBeLessThan(5 * Math.sqrt(SAMPLES * share * (1 - share)))
}

describe('a model cut before its head, with --sigma', async () => {
  const first = await compiled('--sigma', '0.1')
  expect(first.status, first.stderr).toBe(0)
  const server = await startServer(first.out)
  const client = await newClient(server.address)
  const model = await client.phoenix('shade', { encoder: join(first.directory, 'encoder.veil') })

  test('each verdict has fresh noise of the stated size in pixels, and a radius within the true distance', async () => {
    const verdicts = await collect(model.predictStream(range(4).map(() => white)))
    for (const verdict of verdicts) {
      expect(verdict).toMatchObject({ status: 'certified', class: 1, guarantee: 'l2', sigma: 0.1 })
      // Φ(1.4)
      expectVotes(verdict, 0.9192)
      expect(verdict.maxRadius).toBeLessThan(DISTANCE)
    }
    expect(new Set(verdicts.map(({ votes }) => votes)).size).toBeGreaterThan(1)
  })

  test('copies out of range, and an input of the wrong kind, get no verdict and are sent like any other', async () => {
    const inputs = [white, new Float32Array(16), 'a text']
    const answers = await collect(model.predictStream(inputs))
    expect(answers.map(({ status, code }) => code ?? status)).toEqual([
      'certified',
      'OUT_OF_PLANNED_RANGE',
      'INVALID_ARGUMENT',
    ])
    expect(new Set(answers.map(({ bytesSent }) => bytesSent)).size).toBe(1)
  })

  test('a description whose noise would not reach the pixels is refused', () => {
    const { certificate, input } = model.description
    const check = (changes) => () => assertUsable({ ...model.description, ...changes }, 'BAD_RESPONSE')
    expect(check({ input: { ...input, encoder: undefined } })).toThrow('takes an encoder')
    expect(check({ input: { ...input, encoder: { ...input.encoder, kind: 'text' } } })).toThrow(
      'takes an encoder',
    )
    expect(check({ certificate: { ...certificate, noise: { guarantee: 'fairness', sigma: [1] } } })).toThrow(
      'one size of noise',
    )
  })

  test('evaluate adds the noise to raw images', async () => {
    const { stdout, stderr } = await runVeil([
      'evaluate',
      first.directory,
      '--data',
      data,
      '--json',
      '--threads',
      '1',
    ])
    expect(stdout && JSON.parse(stdout), stderr).toMatchObject({
      inputs: 8,
      certifiedAccuracy: 1,
      unsound: 0,
    })
  })

  test('a call that meets a new version is drawn again, with its σ', async () => {
    const second = await compiled('--sigma', '0.2')
    const encoderOf = ({ directory }) => readFileSync(join(directory, 'encoder.veil'))
    expect(encoderOf(second)).toEqual(encoderOf(first))
    await server.restart(second.out)
    const verdict = await model.certify(white)
    expect(verdict.sigma).toBe(0.2)
    // Φ(0.7)
    expectVotes(verdict, 0.758)
  })
})

test.each([
  [['--sigma', 'a=1'], /Give --sigma one number/],
  [['--sigma', '0.1', '--tokenizer', onnx], /noise cannot be added to words/],
])('%j is refused with the reason', async (flags, reason) => {
  expect(await compiled(...flags)).toMatchObject({ status: 2, stderr: expect.stringMatching(reason) })
})
