// Tensors that one ciphertext cannot hold, from ONNX to the SDK.

import { expect, test } from 'vitest'
import { Runner } from '../../compiler/calibrate/runner.js'
import { layersOf, PlainNetwork } from '../../compiler/graph/network.js'
import { checkAgainstRuntime } from '../../compiler/import/check.js'
import { extentOf, positionsOf } from '../../compiler/layout/tile.js'
import { largest } from '../../engine/math/vectors.js'
import { importer } from '../support/imports.js'
import { compileNetwork, randomInputs } from '../support/networks.js'
import { scratchFolder } from '../support/scratch.js'
import { modelsFolder, newClient, startServer } from '../support/server.js'

const { read } = importer(scratchFolder().write)
const gap = (left, right) => largest(Array.from(left, (value, at) => Math.abs(value - right[at])))
const conv = (g, x, from, to, taps, stride) =>
  g.op('Conv', [x, g.floats([to, from, taps, taps]), g.floats([to])], { strides: [stride, stride] })

/** Under real encryption, against the compiled network in the clear. */
async function served(imported, options, reveal) {
  const { network, inputShape } = imported
  const size = inputShape.reduce((a, b) => a * b)
  const calibration = randomInputs(size, 4)
  const [{ input }] = randomInputs(size, 1, 'other')
  await checkAgainstRuntime(imported, [input])
  const { model, summary } = await compileNetwork(network, undefined, {
    inputShape,
    calibration,
    plans: ['light'],
    ...options,
  })
  const server = await startServer(await modelsFolder(model))
  const client = await newClient(server.address)
  const answer = await (await client.phoenix('test')).predict(input)
  expect(gap(new PlainNetwork(model.network).logits(input), answer[reveal])).toBeLessThan(
    summary.planned[0].resolution,
  )
  expect(summary.planned[0].resolution).toBeLessThan(0.05)
  return model.description
}

test('a photograph of 224 pixels goes up in many ciphertexts', async () => {
  const imported = await read(['n', 3, 224, 224], (g, x) => {
    const maps = g.op('Relu', [conv(g, x, 3, 2, 2, 2)])
    return g.linear(g.op('Flatten', [g.op('ReduceMean', [maps, g.ints([2, 3])])]), 2, 3)
  })
  const { upload } = await served(imported, { fidelity: 0.5 }, 'scores')
  expect(upload.ciphertexts).toBe(19)
})

test('a result comes back in many ciphertexts', async () => {
  const imported = await read(['n', 1, 64, 64], (g, x) => conv(g, x, 1, 3, 1, 1))
  const { result } = await served(imported, { labels: [] }, 'values')
  expect([result.ciphertexts, result.slots.length]).toEqual([2, 3 * 64 * 64])
})

test('a stride with few channels is repacked, into fewer ciphertexts', async () => {
  const imported = await read(['n', 1, 224, 224], (g, x) =>
    conv(g, g.op('Relu', [conv(g, x, 1, 4, 4, 4)]), 4, 1, 3, 1),
  )
  await checkAgainstRuntime(imported, [randomInputs(224 * 224, 1)[0].input])
  const [strided, repacked] = layersOf(imported.network).map(extentOf)
  expect([Math.ceil(strided / 8192), repacked]).toEqual([7, 4 * 56 * 56])
})

test("a sequence's tokens keep their distance, so that each weight repeats with them", async () => {
  const { network } = await read(['n', 5, 8], (g, x) => g.op('Gelu', [g.op('MatMul', [x, g.floats([8, 6])])]))
  const positions = [...positionsOf(layersOf(network)[0])]
  expect(positions).toEqual(positions.map((_, unit) => 8 * Math.floor(unit / 6) + (unit % 6)))
})

test('the add-on computes a fused map as its matrices do, in any units', async () => {
  const { network } = await read(['n', 40, 40, 3], (g, x) => {
    const image = g.op('Transpose', [g.op('Sub', [x, g.floats([3])])], { perm: [0, 3, 1, 2] })
    const padded = g.op('Pad', [g.op('Mul', [image, g.floats([3, 1, 1])]), g.ints([0, 0, 1, 0, 0, 0, 2, 1])])
    const skip = g.op('Relu', [conv(g, padded, 3, 8, 3, 2)])
    const same = g.op('Conv', [g.op('Tanh', [skip]), g.floats([8, 4, 3, 3])], {
      group: 2,
      auto_pad: 'SAME_UPPER',
    })
    const pooled = g.op('AveragePool', [g.op('Add', [same, skip])], {
      kernel_shape: [3, 3],
      strides: [2, 2],
      ceil_mode: 1,
    })
    return g.op('MatMul', [g.op('ReduceSum', [pooled, g.ints([2])]), g.floats([10, 7])])
  })
  const [{ input }] = randomInputs(4800, 1)
  const { model } = await compileNetwork(network, undefined, {
    plans: ['light'],
    calibration: [{ input }],
    fidelity: 0.01,
  })
  const runner = await Runner.open(network)
  for (const plain of [network, model.network].map((graph) => new PlainNetwork(graph))) {
    const difference = gap(runner.logits(plain, input), plain.logits(input))
    // A difference of 0 would mean that the add-on had no part in it.
    expect(difference).toBeGreaterThan(0)
    expect(difference).toBeLessThan(1e-3)
  }
})
