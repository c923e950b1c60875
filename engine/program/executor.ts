// Runs a program on any evaluator. It knows nothing of networks, frees each value after its last use, and pauses
// wherever its caller may want to do something else.

import type { KeySpec } from '../../common/ckks/keys.js'
import type { RefreshCut } from '../../common/models/description.js'
import type {
  Ciphertext,
  EvaluationKey,
  Evaluator,
  FusedOperations,
  PlainProducts,
  Plaintext,
} from '../evaluator.js'
import { withTemporaries } from '../temporaries.js'
import { workOfEach } from './cost.js'
import { fusedOperationsOf } from './fused.js'
import type { ProductSum } from './plain-sums.js'
import { lastUses, type Program, resultsOf, type Stage, usedSlots } from './program.js'
import { type Perturbations, SlotMaker } from './slots.js'
import { type Step, stepsOf } from './steps.js'
import { CacheShare, WeightCache } from './weight-cache.js'
import { WeightEncoder, type WeightGroup, weightBytes, weightGroups } from './weights.js'

export interface Progress {
  readonly kind: 'progress'
  readonly stage: Stage
  /** The share of the work that is done. */
  readonly fraction: number
}

/**
 * Why a run pauses. Refreshes count from 0. A sent ciphertext is valid only until the run goes on. After `receive`, the
 * next call must pass in that refresh's answer.
 */
export type Pause =
  | Progress
  | { readonly kind: 'send'; readonly index: number; readonly ciphertext: Ciphertext }
  | { readonly kind: 'receive'; readonly index: number; readonly primes: number; readonly cut?: RefreshCut }

/** A run, as a generator that returns the result's ciphertexts. */
export type Execution = Generator<Pause, Ciphertext[], Ciphertext | undefined>

type ValueAt = (name: number) => Ciphertext

/**
 * Weights are kept in NTT form, which is faster, if they then take at most this share of the cache and at most these
 * bytes. Otherwise they are kept compact.
 */
const MOST_TRANSFORMED = { share: 1 / 4, bytes: 75e6 }

export class Executor {
  private readonly slots: SlotMaker
  private readonly fused: FusedOperations
  private readonly steps: readonly Step[]
  private readonly freedAfter: readonly number[][]
  /** For each instruction, the work of all those before it. The last entry is the whole program's. */
  private readonly workBefore = [0]
  private readonly groups: readonly (WeightGroup | undefined)[]
  private readonly encoder: WeightEncoder
  private readonly weights: CacheShare

  /** `keySpecs` is the list into which the program's key switches point. Without a `cache`, every weight is kept. */
  constructor(
    private readonly evaluator: Evaluator,
    private readonly program: Program,
    keySpecs: readonly KeySpec[],
    cache = new WeightCache(Number.POSITIVE_INFINITY),
  ) {
    const room = Math.min(cache.limitBytes * MOST_TRANSFORMED.share, MOST_TRANSFORMED.bytes)
    const compact = weightBytes(program, evaluator.parameters).transformed > room
    this.groups = weightGroups(program)
    this.encoder = new WeightEncoder(evaluator, program, compact)
    this.weights = new CacheShare(cache, evaluator)
    this.slots = new SlotMaker(usedSlots(evaluator.parameters, program.rows), program.rows)
    this.fused = fusedOperationsOf(evaluator)
    this.steps = stepsOf(program, keySpecs)
    this.freedAfter = lastUses(this.steps, resultsOf(program))
    for (const [position, work] of workOfEach(program.instructions, keySpecs).entries())
      this.workBefore.push(this.workBefore[position] + work)
  }

