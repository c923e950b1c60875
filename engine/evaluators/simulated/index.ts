// CKKS without encryption: the same scaled integers, as complex doubles, with the noise that each operation adds.
// The imaginary parts matter, since a steep polynomial turns their noise into real error.

import { type CkksParameters, modulusAt } from '../../../common/ckks/parameters.js'
import type { RefreshCut } from '../../../common/models/description.js'
import type { Ciphertext, EvaluationKey, Evaluator, Plaintext } from '../../evaluator.js'
import type { RandomSource } from '../../math/random.js'
import { tabulate } from '../../math/vectors.js'
import { baseScale, usedSlots } from '../../program/program.js'
import { NoiseModel } from './noise.js'
import { addUnsent, conjugate, keepPeriodicPart, multiplyByI } from './refresh.js'
import {
  addRepeating,
  type Loops,
  norm,
  periodsIn,
  plainLoops,
  type SlotNoise,
  type Slots,
  tableFor,
} from './slots.js'

interface Simulated extends Ciphertext, Slots {}

interface Encoded extends Plaintext {
  readonly period: Float64Array
  /** Whether the slots hold i times the period's values. */
  readonly isImaginary?: boolean
}

interface Upload {
  readonly scale: number
  readonly primes: number
  readonly period: number
}

const UNSENT_SIZE = 1000

export class SimulatedEvaluator implements Evaluator {
  private readonly slots: number
  private readonly noise: NoiseModel
  private readonly alive = new Set<Ciphertext>()
  /** How many live ciphertexts share each array. */
  private readonly users = new Map<Float64Array, number>()
  private readonly spare: Float64Array[] = []
  /** For plaintexts that were encoded together, the one array that holds all their periods. */
  private readonly tables = new WeakMap<readonly Encoded[], Float64Array>()
  private waiting?: { terms: Simulated[]; targets: Float64Array[]; tables: Float64Array[] }

  constructor(
    readonly parameters: CkksParameters,
    random: RandomSource,
    private readonly loops: Loops = plainLoops,
  ) {
    this.slots = usedSlots(parameters)
    this.noise = new NoiseModel(parameters, this.slots, random)
  }

  /** How many ciphertexts are not yet released. */
  get liveCiphertexts(): number {
    return this.alive.size
  }

  /**
   * Simulates a client's upload. Under a short period the client leaves out most coefficients, so the slots also get
   * large values that stand for them.
   */
  encrypt(values: Float64Array, { scale, primes, period }: Upload): Ciphertext {
    const error = { parts: this.noise.draw(2 * this.slots), factor: this.noise.encryption, offset: 0 }
    // These values are far larger than the input, and only a whole trace cancels them.
    const unsent = this.noise.draw(this.slots)
    const scaled = tabulate(this.slots, (slot) => {
      const junk = UNSENT_SIZE * (unsent[slot] - unsent[(slot + period) % this.slots])
      return (values[slot % values.length] + junk) * scale
    })
    return this.compute(primes, 2, (target) => addRepeating(target, error, scaled))
  }

  decrypt(ciphertext: Ciphertext, scale: number): Float64Array {
    const { parts, factor, offset } = this.decrypted(ciphertext)
    return tabulate(this.slots, (slot) => (parts[2 * slot] * factor + offset) / scale)
  }

  /**
   * Simulates a refresh by the client. The mask comes off exactly, and the server's encryption of zero leaves the noise
   * of a rescale. A cut refresh keeps only the periodic part of the slots, and adds large values that only a whole
   * trace cancels.
   */
  refresh(ciphertext: Ciphertext, primes: number, cut?: RefreshCut): Ciphertext {
    const source = this.decrypted(ciphertext)
    const noise = this.freshNoise({ deviations: this.noise.rescaling, gain: 1 })
    return this.compute(primes, 2, (target) => {
      this.loops.moveWithNoise(target, source, 0, noise)
      if (!cut) return
      keepPeriodicPart(target, cut.maskedPeriod, 2 ** -cut.halvings)
      addUnsent(target, cut, this.noise.draw(2 * this.slots), UNSENT_SIZE * baseScale(this.parameters))
    })
  }

  encode(values: Float64Array, scale: number, primes: number): Encoded {
    return this.encodeAll([values], scale, primes)[0]
  }

  encodeAll(periods: readonly Float64Array[], scale: number, primes: number): Encoded[] {
    const table = tableFor(periods, (period, values) => {
      const rounding = this.noise.draw(values.length)
      const deviation = this.noise.encoding(values.length)
      for (let i = 0; i < values.length; i++) period[i] = values[i] * scale + rounding[i] * deviation
    })
    const plaintexts = periodsIn(table, periods.length).map((period) => ({
      primes,
      period,
      bytes: period.byteLength,
    }))
    this.tables.set(plaintexts, table)
    return plaintexts
  }

  encodeI(primes: number): Encoded {
    return { primes, period: Float64Array.of(1, -1), bytes: 16, isImaginary: true }
  }

  add(left: Ciphertext, right: Ciphertext): Ciphertext {
    const [a, b] = [this.checked(left), this.checked(right, left.primes)]
    return this.compute(
      a.primes,
      a.size === 3 ? 3 : b.size,
      (target) => this.loops.addParts(target, a, b),
      a.offset + b.offset,
    )
  }

  addPlain(ciphertext: Ciphertext, { primes, period }: Encoded): Ciphertext {
    const source = this.checked(ciphertext, primes)
    return this.compute(primes, source.size, (target) => addRepeating(target, source, period))
  }

  addInteger(ciphertext: Ciphertext, integer: bigint): Ciphertext {
    const source = this.checked(ciphertext)
    return this.keep({ ...source, offset: source.offset + Number(integer) })
  }

