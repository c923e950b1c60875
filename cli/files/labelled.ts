// A dataset as inputs with their true classes or values, for `veil evaluate`.

import type { Encoder } from '../../common/encoder/encoder.js'
import { refusal, VeilError } from '../../common/errors.js'
import { copyCount } from '../../common/models/copies.js'
import type { ModelDescription, PhoenixDescription } from '../../common/models/description.js'
import { outputCount } from '../../common/models/ending.js'
import type { Label } from '../../compiler/calibrate/survey.js'
import { seededRandom } from '../../engine/math/random.js'
import type { Example } from '../../evaluation/judge.js'
import { faultIn, readDataset } from './dataset.js'
import { checkValues } from './pixels.js'
import { readEncoded } from './raw.js'
import type { ReadOptions, Sample } from './sample.js'
import { listed, positionsOf } from './table/names.js'
import { readNumber } from './table/numbers.js'
import { tagsIn, targetsIn } from './tags.js'

/** What a model's answers look like, which decides how labels are read. */
export interface Answers extends Pick<PhoenixDescription, 'multiLabel'> {
  /** None for a regression. */
  readonly labels: readonly string[]
  /** How many numbers the model gives. */
  readonly outputs: number
}

type Described = Pick<ModelDescription, 'input' | 'labels'> &
  Partial<Pick<PhoenixDescription, 'certificate' | 'ending' | 'multiLabel' | 'result'>>

/** The most targets of a regression that may each have a column of labels. */
const MOST_NAMED_TARGETS = 1024

/** Yields labelled inputs. One that a client would refuse goes to `onRefused`, which by default throws. */
export async function* readExamples(
  path: string,
  { input, labels, multiLabel, ending, result, certificate }: Described,
  limit = Number.POSITIVE_INFINITY,
  { encoder, ...given }: ReadOptions & { readonly encoder?: Encoder } = {},
  onRefused = (refused: VeilError): void => {
    throw refused
  },
): AsyncGenerator<Example> {
  let count = 0
  const answers = { labels, multiLabel, outputs: outputCount(ending, result?.slots.length ?? 1) }
  const copying = certificate?.drawnByClient && {
    noise: certificate.noise,
    random: seededRandom('evaluation copies'),
    countFor: () => copyCount({ certificate }),
  }
  const options = { ...given, outputNames: outputNamesOf(answers), copying }
  for await (const sample of encoder
    ? readEncoded(path, encoder, options)
    : readDataset(path, input, options)) {
    const label = labelOf(sample, answers)
    if (label instanceof VeilError) throw faultIn(sample.name, label)
    try {
      // With noisy copies, only those are sent. One that is out of range is the model's failure, and not a refused
      // input.
      if (!sample.copies) checkValues(input, sample.input)
      yield { input: sample.input, label, copies: sample.copies }
    } catch (cause) {
      onRefused(faultIn(sample.name, cause))
    }
    if (++count >= limit) return
  }
}

/**
 * The names of a model's outputs: its tags, or a regression's target numbers. Empty for a model that picks one class.
 */
export function outputNamesOf({ labels, multiLabel, outputs }: Answers): readonly string[] {
  if (labels.length > 0) return multiLabel ? labels : []
  return outputs > MOST_NAMED_TARGETS ? [] : Array.from({ length: outputs }, (_, target) => String(target))
}

export function labelOf(sample: Sample, { labels, multiLabel, outputs }: Answers): Label | VeilError {
  const { label, labelRow, target } = sample
  if (multiLabel) return tagsIn(sample, labels)
  if (labelRow) return labels.length === 0 ? targetsIn(labelRow, outputs) : oneHotClass(labelRow, labels)
  if (label === undefined) {
    return refusal(
      'It has no label. Give a table with a "label" column, an IDX file with its label file beside it, ' +
        'an .npz with labels, a CIFAR batch, or a folder with a subfolder for each class.' +
        (labels.length === 0 && outputs > 1
          ? ' For several targets, name the columns "label_0", "label_1" and so on.'
          : ''),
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

function oneHotClass(row: readonly number[], labels: readonly string[]): number | VeilError {
  const marked = row.filter((value) => value !== 0)
  if (row.length === labels.length && marked.length === 1 && marked[0] === 1) return row.indexOf(1)
  return refusal(
    `Its ${row.length} labels do not mark one of the model's ${labels.length} classes. If several may apply at once, ` +
      'export the model with a last Sigmoid.',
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
