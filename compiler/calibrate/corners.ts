// The rows that are valid and least like the data: every column at an end of its range, or in any of its categories.

import type { Row } from '../../common/models/columns.js'
import { columnOf, encodeRow, OTHER, toRow } from '../../common/models/columns.js'
import { featureCount, forFeature, type InputDescription } from '../../common/models/description.js'
import { seededRandom } from '../../engine/math/random.js'
import { leastBy, spaced } from '../../engine/math/vectors.js'
import { spreadOf } from '../graph/exact.js'
import type { Observer } from './observer.js'

const RANDOM_CORNERS = 1024
const CLIMBS = 8
const MOST_SWEEPS = 3

/** For each feature, its extreme values. */
export function extremeValues(input: InputDescription): number[][] {
  return Array.from({ length: featureCount(input.shape) }, (_, feature) => {
    const {
      isText,
      categories,
      takesOthers,
      takesMissing,
      isIgnored,
      transforms = [],
    } = columnOf(input, feature)
    if (isIgnored) return [0]
    const [min, max] = [forFeature(input.min, feature), forFeature(input.max, feature)]
    // An edge is the least value of its bin.
    const edges = transforms.flatMap((each) =>
      each.kind === 'threshold' && each.at > min && each.at < max ? each.at : [],
    )
    const others = isText ? [OTHER] : [min, max, ...edges]
    return [
      ...categories.map((category, position) => (isText ? position : Number(category))),
      ...(takesOthers ? others : []),
      ...(takesMissing ? [Number.NaN] : []),
    ]
  })
}

/** `choices` are the input's `extremeValues`. */
function randomCorner(
  input: InputDescription,
  choices: readonly number[][],
  random: ReturnType<typeof seededRandom>,
): Row {
  const words = random(choices.length)
  return toRow(
    input,
    choices.map((values, feature) => values[words[feature] % values.length]),
  )
}

/**
 * Runs the corners that matter through the observer, and returns those with the widest logits, encoded. The first
 * layer's extremes are exact, since each column adds its own part to a unit. Those of later layers are searched for.
 */
export function visitCorners(observer: Observer, input: InputDescription): Float32Array[] {
  const { network, affordable } = observer
  const choices = extremeValues(input)
  const spreadAt = (row: Row): number => spreadOf(observer.logits(encodeRow(input, row)))

  const start = toRow(
    input,
    choices.map(([first]) => first),
  )
  const layers = choices.map((values, feature) =>
    values.map((value) => network.firstLayer(encodeRow(input, start.with(feature, value)))),
  )
  const furthest = (unit: number, sign: number): Row =>
    start.map((_, feature) => {
      const values = choices[feature]
      return values[leastBy([...values.keys()], (choice) => sign * layers[feature][choice][unit])]
    })
  const units = spaced([...layers[0][0].keys()], affordable / 8)
  const random = seededRandom('corners')
  const drawn = Array.from({ length: Math.min(RANDOM_CORNERS, affordable / 4) }, () =>
    randomCorner(input, choices, random),
  )
  const corners = [...units.flatMap((unit) => [furthest(unit, 1), furthest(unit, -1)]), ...drawn]
  const widest = corners.map((row) => ({ row, spread: spreadAt(row) }))
  widest.sort((a, b) => b.spread - a.spread)

  const climbs = Math.min(CLIMBS, affordable / 2 / MOST_SWEEPS / choices.flat().length)
  const climbed = widest.slice(0, CLIMBS).map((best, index) => {
    for (
      let sweep = 0, earlier = -1;
      index < climbs && sweep < MOST_SWEEPS && best.spread > earlier;
      sweep++
    ) {
      earlier = best.spread
      for (const [feature, values] of choices.entries()) {
        for (const value of values) {
          const row = best.row.with(feature, value)
          const spread = spreadAt(row)
          if (spread > best.spread) Object.assign(best, { row, spread })
        }
      }
    }
    return best
  })
  return climbed.sort((a, b) => b.spread - a.spread).map(({ row }) => encodeRow(input, row))
}
