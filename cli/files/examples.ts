// A dataset as inputs with their true classes or values, for `veil evaluate`.

import { VeilError } from '../../common/errors.js'
import type { ModelDescription } from '../../common/models/description.js'
import type { Example } from '../../evaluation/judge.js'
import { faultIn, readDataset } from './dataset.js'
import { checkValues } from './pixels.js'
import { type ReadOptions, refusal, type Sample } from './sample.js'
import { listed, positionsOf } from './table/names.js'
import { readNumber } from './table/numbers.js'

/** An input that a client would refuse goes to `onRefused`. Without that, it is an error like any other. */
export async function* readExamples(
  path: string,
  { input, labels }: Pick<ModelDescription, 'input' | 'labels'>,
  limit = Number.POSITIVE_INFINITY,
  options: ReadOptions = {},
  onRefused = (refused: VeilError): void => {
    throw refused
  },
): AsyncGenerator<Example> {
  let count = 0
  for await (const sample of readDataset(path, input, options)) {
    const label = labelOf(sample, labels)
    if (label instanceof VeilError) throw faultIn(sample.name, label)
    try {
      checkValues(input, sample.input)
      yield { input: sample.input, label }
    } catch (cause) {
      onRefused(faultIn(sample.name, cause))
    }
    if (++count >= limit) return
  }
}

/** A class's position or, where there are no classes, a regression's target. */
export function labelOf({ label, target }: Sample, labels: readonly string[]): number | VeilError {
  if (label === undefined) {
    return refusal(
      'It has no label. Give a table with a "label" column, an IDX file with its label file beside it, ' +
        'an .npz with labels, a CIFAR batch, or a folder with a subfolder for each class.',
    )
  }
  if (labels.length === 0) {
    const value = target ?? readNumber(label, '.')
    return typeof value === 'number'
      ? value
      : refusal("Its label is not a number, as a regression's must be.")
  }
  const index = typeof label === 'number' ? label : classNamed(label, labels)
  if (index !== undefined && labels[index] !== undefined) return index
  return refusal(
    `Its label ${listed([`${label}`])} is not one of the model's classes, ${listed(labels)}. Compile with --labels to name them, ` +
      'or with --reveal values for a regression.',
  )
}

function classNamed(text: string, labels: readonly string[]): number | undefined {
  if (labels.includes(text)) return labels.indexOf(text)
  const named = positionsOf(text, labels)
  if (named.length === 1) return named[0]
  const number = readNumber(text, '.')
  if (typeof number !== 'number') return undefined
  // Where classes are named by numbers, such as 1 to 5, a number is a name and never an index.
  const numbers = labels.map((name) => readNumber(name, '.'))
  return numbers.every((value) => value !== undefined) ? numbers.indexOf(number) : number
}
