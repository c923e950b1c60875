// The modular multiplications in one prediction, as the native evaluator takes its steps. Those of masking a
// refresh and of encoding noise are left out, though their time is counted.

import { digitsOf, type KeyLevel, type KeySpec } from '../../../common/ckks/keys.js'
import { sum } from '../../../engine/math/vectors.js'
import type { Plan } from '../../../engine/model/model.js'
import type { Constant, Instruction } from '../../../engine/program/program.js'
import { periodOfConstant } from '../../../engine/program/slots.js'
import { type Step, stepsOf } from '../../../engine/program/steps.js'

export interface Work {
  /** The NTTs' butterflies, each of which has one modular multiplication. */
  readonly butterflies: number
  /** The other modular multiplications. Most are terms of a sum that is reduced once. */
  readonly products: number
}

/** Work, counted in whole rows. */
interface Rows {
  readonly transforms?: number
  readonly products?: number
}

/** A value has special primes until it is divided by them. */
interface Shape extends KeyLevel {
  readonly polynomials: number
}

export function workIn({ description, program }: Plan): Work {
  const { ringDegree, keys } = description.encryption
  const counter = new Counter(program.instructions, program.constants, keys, ringDegree / 2)
  const rows = stepsOf(program, keys).flatMap((step) => counter.rowsOf(step))
  const total = (kind: keyof Rows): number => ringDegree * sum(rows.map((each) => each[kind] ?? 0))
  return { butterflies: (total('transforms') * Math.log2(ringDegree)) / 2, products: total('products') }
}

class Counter {
  /**
   * The shapes of the results of key switches, sums and divisions. Any other value has two polynomials, and is divided.
   */
  private readonly shapes = new Map<number, Shape>()

  constructor(
    private readonly instructions: readonly Instruction[],
    private readonly constants: readonly Constant[],
    private readonly keys: readonly KeySpec[],
    private readonly slots: number,
  ) {}

  rowsOf(step: Step): Rows[] {
    const operands = step.operands.map((name) => this.shapeOf(name))
    const [operand] = operands
    const { primes, op } = this.instructions[step.position]
    const give = (shape: Shape): void => {
      for (const name of step.results) this.shapes.set(name, shape)
    }
    switch (step.kind) {
      case 'switch': {
        const level = { primes, specialPrimes: this.keys[step.keys[0]].specialPrimes }
        give({ ...level, polynomials: 2 })
        return [
          division(1, primes, operand.specialPrimes),
          decomposition(level),
          { products: step.keys.length * 2 * digitsOf(level).length * (primes + level.specialPrimes) },
        ]
      }
      case 'divide': {
        const [{ polynomials }, top] = [operand, Number(step.rescales)]
        give({ polynomials, primes: operand.primes - top, specialPrimes: 0 })
        return [division(polynomials, operand.primes - top, operand.specialPrimes + top)]
      }
      case 'sum': {
        const sizes = step.terms.map(({ operands: [left, right] }) =>
          right === undefined ? this.shapeOf(left).polynomials : 3,
        )
        const specialPrimes = Math.max(...operands.map((each) => each.specialPrimes))
        give({ polynomials: Math.max(...sizes), primes, specialPrimes })
        return step.terms.map(({ factor, operands: [left, right] }, term) => ({
          products:
            primes * ((right === undefined ? 0 : left === right ? 3 : 4) + (factor === 1n ? 0 : sizes[term])),
        }))
      }
      case 'plain sums':
        return step.sums.map(({ real, imaginary }) => {
          const products = [...real, ...imaginary].map((at) => this.instructions[at])
          const terms = products.flatMap((product) => product.operands)
          // Where weights repeat with a block, a value's real and imaginary ones make one product.
          const count = products.every((product) => this.repeatsInBlocks(product))
            ? new Set(terms).size
            : terms.length
          return { products: 2 * primes * count }
        })
      case 'instruction':
        return op === 'multiplyI' ? [{ products: 2 * primes }] : []
    }
  }

  private repeatsInBlocks(product: Instruction): boolean {
    return (
      'constant' in product && periodOfConstant(this.constants[product.constant], this.slots) < this.slots
    )
  }

  private shapeOf(name: number): Shape {
    return (
      this.shapes.get(name) ?? { polynomials: 2, primes: this.instructions[name].primes, specialPrimes: 0 }
    )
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

function division(polynomials: number, kept: number, dropped: number): Rows {
  if (dropped === 0) return {}
  return {
    transforms: polynomials * (kept + dropped),
    products: polynomials * (conversion(dropped, kept) + kept),
  }
}

/** From a single prime there is nothing to multiply. */
function conversion(from: number, to: number): number {
  return from > 1 ? from * to : 0
}
