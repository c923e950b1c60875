// A dataset as inputs with their true classes, for `veil evaluate`.

import type { ModelDescription } from '../../common/models/description.js'
import type { Example } from '../../toolkit/evaluation/phoenix.js'
import { faultIn, readDataset } from './dataset.js'
import { checkValues } from './pixels.js'
import { type ReadOptions, refusal, type Sample } from './sample.js'
import { listed, positionsOf } from './table/names.js'
import { readNumber } from './table/numbers.js'

export async function* readExamples(
  path: string,
  { input, labels }: Pick<ModelDescription, 'input' | 'labels'>,
  limit = Number.POSITIVE_INFINITY,
  options: ReadOptions = {},
): AsyncGenerator<Example> {
  function exampleOf(sample: Sample): Example {
    try {
      checkValues(input, sample.input)
      return { input: sample.input, label: classOf(sample.label, labels) }
    } catch (cause) {
      throw faultIn(sample.name, cause)
    }
  }

  let count = 0
  for await (const sample of readDataset(path, input, options)) {
    yield exampleOf(sample)
    if (++count >= limit) return
  }
}

function classOf(label: Sample['label'], labels: readonly string[]): number {
  if (label === undefined) {
    throw refusal(
      'It has no label. Give a table with a "label" column, an IDX file with its label file beside it, ' +
        'an .npz with labels, a CIFAR batch, or a folder with a subfolder for each class.',
    )
  }
  const index = typeof label === 'number' ? label : classNamed(label, labels)
  if (index !== undefined && labels[index] !== undefined) return index
  throw refusal(
    `Its label ${listed([`${label}`])} is not one of the model's classes, ${listed(labels)}. Compile with --labels to name them.`,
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
