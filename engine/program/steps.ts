// A program's instructions, grouped into the steps that an evaluator takes. A step gives the same value as its
// instructions do, with fewer passes over memory, or fewer roundings.

import type { KeySpec } from '../../common/ckks/keys.js'
import { undividedValues } from './divisions.js'
import { type ProductSum, productSumsOf } from './plain-sums.js'
import { type Instruction, type Program, readersOf, resultsOf } from './program.js'

/** A factor times a value, or times the product of two. */
export interface ValueTerm {
  readonly factor: bigint
  readonly operands: readonly number[]
}

interface Sum {
  readonly terms: readonly ValueTerm[]
  readonly constant: bigint
}

/** A value is named by its instruction's position, or by `~position` until it is divided. */
export type Step = {
  readonly position: number
  readonly operands: readonly number[]
  readonly results: readonly number[]
} & (
  | { readonly kind: 'instruction' }
  | { readonly kind: 'plain sums'; readonly sums: readonly ProductSum[] }
  | { readonly kind: 'switch'; readonly keys: readonly number[] }
  | { readonly kind: 'divide'; readonly rescales: boolean }
  | ({ readonly kind: 'sum' } & Sum)
)

/** How many instructions a step may span. Its operands and results stay in memory for that long. */
const REACH = 96
/** A kernel reads all of a sum's terms at once, and the processor follows only so many streams. */
const MAX_TERMS = 16
/** With this many plain sums in a step, they no longer wait for their operands to come from memory. */
const MAX_PLAIN_SUMS = 8

const SUMMING: readonly Instruction['op'][] = ['add', 'addNumber', 'multiplyNumber']

export function stepsOf(
  program: Pick<Program, 'instructions' | 'results'>,
  keys: readonly KeySpec[],
): Step[] {
  return new Grouping(program, keys).steps()
}

class Grouping {
  private readonly instructions: readonly Instruction[]
  private readonly results: ReadonlySet<number>
  private readonly readers: readonly number[][]
  private readonly undivided: ReadonlySet<number>
  private readonly productSums: ReadonlyMap<number, ProductSum>
  /** The positions that another's step covers. */
  private readonly taken: Set<number>
  /** Sums that get no step of their own, since they are merged into their only reader's. */
  private readonly postponed = new Map<number, Sum>()

  constructor(
    program: Pick<Program, 'instructions' | 'results'>,
    private readonly keys: readonly KeySpec[],
  ) {
    this.instructions = program.instructions
    this.results = new Set(resultsOf(program))
    this.readers = readersOf(program.instructions)
    this.undivided = undividedValues(program, keys, this.readers)
    this.productSums = productSumsOf(program.instructions, (position) => this.onlyReader(position), REACH)
    this.taken = new Set([...this.productSums.values()].flatMap(({ inner }) => inner))
  }

  steps(): Step[] {
    return this.instructions.flatMap((instruction, position) => {
      const { op, operands } = instruction
      if (op === 'input' || this.taken.has(position)) return []
      if ('key' in instruction) return this.switchSteps(position)
      if (this.productSums.has(position)) return this.plainSums(position)
      if (op === 'multiply' || SUMMING.includes(op)) return this.sumSteps(position)
      if (op === 'rescale') return { kind: 'divide', rescales: true, position, operands, results: [position] }
      return { kind: 'instruction', position, operands, results: op === 'send' ? [] : [position] }
    })
  }

  private switchSteps(position: number): Step[] {
    const hoisted = [position]
    while (isHoisted(this.instructions, position + hoisted.length, this.keys))
      hoisted.push(position + hoisted.length)
    for (const each of hoisted) this.taken.add(each)
    return [
      {
        kind: 'switch',
        position,
        operands: this.instructions[position].operands.map((operand) => this.nameOf(operand)),
        results: hoisted.map((each) => ~each),
        keys: hoisted.map((each) => (this.instructions[each] as { key: number }).key),
      },
      ...hoisted.flatMap((each) => this.division(each)),
    ]
  }

