// The work in a verdict by Veil's method, to set against what the machine can do at best.

import { digitsOf, type KeyLevel } from '../../../common/ckks/keys.js'
import { sum } from '../../../engine/math/vectors.js'
import type { Plan } from '../../../engine/model/model.js'
import type { Instruction } from '../../../engine/program/program.js'
import { isHoisted } from '../../../engine/program/steps.js'

const RESIDUE_BYTES = 4

export interface Work {
  /** Each has one modular multiplication. */
  readonly butterflies: number
  /** The other modular multiplications. Most are terms of a sum that is reduced once. */
  readonly products: number
  readonly keyBytes: number
}

/** In whole rows. */
interface Rows {
  readonly transforms?: number
  readonly products?: number
  readonly key?: number
}

export function workIn({ description, program: { instructions } }: Plan): Work {
  const { ringDegree, keys } = description.encryption
  const sizes: number[] = []
  const rows = instructions.flatMap((instruction, position): Rows[] => {
    const { op, operands, primes } = instruction
    const inherited = Math.max(2, ...operands.map((operand) => sizes[operand]))
    sizes[position] = op === 'multiply' ? 3 : op === 'relinearize' ? 2 : inherited
    if (!('key' in instruction)) return [arithmetic(instruction, sizes[position])]
    const level = { primes, specialPrimes: keys[instruction.key].specialPrimes }
    const sharesDigits = level.specialPrimes > 1 && isHoisted(instructions, position, keys)
    return [sharesDigits ? {} : decomposition(level), keyProduct(level), division(level)]
  })
  const total = (kind: keyof Rows): number => ringDegree * sum(rows.map((each) => each[kind] ?? 0))
  return {
    butterflies: (total('transforms') * Math.log2(ringDegree)) / 2,
    products: total('products'),
    keyBytes: total('key') * RESIDUE_BYTES,
  }
}

function arithmetic({ op, operands, primes }: Instruction, size: number): Rows {
  switch (op) {
    case 'multiply':
      return { products: (operands[0] === operands[1] ? 3 : 4) * primes }
    case 'multiplyNumber':
    case 'multiplyConstant':
    case 'multiplyDiagonals':
      return { products: size * primes * operands.length }
    case 'rescale':
      return division({ primes, specialPrimes: 1 })
    default:
      return {}
  }
}

/** Each digit is carried to all the other primes. */
function decomposition(level: KeyLevel): Rows {
  const rows = level.primes + level.specialPrimes
  const widths = digitsOf(level).map(({ start, end }) => end - start)
  return {
    transforms: widths.length * rows,
    products: sum(widths.map((width) => conversion(width, rows - width))),
  }
}

function keyProduct(level: KeyLevel): Rows {
  const key = 2 * digitsOf(level).length * (level.primes + level.specialPrimes)
  return { products: key, key }
}

/** Of both polynomials, by the special primes. */
function division({ primes, specialPrimes }: KeyLevel): Rows {
  return {
    transforms: 2 * (primes + specialPrimes),
    products: 2 * (conversion(specialPrimes, primes) + primes),
  }
}

/** From a single prime there is nothing to multiply. */
function conversion(from: number, to: number): number {
  return from > 1 ? from * to : 0
}
