// A linear map of every token at once, by its diagonals, in baby steps and giant steps (Halevi and Shoup, CRYPTO 2014).
// Baby steps rotate the operand and giant steps the result. The side with fewer ciphertexts goes in pairs, and takes the
// many long steps. The other side takes the few short ones.

import { forEachWeight, inSinglePrecision, type Matrix } from '../../engine/math/matrix.js'
import { leastBy, sum } from '../../engine/math/vectors.js'
import type { Tile } from '../../engine/program/program.js'
import { TOKEN_SLOTS } from '../layout/tokens.js'
import type { Assembler, Value } from './assembler.js'
import { addAll, inGroups, rotateBy, sumOfRotations } from './lanes.js'
import { paired, realParts } from './pairs.js'

/**
 * A baby step's cost against a giant step's, whose division by the special primes is shared with the rest of its sum.
 */
const BABY_STEP_COST = 1.75

export interface MapOperand {
  readonly matrix: Matrix
  /** The positions of one token's units. */
  readonly positions: Int32Array
  readonly parts: readonly Value[]
  /** How many maps can share its baby steps, this one included. */
  readonly sharers: number
}

/** A part of an operand. */
interface Source {
  readonly operand: MapOperand
  readonly part: number
  /** For each part of the result, how far its slots are from those that they read here. */
  readonly distances: readonly (readonly number[])[]
}

/** Sources and parts of the result, each alone or in pairs, and the baby step that each distance takes. */
interface Scheme {
  readonly sources: readonly (readonly Source[])[]
  readonly targets: readonly (readonly number[])[]
  babyStepOf(distance: number): number
}

/**
 * Applies a map to every token, for one level. Only the real part of each result is right, so a refresh must come next.
 */
export function multiplyTokens(
  math: Assembler,
  operands: readonly MapOperand[],
  rows: readonly Tile[],
): Value[] {
  const scheme = leastBy(schemesFor(operands, rows, math.keyedSteps), costOf)
  return scheme.targets.flatMap((target) =>
    realParts(math, math.rescale(productFor(math, scheme, target, rows)), target.length),
  )
}

function sourcesOf(operand: MapOperand, rows: readonly Tile[]): Source[] {
  const [{ positions: to, stride: block }, from] = [rows[0], operand.positions]
  const isUsed = new Uint8Array(operand.parts.length * rows.length * 2 * block)
  const columnPlaces = from.map((at) => Math.floor(at / block) * rows.length * 2 * block + (at % block))
  const rowPlaces = to.map((at) => (2 * Math.floor(at / block) + 1) * block - (at % block))
  forEachWeight(operand.matrix, (row, column) => {
    isUsed[columnPlaces[column] + rowPlaces[row]] = 1
  })
  const all = Array.from({ length: 2 * block }, (_, at) => at - block)
  return operand.parts.map((_, part) => {
    const distancesTo = (target: number): number[] =>
      all.filter((distance) => isUsed[(2 * (part * rows.length + target) + 1) * block + distance])
    return { operand, part, distances: [...rows.keys()].map(distancesTo) }
  })
}

function schemesFor(
  operands: readonly MapOperand[],
  rows: readonly Tile[],
  keyed: readonly number[],
): Scheme[] {
  const all = operands.map((operand) => sourcesOf(operand, rows))
  // A ciphertext of constants must still be one, so it takes a diagonal of zeros.
  const filler = all[0][0].distances as number[][]
  for (const target of rows.keys())
    if (all.flat().every(({ distances }) => distances[target].length === 0)) filler[target] = [0]
  const read = all.map((own) => own.filter(({ distances }) => distances.some(({ length }) => length > 0)))
  const grouped = (sources: number, targets: number): Omit<Scheme, 'babyStepOf'> => ({
    sources: read.flatMap((own) => inGroups(own, sources)),
    targets: inGroups([...rows.keys()], targets),
  })
  // An even step leaves a pair as it is.
  const longSteps = keyed.filter((step) => step % 2 === 0 && step <= rows[0].stride)
  return longSteps.flatMap((step): Scheme[] => [
    { ...grouped(2, 1), babyStepOf: (distance) => distance & -step },
    { ...grouped(1, 2), babyStepOf: (distance) => distance & (step - 1) },
  ])
}

function costOf({ sources, targets, babyStepOf }: Scheme): number {
  const babies = sources.map((own) => {
    const steps = new Set(own.flatMap(({ distances }) => distances.flat().map(babyStepOf))).add(0)
    return (steps.size - 1) / own[0].operand.sharers
  })
  const giants = targets.map((own) => {
    const all = sources.flat().flatMap(({ distances }) => own.flatMap((target) => distances[target]))
    return new Set(all.map((distance) => distance - babyStepOf(distance))).size
  })
  return BABY_STEP_COST * sum(babies) + sum(giants)
}

/** One sum of products: diagonals of one matrix, each with the baby step that it multiplies. */
interface Products {
  readonly operand: MapOperand
  readonly isImaginary: boolean
  readonly values: Value[]
  readonly offsets: number[]
}

/** With z = a + i·b, the real part of u·z − i·v·z is u·a + v·b. */
function productFor(
  math: Assembler,
  { sources, babyStepOf }: Scheme,
  targets: readonly number[],
  rows: readonly Tile[],
): Value {
  const giants = new Map<number, Products[]>()
  for (const own of sources) {
    const [{ operand }] = own
    const whole = paired(
      math,
      own.map(({ part }) => operand.parts[part]),
    )
    const distances = new Set(own.flatMap((source) => targets.flatMap((target) => source.distances[target])))
    for (const distance of [...distances].sort((a, b) => a - b)) {
      const baby = babyStepOf(distance)
      const value = rotateBy(math, whole, baby)
      const sums = giants.get(distance - baby) ?? []
      giants.set(distance - baby, sums)
      for (let half = 0; half < own.length * targets.length; half++) {
        const isImaginary = half === 1
        let products = sums.find((each) => each.operand === operand && each.isImaginary === isImaginary)
        if (!products) {
          products = { operand, isImaginary, values: [], offsets: [] }
          sums.push(products)
        }
        products.values.push(value)
        products.offsets.push(own[half % own.length].part * TOKEN_SLOTS + (baby & (TOKEN_SLOTS - 1)))
      }
    }
  }
  const termAt = (step: number): Value => {
    const halves = [false, true].flatMap((isImaginary) => {
      const [part, gain] = isImaginary ? [targets[1] ?? targets[0], targets[1] ? 1 : -1] : [targets[0], 1]
      const terms = (giants.get(step) as Products[])
        .filter((each) => each.isImaginary === isImaginary)
        .map(({ operand: { matrix, positions }, values, offsets }) =>
          math.multiplyDiagonals(
            values,
            { kind: 'blocks', matrix: inSinglePrecision(matrix), rows: rows[part], columns: positions, gain },
            step & (TOKEN_SLOTS - 1),
            offsets,
          ),
        )
      return terms.length > 0 ? addAll(math, terms) : []
    })
    return paired(math, halves)
  }
  return sumOfRotations(
    math,
    [...giants.keys()].sort((a, b) => a - b),
    termAt,
  )
}
