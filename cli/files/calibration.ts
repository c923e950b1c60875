// The calibration data of `veil compile`, and what it tells about the model's input.

import type { Encoder } from '../../common/encoder/encoder.js'
import { refusal } from '../../common/errors.js'
import { columnOf, type Row } from '../../common/models/columns.js'
import {
  type Column,
  featureCount,
  type InputDescription,
  type PixelRange,
} from '../../common/models/description.js'
import { isFlat } from '../../common/models/input.js'
import { checkPixelRange } from '../../compiler/calibrate/pixel-range.js'
import { classFoldersOf, readDataset } from './dataset.js'
import { readEncoded } from './raw.js'
import type { ReadOptions, Sample } from './sample.js'
import { listed } from './table/names.js'

/** How many inputs the imported model is checked on. A wrong import shows on almost any, so a few are enough. */
const HEAD_SAMPLES = 32

export interface CalibrationHints extends ReadOptions {
  readonly features?: string[]
  readonly columns?: Column[]
  /** What pixels are scaled to: the first of these two that is given, or else 0 to 1. */
  readonly pixelRange?: PixelRange
  readonly inputRange?: readonly [min: number, max: number]
  /** Trees train on missing numbers, though their export may have no rule for them. */
  readonly hasTrees?: boolean
  /** If given, the data is the encoder's input, and the samples are its output. */
  readonly encoder?: Encoder
}

/** Counts the rows that were left out for a missing number that the trees have no rule for, and names those columns. */
export interface LeftOut {
  count: number
  readonly columns: Set<string>
}

export interface CalibrationData {
  readonly features?: readonly string[]
  /** The first few inputs, not rounded. They come first in `samples` too. */
  readonly head: readonly Row[]
  readonly samples: AsyncIterable<Sample>
  /** The classes in order, if folders name them. */
  readonly classNames: readonly string[]
  /** The values of black and white: as the user stated them, or as the data's pixels were scaled. */
  readonly pixels?: PixelRange
  /** It is filled in as `samples` is read. */
  readonly leftOut: LeftOut
}

export async function openCalibration(
  path: string,
  shape: number[],
  hints: CalibrationHints,
): Promise<CalibrationData> {
  const [min, max] = hints.inputRange ?? [0, 1]
  const pixels = hints.pixelRange ?? { black: [min], white: [max] }
  checkPixelRange(pixels, { shape })
  const { features, columns: rules } = hints
  const input: InputDescription = { shape, min: [min], max: [max], pixels, features, columns: rules }
  const leftOut: LeftOut = { count: 0, columns: new Set() }
  const read = hints.hasTrees ? readForTrees : readDataset
  const all = hints.encoder ? readEncoded(path, hints.encoder, hints) : read(path, input, hints, leftOut)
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
  const [{ columns, unrounded }] = head
  return {
    head: head.map(({ unrounded, input }) => unrounded ?? input),
    samples: samples(),
    pixels: unrounded || hints.encoder ? hints.pixelRange : pixels,
    leftOut,
    features: features ?? (isFlat(shape) ? columns : undefined),
    classNames: await classFoldersOf(path),
  }
}

async function* readForTrees(
  path: string,
  input: InputDescription,
  options: ReadOptions,
  leftOut: LeftOut,
): AsyncGenerator<Sample> {
  const own = Array.from({ length: featureCount(input.shape) }, (_, feature) => columnOf(input, feature))
  const columns = own.map((column) => ({ ...column, takesMissing: !column.isText }))
  let isEmpty = true
  for await (const sample of readDataset(path, { ...input, columns }, options)) {
    const gaps = [...own.keys()].filter(
      (feature) => Number.isNaN(sample.input[feature]) && !own[feature].takesMissing,
    )
    for (const feature of gaps) leftOut.columns.add(sample.columns?.[feature] ?? `${feature}`)
    if (gaps.length > 0) leftOut.count++
    else yield sample
    isEmpty &&= gaps.length > 0
  }
  if (isEmpty) throw refusal(`No calibration row is complete: ${describeLeftOut(leftOut)}`)
}

export function describeLeftOut({ count, columns }: LeftOut): string {
  return (
    `the file does not say which way its trees send a missing ${listed([...columns])}, so a row without one gets an error, ` +
    `and calibration left out ${count}. To answer such rows, put a SimpleImputer first, or use HistGradientBoosting, XGBoost or LightGBM.`
  )
}
