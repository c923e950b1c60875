// From the SDK's results to tensors, which are named as the results' fields and have a row for each.

import { refuse } from '../common/errors.js'
import { isRegression, type ModelDescription } from '../common/models/description.js'
import { outputCount } from '../common/models/ending.js'
import { quoted, TooLargeError } from './errors.js'
import type { OutputTensor, OutputType, TensorHeader } from './tensors.js'

/** The most values in one response. As FP64 they take 128 MB. */
const MAX_OUTPUT_VALUES = 2 ** 24

/** The value that a tensor holds for a null or absent field. JSON writes NaN as null. */
const BLANKS = { BOOL: false, BYTES: '', INT64: -1, FP64: Number.NaN }

export type Output = TensorHeader<OutputType>

const one = (name: string, datatype: OutputType): Output => ({ name, datatype, shape: [-1] })
const list = (name: string, datatype: OutputType, width: number): Output => ({
  name,
  datatype,
  shape: [-1, width],
})

/** The output that describes the noise, for each kind of guarantee. */
const NOISE_OUTPUTS = {
  l2: one('sigma', 'FP64'),
  l1: one('halfWidth', 'FP64'),
  fairness: one('similar', 'BYTES'),
}

export function declaredOutputs(description: ModelDescription): Output[] {
  return [
    one('status', 'BYTES'),
    ...answerOutputs(description),
    ...(description.input.encoder?.kind === 'text' ? [one('truncated', 'BOOL')] : []),
    ...['code', 'message', 'requestId'].map((name) => one(name, 'BYTES')),
  ]
}

function answerOutputs(description: ModelDescription): Output[] {
  const { labels } = description
  const decision = [one('class', 'INT64'), one('label', 'BYTES')]
  const probabilities = list('probabilities', 'FP64', labels.length)
  if (description.scheme === 'csps') return [...decision, probabilities]

  const { certificate, ending, link, multiLabel, revealsClass, result } = description
  if (revealsClass) return decision
  if (certificate) {
    return [
      ...decision,
      one('guarantee', 'BYTES'),
      ...['radius', 'maxRadius', 'alpha'].map((name) => one(name, 'FP64')),
      ...['votes', 'samples'].map((name) => one(name, 'INT64')),
      NOISE_OUTPUTS[certificate.noise.guarantee],
    ]
  }
  const width = outputCount(ending, result.slots.length)
  if (isRegression(description)) return [list('values', 'FP64', width)]
  return [
    ...(multiLabel ? [list('labels', 'BYTES', labels.length)] : decision),
    list('scores', 'FP64', width),
    ...(link ? [probabilities] : []),
  ]
}

/**
 * The outputs that a request names, in its order, or all if it names none. Throws if the response would be too large.
 */
export function chosenOutputs(
  description: ModelDescription,
  names: readonly string[],
  rows: number,
): Output[] {
  const all = declaredOutputs(description)
  const named = [...new Set(names)].map(
    (name) =>
      all.find((output) => output.name === name) ??
      refuse(
        `${description.name} has no output ${quoted(name)}. It has ${all.map(({ name }) => name).join(', ')}.`,
      ),
  )
  // Results are held whole, whichever of their fields are asked for.
  const values = rows * all.reduce((sum, { shape }) => sum + (shape[1] ?? 1), 0)
  if (values > MAX_OUTPUT_VALUES) {
    throw new TooLargeError(
      `The results of ${rows} rows have ${values} values, and the limit is ${MAX_OUTPUT_VALUES}.`,
    )
  }
  return named.length > 0 ? named : all
}

export function tensorOf({ name, datatype, shape }: Output, results: readonly object[]): OutputTensor {
  const width = shape.at(1)
  const data = results.flatMap((result) => {
    const field = Reflect.get(result, name)
    const cells = width === undefined ? [field] : Array.from({ length: width }, (_, at) => field?.[at])
    return cells.map((cell) => cell ?? BLANKS[datatype])
  })
  return { name, datatype, shape: [results.length, ...shape.slice(1)], data }
}