  multiplyInteger(ciphertext: Ciphertext, integer: bigint): Ciphertext {
    const source = this.checked(ciphertext)
    return this.keep({
      ...source,
      factor: source.factor * Number(integer),
      offset: source.offset * Number(integer),
    })
  }

  /** The sum is put off in case more sums of the same ciphertexts follow, since they take far less time together. */
  multiplyPlainSum(ciphertexts: readonly Ciphertext[], plaintexts: readonly Encoded[]): Ciphertext {
    const [{ primes }] = ciphertexts
    const terms = this.waiting?.terms
    if (terms?.length !== ciphertexts.length || ciphertexts.some((term, at) => term !== terms[at]))
      this.sumWaiting()
    if (plaintexts.some((plaintext) => plaintext.primes !== primes))
      throw new Error('The operands do not match.')
    this.waiting ??= {
      terms: ciphertexts.map((term) => this.checked(term, primes, 2)),
      targets: [],
      tables: [],
    }
    const { targets, tables } = this.waiting
    return this.compute(primes, 2, (target) => {
      targets.push(target)
      tables.push(
        this.tables.get(plaintexts) ??
          tableFor(
            plaintexts.map(({ period }) => period),
            (into, from) => into.set(from),
          ),
      )
      if (!plaintexts[0].isImaginary) return
      this.sumWaiting()
      multiplyByI(target)
    })
  }

  multiply(left: Ciphertext, right: Ciphertext): Ciphertext {
    const [a, b] = [this.checked(left, right.primes, 2), this.checked(right, left.primes, 2)]
    return this.compute(a.primes, 3, (target) => this.loops.multiplySlots(target, a, b))
  }

  /** Adds no noise: the real noise, some 2¹⁷ beside a product's scale of 2⁶⁰, is negligible. */
  relinearize(ciphertext: Ciphertext): Ciphertext {
    return this.keep({ ...this.checked(ciphertext, ciphertext.primes, 3), size: 2 })
  }

  rotate(ciphertext: Ciphertext, keys: readonly EvaluationKey[]): Ciphertext[] {
    const source = this.checked(ciphertext, ciphertext.primes, 2)
    return keys.map(({ spec }) => {
      if (spec.kind === 'relinearization' || spec.primes < source.primes)
        throw new Error('The key cannot rotate this.')
      const noise = this.freshNoise(this.noise.keySwitching(source.primes, spec))
      return this.compute(source.primes, 2, (target) => {
        this.loops.moveWithNoise(target, source, spec.kind === 'rotation' ? spec.step : 0, noise)
        if (spec.kind === 'conjugation') conjugate(target)
      })
    })
  }

  rescale(ciphertext: Ciphertext): Ciphertext {
    const { primes, parts, factor, offset } = this.checked(ciphertext, ciphertext.primes, 2)
    const prime = this.parameters.primes[primes - 1]
    const divided = { parts, factor: factor / prime, offset: offset / prime }
    const noise = this.freshNoise({ deviations: this.noise.rescaling, gain: 1 })
    return this.compute(primes - 1, 2, (target) => this.loops.moveWithNoise(target, divided, 0, noise))
  }

  dropTo(ciphertext: Ciphertext, primes: number): Ciphertext {
    return this.keep({ ...this.checked(ciphertext), primes })
  }

  release(value: Ciphertext | Plaintext | EvaluationKey): void {
    if (!('size' in value)) return
    const { parts } = this.checked(value)
    this.alive.delete(value)
    if (this.countUsers(parts, -1) === 0) this.spare.push(parts)
  }

  /**
   * The slots as decryption would give them. A value that outgrows the modulus wraps its coefficients, which makes
   * every slot random.
   */
  private decrypted(ciphertext: Ciphertext): Slots {
    const { ringDegree } = this.parameters
    const source = this.checked(ciphertext)
    const modulus = modulusAt(this.parameters, ciphertext.primes)
    const coefficientSize = (Math.abs(source.factor) * norm(source.parts)) / this.slots
    if (coefficientSize < modulus / 2) return source
    return { parts: this.noise.draw(2 * this.slots), factor: modulus * Math.sqrt(ringDegree / 24), offset: 0 }
  }

  private sumWaiting(): void {
    if (this.waiting) this.loops.sumProducts(this.waiting.targets, this.waiting.terms, this.waiting.tables)
    this.waiting = undefined
  }

  private freshNoise(size: Omit<SlotNoise, 'draws'>): SlotNoise {
    return { draws: this.noise.draw(2 * this.slots), ...size }
  }

  private compute(primes: number, size: 2 | 3, fill: (target: Float64Array) => void, offset = 0): Ciphertext {
    const parts = this.spare.pop() ?? new Float64Array(2 * this.slots)
    fill(parts)
    return this.keep({ primes, size, parts, factor: 1, offset })
  }

  private keep(ciphertext: Simulated): Ciphertext {
    if (ciphertext.primes < 1) throw new Error('The program ran out of levels.')
    this.alive.add(ciphertext)
    this.countUsers(ciphertext.parts, 1)
    return ciphertext
  }

  private countUsers(parts: Float64Array, change: number): number {
    const users = (this.users.get(parts) ?? 0) + change
    this.users.set(parts, users)
    return users
  }

  /**
   * Refuses an operand that a real evaluator would refuse. Every read and release passes here, so this is also where
   * the sums that were put off are computed.
   */
  private checked(ciphertext: Ciphertext, primes = ciphertext.primes, size = ciphertext.size): Simulated {
    this.sumWaiting()
    if (!this.alive.has(ciphertext)) throw new Error('The ciphertext was released.')
    if (ciphertext.primes !== primes || ciphertext.size !== size)
      throw new Error('The operands do not match.')
    return ciphertext as Simulated
  }
}
