// One pass over the owner's data, in memory that does not grow with it.

import type { Row } from '../../common/models/columns.js'
import { encodeRow } from '../../common/models/columns.js'
import { featureCount, type InputDescription } from '../../common/models/description.js'
import { seededRandom } from '../../engine/math/random.js'
import { spreadOf } from '../graph/exact.js'
import { demand } from '../settings.js'
import { GROUP_COPIES } from './copies.js'
import type { Observer } from './observer.js'

const SAMPLE_SIZE = 4000
/** The sample of large inputs is smaller, so that it stays within 256 MiB. */
const SAMPLE_VALUES = 2 ** 26
export const EXTREME_COUNT = 64

/** A class's position, the rising positions of the tags that apply, or a regression's target or targets. */
export type Label = number | readonly number[]

export interface Datum {
  /** One number for each feature. */
  readonly input: Row
  readonly label?: Label
  /** What error messages call this input. */
  readonly name?: string
  /** Where the client draws the noise: the encodings of some noisy copies, which the network is given in its place. */
  readonly copies?: readonly Row[]
}

/** For each feature, the furthest value on one side, and the input that has it. */
export interface Reach {
  readonly values: number[]
  readonly names: string[]
}

export interface Survey {
  readonly count: number
  /** The copies of each input that has enough of them to stand for its votes. */
  readonly groups: readonly (readonly Row[])[]
  readonly sample: readonly Datum[]
  /** The inputs whose logits are furthest apart, widest first. */
  readonly extremes: readonly Datum[]
  readonly least: Reach
  readonly greatest: Reach
}

/**
 * Reads the data once, for its extremes and a fair sample. Without an observer, no network is run and `extremes` is
 * empty.
 */
export async function survey(
  observer: Observer | undefined,
  description: Pick<InputDescription, 'shape' | 'columns'>,
  data: AsyncIterable<Datum> | Iterable<Datum>,
  onProgress?: (done: number) => void,
): Promise<Survey> {
  const features = featureCount(description.shape)
  const random = seededRandom('calibration sample')
  const [least, greatest] = [1, -1].map(
    (sign): Reach => ({ values: new Array(features).fill(sign * Number.POSITIVE_INFINITY), names: [] }),
  )
  const sampleSize = Math.min(SAMPLE_SIZE, Math.ceil(SAMPLE_VALUES / features))
  const sample: Datum[] = []
  let extremes: (Datum & { spread: number })[] = []
  const groups: (readonly Row[])[] = []
  let count = 0

  for await (const { input: own, label, copies = [own], name = `Calibration input ${count + 1}` } of data) {
    // One copy stands for its input, so that what is held out shares no input with what is fitted.
    const [input] = copies
    count++
    if (copies.length >= GROUP_COPIES && groups.length * GROUP_COPIES * features < SAMPLE_VALUES)
      groups.push(copies)
    demand(
      input.length === features,
      `${name} has ${input.length} values, and the network takes ${features}.`,
    )
    for (const copy of copies) {
      for (let feature = 0; feature < features; feature++) {
        if (copy[feature] < least.values[feature]) extend(least, feature, copy, name)
        if (copy[feature] > greatest.values[feature]) extend(greatest, feature, copy, name)
      }
    }
    const spread =
      observer && count <= observer.affordable ? spreadOf(observer.ofData(encodeRow(description, input))) : -1
    demand(Number.isFinite(spread), `${name} gives logits that are not finite.`)
    if (spread > (extremes[EXTREME_COUNT - 1]?.spread ?? -1)) {
      extremes = [...extremes, { input: input.slice(), spread }]
        .sort((a, b) => b.spread - a.spread)
        .slice(0, EXTREME_COUNT)
    }
    // Reservoir sampling
    const place = count <= sampleSize ? count - 1 : random(1)[0] % count
    if (place < sampleSize) sample[place] = { input: input.slice(), label }
    onProgress?.(count)
  }
  demand(count > 0, 'The calibration data has no inputs.')
  return { count, groups, sample, extremes, least, greatest }
}

function extend({ values, names }: Reach, feature: number, input: Row, name: string): void {
  values[feature] = input[feature]
  names[feature] = name
}

/** One feature's values in the sample, rising, without those that are missing. */
export function sortedValues({ sample }: Survey, feature: number): Float32Array {
  return Float32Array.from(sample, ({ input }) => input[feature])
    .filter((value) => !Number.isNaN(value))
    .sort()
}
