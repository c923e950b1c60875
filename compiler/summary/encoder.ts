// What `veil compile` says of an encoder: above all, which weights it makes public.

import { ENCODER_FILE, type Preparation } from '../../common/encoder/file.js'
import { sum } from '../../engine/math/vectors.js'
import type { Weight } from '../encoder/cut.js'
import type { SplitModel } from '../encoder/split.js'

/** A longer list of tensors shows only its ends. */
const SHOWN_AT_EACH_END = 3

const figure = (count: number): string => count.toLocaleString('en')
const total = (weights: readonly Weight[]): number => sum(weights.map(({ count }) => count))

export function encoderFigures({ encoder, privateWeights }: SplitModel): object {
  const { ref, bytes, weights } = encoder
  const publicTensors = weights.map(({ name }) => name)
  return { ...ref, bytes: bytes.length, publicWeights: total(weights), privateWeights, publicTensors }
}

export function describeEncoder({ encoder, privateWeights, tied }: SplitModel): string[] {
  const { terms, ref, weights } = encoder
  const tensors = weights.length > 0 ? `, in ${namesOf(weights)}` : ''
  return [
    `Encoder: it runs on the device, takes ${describeInput(terms.input)}, and gives ${terms.outputShape.join(' × ')} values. ` +
      `Its SHA-256 is ${ref.digest}.`,
    `Public: ${figure(total(weights))} weights${tensors}. Whoever has ${ENCODER_FILE} can read them.`,
    ...(tied.length > 0
      ? [`The server's part reads ${namesOf(tied)} too, and they are public all the same.`]
      : []),
    `Private: ${figure(privateWeights)} weights stay on the server.`,
  ]
}

function namesOf(weights: readonly Weight[]): string {
  const names = weights.map(({ name }) => JSON.stringify(name))
  const between = names.length - 2 * SHOWN_AT_EACH_END
  if (between > 1) names.splice(SHOWN_AT_EACH_END, between, `${between} more tensors (--json lists them)`)
  return names.join(', ')
}

function describeInput(input: Preparation): string {
  if (input.kind === 'text') return `a text, cut to ${input.maxTokens} tokens`
  if (input.kind === 'values') return `${input.shape.join(' × ')} values`
  const { resize, interpolation, shape, mean, std } = input
  const resized = resize.length > 0 ? `resized to ${resize.join(' × ')} (${interpolation})` : 'not resized'
  return `an image, ${resized}, cropped to ${shape.slice(1).join(' × ')}, with mean ${mean} and deviation ${std}`
}
