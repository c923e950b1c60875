// Runs a program on any evaluator. It knows nothing of networks, frees each value after its last use, and pauses
// wherever its caller may want to do something else.

import type { KeySpec } from '../../common/ckks/keys.js'
import type { RefreshCut } from '../../common/models/description.js'
import type { Ciphertext, EvaluationKey, Evaluator, Plaintext } from '../evaluator.js'
import { sum } from '../math/vectors.js'
import { isHoisted, workOfEach } from './cost.js'
import { type Instruction, lastUses, type Program, resultsOf, type Stage, usedSlots } from './program.js'
import { type Perturbations, SlotMaker } from './slots.js'
import { CacheShare, WeightCache } from './weight-cache.js'
import { WeightEncoder, type WeightGroup, weightBytes, weightGroups } from './weights.js'

export interface Progress {
  readonly kind: 'progress'
  readonly stage: Stage
  /** The share of the work that is done. */
  readonly fraction: number
}

/** Refreshes count from 0. A sent ciphertext is lent until the run goes on; `receive` wants its answer in return. */
export type Pause =
  | Progress
  | { readonly kind: 'send'; readonly index: number; readonly ciphertext: Ciphertext }
  | { readonly kind: 'receive'; readonly index: number; readonly primes: number; readonly cut?: RefreshCut }

/** It returns the result's ciphertexts. */
export type Execution = Generator<Pause, Ciphertext[], Ciphertext | undefined>

type Arithmetic = Exclude<Instruction, { op: 'input' | 'send' | 'receive' } | { key: number }>

/** A program keeps its weights transformed, which is faster, if they then take at most this share of the cache, and these bytes. */
const MOST_TRANSFORMED = { share: 1 / 4, bytes: 75e6 }

export class Executor {
  private readonly slots: SlotMaker
  private readonly freedAfter: readonly number[][]
  private readonly work: readonly number[]
  private readonly groups: readonly (WeightGroup | undefined)[]
  private readonly encoder: WeightEncoder
  private readonly weights: CacheShare

  /** `keySpecs` is the list into which the program's key switches point. Without a `cache`, every weight is kept. */
  constructor(
    private readonly evaluator: Evaluator,
    private readonly program: Program,
    private readonly keySpecs: readonly KeySpec[],
    cache = new WeightCache(Number.POSITIVE_INFINITY),
  ) {
    const room = Math.min(cache.limitBytes * MOST_TRANSFORMED.share, MOST_TRANSFORMED.bytes)
    const compact = weightBytes(program, evaluator.parameters).transformed > room
    this.groups = weightGroups(program)
    this.encoder = new WeightEncoder(evaluator, program, compact)
    this.weights = new CacheShare(cache, evaluator)
    this.slots = new SlotMaker(usedSlots(evaluator.parameters, program.rows), program.rows)
    this.freedAfter = lastUses(program.instructions, resultsOf(program))
    this.work = workOfEach(program.instructions, keySpecs)
  }

  /** Owns the input and every answer from its first step on. The caller owns the result. Each row has its perturbations. */
  *execute(
    input: readonly Ciphertext[],
    keyAt: (index: number) => EvaluationKey,
    perturbations: readonly Perturbations[],
  ): Execution {
    const { evaluator } = this
    const { instructions } = this.program
    const values = new Map(input.entries())
    const total = sum(this.work)
    const counts = { work: 0, sent: 0, received: 0 }
    this.weights.startRun()
    try {
      for (let position = input.length; position < instructions.length; position++) {
        const instruction = instructions[position]
        const operands = instruction.operands.map((operand) => values.get(operand) as Ciphertext)
        const [operand] = operands
        if (instruction.op === 'send') yield { kind: 'send', index: counts.sent++, ciphertext: operand }
        else if (instruction.op === 'receive') {
          const { primes, cut } = instruction
          const answer = yield { kind: 'receive', index: counts.received++, primes, cut }
          values.set(position, answer as Ciphertext)
        } else if (!values.has(position)) {
          if ('key' in instruction) {
            yield { kind: 'progress', stage: instruction.stage, fraction: counts.work / total }
            for (const [at, value] of this.switched(position, operand, keyAt)) values.set(at, value)
          } else values.set(position, this.compute(position, operands, perturbations))
        }
        counts.work += this.work[position]
        for (const freed of this.freedAfter[position]) {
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

  /** A key switch and what is done along with it, by position: hoisted rotations, or the rescale that alone reads it. */
  private switched(
    position: number,
    operand: Ciphertext,
    keyAt: (index: number) => EvaluationKey,
  ): [position: number, value: Ciphertext][] {
    const { evaluator } = this
    const { instructions } = this.program
    let end = position + 1
    while (isHoisted(instructions, end, this.keySpecs)) end++
    const keys = instructions.slice(position, end).flatMap((each) => ('key' in each ? keyAt(each.key) : []))
    if (instructions[position].op !== 'relinearize')
      return evaluator.rotate(operand, keys).map((value, later) => [position + later, value])
    const isOnlyRescaled = instructions[end]?.op === 'rescale' && this.freedAfter[end].includes(position)
    return isOnlyRescaled && evaluator.relinearizeAndRescale
      ? [[end, evaluator.relinearizeAndRescale(operand, keys[0])]]
      : [[position, evaluator.relinearize(operand, keys[0])]]
  }

  private compute(
    position: number,
    operands: Ciphertext[],
    perturbations: readonly Perturbations[],
  ): Ciphertext {
    const { evaluator } = this
    const instruction = this.program.instructions[position] as Arithmetic
    const { primes, scale } = instruction
    const [operand, other] = operands
    const factorScale = scale / this.program.instructions[instruction.operands[0]].scale
    switch (instruction.op) {
      case 'add':
        return evaluator.add(operand, other)
      case 'multiply':
        return evaluator.multiply(operand, other)
      case 'multiplyI':
        return this.weights.use(
          `i at ${primes}`,
          () => [evaluator.encodeI(primes)],
          (unit) => evaluator.multiplyPlainSum(operands, unit),
        )
      case 'rescale':
        return evaluator.rescale(operand)
      case 'drop':
        return evaluator.dropTo(operand, primes)
      case 'addNumber':
        return evaluator.addInteger(operand, BigInt(Math.round(instruction.number * scale)))
      case 'multiplyNumber':
        return evaluator.multiplyInteger(operand, BigInt(Math.round(instruction.number * factorScale)))
      case 'addConstant':
        return this.withWeights(position, ([term]) => evaluator.addPlain(operand, term))
      case 'multiplyConstant':
      case 'multiplyDiagonals':
        return this.withWeights(position, (factors) => evaluator.multiplyPlainSum(operands, factors))
      case 'addNoise': {
        const slots = this.slots.noise(this.program.noise[instruction.noise], perturbations)
        const plaintext = evaluator.encode(slots, scale, primes)
        try {
          return evaluator.addPlain(operand, plaintext)
        } finally {
          evaluator.release(plaintext)
        }
      }
    }
  }

  private withWeights(position: number, use: (plaintexts: readonly Plaintext[]) => Ciphertext): Ciphertext {
    const group = this.groups[position] as WeightGroup
    return this.weights.use(group.name, () => this.encoder.encode(group), use)
  }
}