  /**
   * Runs the program. From its first step on, the run owns the input and every answer, and the caller owns the result.
   * `perturbations` has an entry for each row.
   */
  *execute(
    input: readonly Ciphertext[],
    keyAt: (index: number) => EvaluationKey,
    perturbations: readonly Perturbations[],
  ): Execution {
    const { evaluator } = this
    const { instructions } = this.program
    const values = new Map(input.entries())
    const valueAt: ValueAt = (name) => values.get(name) as Ciphertext
    const refreshes = { sent: 0, received: 0 }
    this.weights.startRun()
    try {
      for (const [index, step] of this.steps.entries()) {
        const instruction = instructions[step.position]
        if (step.kind === 'switch') {
          const fraction = this.workBefore[step.position] / this.workBefore[instructions.length]
          yield { kind: 'progress', stage: instruction.stage, fraction }
        }
        if (instruction.op === 'send')
          yield { kind: 'send', index: refreshes.sent++, ciphertext: valueAt(step.operands[0]) }
        else if (instruction.op === 'receive') {
          const { primes, cut } = instruction
          const answer = yield { kind: 'receive', index: refreshes.received++, primes, cut }
          values.set(step.position, answer as Ciphertext)
        } else {
          for (const [at, value] of this.take(step, valueAt, keyAt, perturbations).entries())
            values.set(step.results[at], value)
        }
        for (const freed of this.freedAfter[index]) {
          const value = values.get(freed)
          if (values.delete(freed)) evaluator.release(value as Ciphertext)
        }
      }
      return resultsOf(this.program).map((position) => {
        const part = values.get(position) as Ciphertext
        values.delete(position)
        return part
      })
    } finally {
      this.weights.endRun()
      for (const value of values.values()) evaluator.release(value)
    }
  }

  /** Encodes the weights ahead of a run, for as long as the cache keeps them. It pauses before each group. */
  *encodeWeights(): Generator<void, void> {
    for (const group of this.groups) {
      if (!group || this.weights.has(group.name)) continue
      yield
      this.weights.use(
        group.name,
        () => this.encoder.encode(group),
        () => {},
      )
      if (!this.weights.has(group.name)) return
    }
  }

  close(): void {
    this.weights.close()
  }

  private take(
    step: Step,
    valueAt: ValueAt,
    keyAt: (index: number) => EvaluationKey,
    perturbations: readonly Perturbations[],
  ): Ciphertext[] {
    const { fused } = this
    const operand = valueAt(step.operands[0])
    switch (step.kind) {
      case 'switch':
        return fused.switchKeys(operand, step.keys.map(keyAt))
      case 'divide':
        return [fused.divide(operand, step.rescales)]
      case 'sum': {
        const terms = step.terms.map(({ factor, operands }) => ({ factor, operands: operands.map(valueAt) }))
        return [fused.sumTerms(terms, step.constant)]
      }
      case 'plain sums':
        return this.plainSums(step.sums, valueAt)
      case 'instruction':
        return [this.compute(step.position, operand, perturbations)]
    }
  }

  private plainSums(sums: readonly ProductSum[], valueAt: ValueAt): Ciphertext[] {
    const positions = sums.flatMap(({ real, imaginary }) => [...real, ...imaginary])
    const products = new Map<number, PlainProducts>()
    const productsAt = (position: number): PlainProducts => products.get(position) as PlainProducts
    // This recurses, since each product's weights are only lent until its callback returns.
    const multiply = (): Ciphertext[] => {
      if (products.size === positions.length) {
        return this.fused.multiplyPlainSums(
          sums.map(({ real, imaginary }) => ({
            real: real.map(productsAt),
            imaginary: imaginary.map(productsAt),
          })),
        )
      }
      const position = positions[products.size]
      return this.withWeights(position, (plaintexts) => {
        products.set(position, {
          ciphertexts: this.program.instructions[position].operands.map(valueAt),
          plaintexts,
        })
        return multiply()
      })
    }
    return multiply()
  }

  private compute(
    position: number,
    operand: Ciphertext,
    perturbations: readonly Perturbations[],
  ): Ciphertext {
    const { evaluator } = this
    const instruction = this.program.instructions[position]
    const { primes, scale } = instruction
    switch (instruction.op) {
      case 'multiplyI':
        return this.weights.use(
          `i at ${primes}`,
          () => [evaluator.encodeI(primes)],
          (unit) => evaluator.multiplyPlainSum([operand], unit),
        )
      case 'addConstant':
        return this.withWeights(position, ([term]) => evaluator.addPlain(operand, term))
      case 'addNoise': {
        const slots = this.slots.noise(this.program.noise[instruction.noise], perturbations)
        return withTemporaries(evaluator, (keep) =>
          evaluator.addPlain(operand, keep(evaluator.encode(slots, scale, primes))),
        )
      }
      default:
        return evaluator.dropTo(operand, primes)
    }
  }

  private withWeights<Result>(position: number, use: (plaintexts: readonly Plaintext[]) => Result): Result {
    const group = this.groups[position] as WeightGroup
    return this.weights.use(group.name, () => this.encoder.encode(group), use)
  }
}
