// Flags that give a value for each of some features, as FEATURE=VALUE,…

import { InvalidArgumentError } from 'commander'
import { refusal } from '../common/errors.js'
import type { PixelRange } from '../common/models/description.js'
import { exportedName } from '../common/models/names.js'
import type { Range } from '../compiler/calibrate/pixel-range.js'
import { listed, positionsOf } from './files/table/names.js'
import { parseNumber, parseRange } from './flag-values.js'

export type Pairs<Value> = [feature: string, value: Value][]

export function parsePairs<Value>(
  text: string,
  parse: (value: string) => Value,
  usage: string,
): Pairs<Value> {
  return text.split(',').map((pair) => {
    const [, feature, value] = /^(.+)=(.*)$/.exec(pair) ?? []
    if (!feature) throw new InvalidArgumentError(usage)
    return [feature.trim(), parse(value)]
  })
}

export function parseInputRange(text: string): { all?: Range; each?: Pairs<Range> } {
  if (!text.includes('=')) return { all: parseRange(text) }
  return {
    each: parsePairs(
      text,
      (range) => parseRange(range.replace(':', ',')),
      'Give MIN,MAX, or COLUMN=MIN:MAX for some columns.',
    ),
  }
}

/** Parses `--pixel-range`. White may be less than black, for a network that takes inverted images. */
export function parsePixelRange(text: string): PixelRange {
  const pairs = text.includes(':') ? text.split(',').map((pair) => pair.split(':')) : [text.split(',')]
  const ends = pairs.map((pair) => pair.map(parseNumber))
  if (ends.some(([black, white, more]) => white === undefined || more !== undefined || black === white))
    throw new InvalidArgumentError('Give BLACK,WHITE, such as -1,1, or BLACK:WHITE,… for each channel.')
  return { black: ends.map(([black]) => black), white: ends.map(([, white]) => white) }
}

/** Resolves features' names, and gives the values by each feature's position. */
export function byFeature<Value>(
  flag: string,
  pairs: Pairs<Value>,
  features: readonly string[] | undefined,
): Map<number, Value> {
  if (!features)
    throw refusal(
      `${flag} for each feature needs their names: calibrate on a CSV with a header, or give --features.`,
    )
  const values = new Map<number, Value>()
  for (const [name, value] of pairs) {
    const own = positionsOf(name, features)
    const positions = own.length > 0 ? own : positionsOf(exportedName(name), features)
    if (positions.length !== 1)
      throw refusal(`${flag} names ${listed([name])}, which is not one of the features, ${listed(features)}.`)
    if (values.has(positions[0])) throw refusal(`${flag} names ${listed([name])} twice.`)
    values.set(positions[0], value)
  }
  return values
}
