// One prepared input as the tensors that an encoder's graph takes.

import { featureCount, forFeature } from '../models/description.js'
import type { Feed, GraphInput } from '../onnx/runtime.js'
import type { EncoderTerms, ImagePreparation, Preparation, TOKEN_INPUTS } from './file.js'

export interface Prepared {
  /** Token ids, a signal's values, or pixels from 0 to 1 with channels first, before the mean and deviation. */
  readonly values: Float32Array
  /** For a text: how many tokens are not padding. */
  readonly length?: number
  readonly truncated?: boolean
}

/** The shape of each of the graph's inputs, without the batch axis. */
export function feedShapeOf(input: Preparation): number[] {
  if (input.kind === 'text') return [input.maxTokens]
  const [channels, ...sides] = input.shape
  return input.kind === 'image' && input.channelsLast ? [...sides, channels] : input.shape
}

/** A dummy input, which takes as long to encode as a real one. */
export function blankOf(input: Preparation): Prepared {
  return { values: new Float32Array(featureCount(feedShapeOf(input))), length: 1 }
}

export function feedsOf(
  { input, batch }: Pick<EncoderTerms, 'input' | 'batch'>,
  inputs: readonly GraphInput[],
  prepared: Prepared,
): Record<string, Feed> {
  const shape = [batch, ...feedShapeOf(input)]
  return Object.fromEntries(
    inputs.map(({ name, type }) => {
      const values = valuesOf(input, name, prepared)
      const copies = new Float32Array(batch * values.length)
      for (let copy = 0; copy < batch; copy++) copies.set(values, copy * values.length)
      return [name, { data: typed(copies, type), shape }]
    }),
  )
}

function valuesOf(input: Preparation, name: string, { values, length = 0 }: Prepared): Float32Array {
  if (input.kind !== 'text') return input.kind === 'image' ? standardised(values, input) : values
  switch (name as (typeof TOKEN_INPUTS)[number]) {
    case 'input_ids':
      return values
    case 'attention_mask':
      return values.map((_, at) => Number(at < length))
    case 'position_ids':
      return values.map((_, at) => at)
    case 'token_type_ids':
      return new Float32Array(values.length)
  }
}

function standardised(pixels: Float32Array, input: ImagePreparation): Float32Array {
  const [channels, height, width] = input.shape
  const area = height * width
  const [channelStep, pixelStep] = input.channelsLast ? [1, channels] : [area, 1]
  const values = new Float32Array(pixels.length)
  for (let channel = 0; channel < channels; channel++) {
    const [mean, std] = [forFeature(input.mean, channel), forFeature(input.std, channel)]
    for (let at = 0; at < area; at++)
      values[channel * channelStep + at * pixelStep] = (pixels[channel * area + at] - mean) / std
  }
  return values
}

function typed(values: Float32Array, type: GraphInput['type']): Feed['data'] {
  if (type === 'int64') return BigInt64Array.from(values, BigInt)
  if (type === 'bool') return Uint8Array.from(values)
  return type === 'int32' ? Int32Array.from(values) : values
}
