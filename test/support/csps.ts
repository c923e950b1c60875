// Small CSPS models whose right answers are known, and the naive transform that the HRR is checked against.

import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { encodeModel } from '../../common/onnx/protobuf.js'
import { cspsVersion } from '../../services/csps/model.js'
import { OnnxGraph } from './onnx.js'

export function withMetadata(bytes, metadata) {
  return Buffer.concat([
    bytes,
    encodeModel({ metadataProps: [{ key: 'veil', value: JSON.stringify(metadata) }] }),
  ])
}

/**
 * The main network doubles each channel, and the head takes 5 times the first four values as logits. So the class
 * is the brightest of the first four pixels, and only right unbinding finds it.
 */
export function doublingModel(name, { binding = 'phase', shape = [1, 6, 7], max = 1 } = {}) {
  const main = new OnnxGraph(['N', ...shape])
  const network = main.encode(main.op('Mul', [main.input, main.scalar(2)]))
  const top = new OnnxGraph(['N', ...shape])
  const corner = top.op('Slice', [
    top.op('Flatten', [top.input]),
    top.ints([0]),
    top.ints([4]),
    top.ints([1]),
  ])
  const bareHead = top.encode(top.op('Mul', [corner, top.scalar(5)]))
  const terms = {
    formatVersion: 1,
    version: cspsVersion(binding, network),
    binding,
    labels: ['a', 'b', 'c', 'd'],
    input: { shape, min: [0], max: [max] },
    outputShape: shape,
  }
  const description = { ...terms, scheme: 'csps', name, createdAt: '2026-01-01T00:00:00Z' }
  const size = shape[0] * shape[1] * shape[2]
  return {
    description,
    network,
    ref: { name, version: terms.version },
    head: withMetadata(bareHead, { ...terms, model: name }),
    headWith: (changes) => withMetadata(bareHead, { ...terms, model: name, ...changes }),
    /** An input of class `n` mod 4. */
    input: (n) => new Float32Array(size).fill(0.25).fill(1, n % 4, (n % 4) + 1),
  }
}

export function saveCspsModels(folder, ...models) {
  for (const { description, network } of models) {
    mkdirSync(join(folder, description.name))
    writeFileSync(join(folder, description.name, 'model.json'), JSON.stringify(description))
    writeFileSync(join(folder, description.name, 'network.onnx'), network)
  }
  return folder
}

/** The 2D DFT of each channel by its definition, as [re, im] pairs. */
export function naiveSpectrum(values, [, height, width]) {
  const area = height * width
  return Array.from(values, (_, bin) => {
    const start = bin - (bin % area)
    const [u, v] = [Math.floor((bin % area) / width), bin % width]
    let re = 0
    let im = 0
    for (let at = 0; at < area; at++) {
      const angle = -2 * Math.PI * ((u * Math.floor(at / width)) / height + (v * (at % width)) / width)
      re += values[start + at] * Math.cos(angle)
      im += values[start + at] * Math.sin(angle)
    }
    return [re, im]
  })
}

export function magnitudes(values, shape) {
  return naiveSpectrum(values, shape).map(([re, im]) => Math.hypot(re, im))
}

export function largestGap(left, right) {
  if (left.length !== right.length) return Number.POSITIVE_INFINITY
  return Array.from(left).reduce((largest, value, i) => Math.max(largest, Math.abs(value - right[i])), 0)
}