  private sumSteps(position: number): Step[] {
    const sum = this.sumAt(position)
    const operands = sum.terms.flatMap((term) => term.operands)
    const isUndivided = operands.some((operand) => operand < 0)
    const division = isUndivided ? this.division(position) : []
    const reader = this.onlyReader(position) ?? Number.POSITIVE_INFINITY
    const fitsReader = reader - position <= REACH && SUMMING.includes(this.instructions[reader].op)
    if (fitsReader && division.length === 0 && 2 * sum.terms.length <= MAX_TERMS) {
      this.postponed.set(position, sum)
      return []
    }
    return [
      { kind: 'sum', ...sum, position, operands, results: [isUndivided ? ~position : position] },
      ...division,
    ]
  }

  private sumAt(position: number): Sum {
    const instruction = this.instructions[position]
    const { operands, scale } = instruction
    if (instruction.op === 'multiply') return { terms: [{ factor: 1n, operands }], constant: 0n }
    const [{ terms, constant }, other] = operands.map(
      (operand): Sum =>
        this.postponed.get(operand) ?? {
          terms: [{ factor: 1n, operands: [this.nameOf(operand)] }],
          constant: 0n,
        },
    )
    if (!('number' in instruction))
      return { terms: [...terms, ...other.terms], constant: constant + other.constant }
    if (instruction.op === 'addNumber')
      return { terms, constant: constant + BigInt(Math.round(instruction.number * scale)) }
    const factor = BigInt(Math.round(instruction.number * (scale / this.instructions[operands[0]].scale)))
    return {
      terms: terms.map((term) => ({ ...term, factor: factor * term.factor })),
      constant: factor * constant,
    }
  }

  /**
   * One step for a sum of diagonals and the later ones that read mostly the same values, as a matrix's giant steps read
   * its baby steps.
   */
  private plainSums(position: number): Step {
    const operandsOf = (result: number): Set<number> => {
      const { real, imaginary } = this.productSums.get(result) as ProductSum
      return new Set([...real, ...imaginary].flatMap((product) => this.instructions[product].operands))
    }
    const operands = operandsOf(position)
    const results = [position]
    for (let later = position + 1; later < position + REACH && results.length < MAX_PLAIN_SUMS; later++) {
      if (!this.productSums.has(later) || this.taken.has(later)) continue
      const own = [...operandsOf(later)]
      const shared = own.filter((operand) => operands.has(operand)).length
      if (shared < Math.min(own.length, operands.size) / 2 || own.some((operand) => operand >= position))
        continue
      this.taken.add(later)
      results.push(later)
      for (const operand of own) operands.add(operand)
    }
    const sums = results.map((result) => this.productSums.get(result) as ProductSum)
    return { kind: 'plain sums', position, operands: [...operands], results, sums }
  }

  /**
   * The step that divides a value by its special primes, or none if it stays undivided. If its only reader is a
   * rescale, the step does that too.
   */
  private division(position: number): Step[] {
    if (this.undivided.has(position)) return []
    const reader = this.onlyReader(position)
    const rescales = reader !== undefined && this.instructions[reader].op === 'rescale'
    if (rescales) this.taken.add(reader)
    return [
      { kind: 'divide', rescales, position, operands: [~position], results: [rescales ? reader : position] },
    ]
  }

  private onlyReader(position: number): number | undefined {
    const readers = this.readers[position]
    return readers.length === 1 && !this.results.has(position) ? readers[0] : undefined
  }

  private nameOf(position: number): number {
    return this.undivided.has(position) ? ~position : position
  }
}

/** Whether an instruction is a rotation that shares its digits with the one before it. */
export function isHoisted(
  instructions: readonly Instruction[],
  position: number,
  keys: readonly KeySpec[],
): boolean {
  const [before, next] = [instructions[position - 1], instructions[position]]
  return (
    before?.op === 'rotate' &&
    next?.op === 'rotate' &&
    before.operands[0] === next.operands[0] &&
    keys[before.key].specialPrimes === keys[next.key].specialPrimes
  )
}
