// The calibration data of `veil compile`, and what it tells about the model's input.

import type { Row } from '../../common/models/columns.js'
import type { Column, InputDescription } from '../../common/models/description.js'
import { isFlat } from '../../common/models/input.js'
import { classFoldersOf, readDataset } from './dataset.js'
import type { ReadOptions, Sample } from './sample.js'

/** Inputs on which the imported model is checked. A wrong import shows on almost any, so a few are enough. */
const HEAD_SAMPLES = 32

export interface CalibrationHints extends ReadOptions {
  readonly features?: string[]
  readonly columns?: Column[]
  /** What pixels are scaled to. */
  readonly inputRange?: readonly [min: number, max: number]
}

export interface Calibration {
  readonly features?: readonly string[]
  /** The first few inputs, not rounded. They come first in `samples` too. */
  readonly head: readonly Row[]
  readonly samples: AsyncIterable<Sample>
  /** The classes in order, if folders name them. */
  readonly classNames: readonly string[]
}

export async function openCalibration(
  path: string,
  shape: number[],
  hints: CalibrationHints,
): Promise<Calibration> {
  const [min, max] = hints.inputRange ?? [0, 1]
  const input: InputDescription = {
    shape,
    min: [min],
    max: [max],
    pixels: { black: [min], white: [max] },
    features: hints.features,
    columns: hints.columns,
  }
  const all = readDataset(path, input, hints)
  const head: Sample[] = []
  while (head.length < HEAD_SAMPLES) {
    const { done, value } = await all.next()
    if (done) break
    head.push(value)
  }
  async function* samples(): AsyncGenerator<Sample> {
    yield* head
    yield* all
  }

  // A path without inputs is an error, so at least one was read.
  const [{ columns }] = head
  return {
    head: head.map(({ unrounded, input }) => unrounded ?? input),
    samples: samples(),
    features: hints.features ?? (isFlat(shape) ? columns : undefined),
    classNames: await classFoldersOf(path),
  }
}
