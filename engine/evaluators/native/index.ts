import { availableParallelism } from 'node:os'
import { digitCount, type SwitchingKeySpec } from '../../../common/ckks/keys.js'
import { residueOf } from '../../../common/ckks/modular.js'
import { type CkksParameters, chainOf } from '../../../common/ckks/parameters.js'
import { ciphertextBytes, type FreshShape } from '../../../common/ckks/sizes.js'
import { type ErrorCode, messageOf, VeilError } from '../../../common/errors.js'
import {
  type Ciphertext,
  coefficientsOfI,
  type EncryptedEvaluator,
  type EvaluationKey,
  type PlainProducts,
  type PlainSum,
  type Plaintext,
  type Term,
} from '../../evaluator.js'
import { sum } from '../../math/vectors.js'
import { switchAndDivide } from '../key-switch.js'
import { type AddonEvaluator, type Handle, type InstructionSet, loadAddon } from './addon.js'

export interface NativeOptions {
  readonly threads?: number
  /** By default, the fastest that the processor has. */
  readonly instructions?: InstructionSet
}

type Value = Ciphertext | Plaintext | EvaluationKey

/** A loop has one task for each prime and streams its key from memory, so more threads gain little. */
const MAX_DEFAULT_THREADS = 8

const ADDON_ERROR_CODES: readonly ErrorCode[] = ['INVALID_ARGUMENT', 'RESOURCE_EXHAUSTED', 'INTERNAL']

/** The slots of one batch of plaintexts, end to end. It is reused, since a model has hundreds of megabytes of them. */
let joined = new Float64Array(0)

export async function openNativeEvaluator(
  parameters: CkksParameters,
  options: NativeOptions = {},
): Promise<EncryptedEvaluator> {
  const { Evaluator, instructionSets } = await loadAddon()
  const {
    threads = Math.min(availableParallelism(), MAX_DEFAULT_THREADS),
    instructions = instructionSets[0],
  } = options
  const chain = chainOf(parameters)
  const unfit = chain.find((prime) => prime !== prime >>> 0)
  if (unfit !== undefined)
    throw new VeilError('INVALID_ARGUMENT', `The prime ${unfit} does not fit in 32 bits.`)
  const addon = translated(
    () => new Evaluator(parameters.ringDegree, Uint32Array.from(chain), instructions, threads),
  )
  return new NativeEvaluator(parameters, addon)
}

function translated<Result>(call: () => Result): Result {
  try {
    return call()
  } catch (cause) {
    const code = ADDON_ERROR_CODES.find((known) => known === (cause as { code?: unknown }).code)
    throw code && !(cause instanceof VeilError) ? new VeilError(code, messageOf(cause), { cause }) : cause
  }
}

class NativeEvaluator implements EncryptedEvaluator {
  readonly name = 'native'
  readonly #addon: AddonEvaluator
  readonly #handles = new WeakMap<Value, Handle>()

  constructor(
    readonly parameters: CkksParameters,
    addon: AddonEvaluator,
  ) {
    this.#addon = addon
  }

  encode(values: Float64Array, scale: number, primes: number): Plaintext {
    return this.#encoded(values, [values.length], scale, primes, false)[0]
  }

  encodeAll(periods: readonly Float64Array[], scale: number, primes: number, compact: boolean): Plaintext[] {
    const lengths = periods.map(({ length }) => length)
    const total = sum(lengths)
    if (joined.length < total) joined = new Float64Array(total)
    let end = 0
    for (const period of periods) {
      joined.set(period, end)
      end += period.length
    }
    return this.#encoded(joined.subarray(0, total), lengths, scale, primes, compact)
  }

  encodeI(primes: number): Plaintext {
    return this.encodeCoefficients(coefficientsOfI(this.parameters), primes)
  }

  encodeCoefficients(coefficients: BigInt64Array, primes: number): Plaintext {
    return this.#plaintext(
      primes,
      translated(() => this.#addon.encodeCoefficients(coefficients, primes)),
    )
  }

  sumTerms(terms: readonly Term[], constant: bigint): Ciphertext {
    const operands = terms.flatMap((term) => term.operands)
    const { primes, specialPrimes } = operands.find((each) => each.specialPrimes) ?? operands[0]
    const size = operands.length > terms.length || operands.some((each) => each.size === 3) ? 3 : 2
    const handles = terms.flatMap(({ operands: [left, right] }) => [
      this.#handle(left),
      right ? this.#handle(right) : 0,
    ])
    const residues = [...terms.map(({ factor }) => factor), constant].flatMap((integer) =>
      this.parameters.primes.slice(0, primes).map((prime) => residueOf(integer, prime)),
    )
    return this.#make({ primes, size, specialPrimes }, () =>
      this.#addon.sumTerms(new Float64Array(handles), new Uint32Array(residues)),
    )
  }

  multiplyPlainSums(sums: readonly PlainSum[]): Ciphertext[] {
    const products = sums.flatMap(({ real, imaginary }) => [...real, ...imaginary])
    const lengthOf = (some: readonly PlainProducts[]): number =>
      sum(some.map((each) => each.ciphertexts.length))
    return this.#makeEach(products[0]?.ciphertexts[0], () =>
      this.#addon.multiplyPlainSums(
        this.#allHandles(products.flatMap((each) => each.ciphertexts)),
        this.#allHandles(products.flatMap((each) => each.plaintexts)),
        Uint32Array.from(sums, ({ real, imaginary }) => lengthOf(real) + lengthOf(imaginary)),
        Uint32Array.from(sums, ({ imaginary }) => lengthOf(imaginary)),
      ),
    )
  }

  switchKeys(ciphertext: Ciphertext, keys: readonly EvaluationKey[]): Ciphertext[] {
    const shape = { primes: ciphertext.primes, size: 2, specialPrimes: keys[0]?.spec.specialPrimes } as const
    return this.#makeEach(shape, () =>
      this.#addon.switchKeys(this.#handle(ciphertext), this.#allHandles(keys)),
    )
  }

  divide(ciphertext: Ciphertext, rescales: boolean): Ciphertext {
    return this.#make({ primes: ciphertext.primes - Number(rescales), size: ciphertext.size }, () =>
      this.#addon.divide(this.#handle(ciphertext), rescales ? 1 : 0),
    )
  }

  add(left: Ciphertext, right: Ciphertext): Ciphertext {
    return this.sumTerms(
      [left, right].map((each) => ({ factor: 1n, operands: [each] })),
      0n,
    )
  }

  addPlain(ciphertext: Ciphertext, plaintext: Plaintext): Ciphertext {
    return this.#make({ ...ciphertext }, () =>
      this.#addon.addPlain(this.#handle(ciphertext), this.#handle(plaintext)),
    )
  }

  addInteger(ciphertext: Ciphertext, integer: bigint): Ciphertext {
    return this.sumTerms([{ factor: 1n, operands: [ciphertext] }], integer)
  }

  multiplyInteger(ciphertext: Ciphertext, integer: bigint): Ciphertext {
    return this.sumTerms([{ factor: integer, operands: [ciphertext] }], 0n)
  }

  multiplyPlainSum(ciphertexts: readonly Ciphertext[], plaintexts: readonly Plaintext[]): Ciphertext {
    return this.multiplyPlainSums([{ real: [{ ciphertexts, plaintexts }], imaginary: [] }])[0]
  }

  multiply(left: Ciphertext, right: Ciphertext): Ciphertext {
    return this.sumTerms([{ factor: 1n, operands: [left, right] }], 0n)
  }

  relinearize(ciphertext: Ciphertext, key: EvaluationKey): Ciphertext {
    return switchAndDivide(this, 'relinearization', ciphertext, [key])[0]
  }

  rotate(ciphertext: Ciphertext, keys: readonly EvaluationKey[]): Ciphertext[] {
    return switchAndDivide(this, 'rotation', ciphertext, keys)
  }

  rescale(ciphertext: Ciphertext): Ciphertext {
    return this.divide(ciphertext, true)
  }

  dropTo(ciphertext: Ciphertext, primes: number): Ciphertext {
    return this.#make({ ...ciphertext, primes }, () => this.#addon.dropTo(this.#handle(ciphertext), primes))
  }

  importKey(spec: SwitchingKeySpec, digits: Iterable<Uint8Array>): EvaluationKey {
    const key = this.#make({ spec }, () => this.#emptyKey(spec))
    try {
      let count = 0
      for (const digit of digits) {
        translated(() => this.#addon.importDigit(this.#handle(key), digit))
        count++
      }
      if (count < digitCount(spec)) {
        throw new VeilError('INVALID_ARGUMENT', `The key has ${count} of its ${digitCount(spec)} digits.`)
      }
      return key
    } catch (error) {
      this.release(key)
      throw error
    }
  }

  importFresh(bytes: Uint8Array, { primes, seedPrimes, period, real }: FreshShape): Ciphertext {
    return this.#make({ primes, size: 2 }, () =>
      this.#addon.importFresh(bytes, primes, seedPrimes, period, real ? 1 : 0),
    )
  }

  importCiphertext(bytes: Uint8Array, primes: number): Ciphertext {
    return this.#make({ primes, size: 2 }, () => this.#addon.importCiphertext(bytes, primes))
  }

  exportCiphertext(ciphertext: Ciphertext): Uint8Array {
    const handle = this.#handle(ciphertext)
    const bytes = new Uint8Array((ciphertextBytes(this.parameters, ciphertext.primes) / 2) * ciphertext.size)
    translated(() => this.#addon.exportCiphertext(handle, bytes))
    return bytes
  }

  release(value: Value): void {
    this.#addon.release(this.#handle(value))
  }

  finish(): void {
    translated(() => this.#addon.finish())
  }

  trim(): void {
    translated(() => this.#addon.trim())
  }

  close(): void {
    this.#addon.close()
  }

  #emptyKey(spec: SwitchingKeySpec): Handle {
    const { primes, specialPrimes } = spec
    if (spec.kind === 'rotation') return this.#addon.emptyRotationKey(primes, specialPrimes, spec.step)
    if (spec.kind === 'conjugation') return this.#addon.emptyConjugationKey(primes, specialPrimes)
    return this.#addon.emptyRelinearizationKey(primes, specialPrimes)
  }

  #encoded(
    values: Float64Array,
    periods: number[],
    scale: number,
    primes: number,
    compact: boolean,
  ): Plaintext[] {
    const handles = translated(() =>
      this.#addon.encode(values, Uint32Array.from(periods), scale, primes, compact ? 1 : 0),
    )
    return Array.from(handles, (handle) => this.#plaintext(primes, handle))
  }

  #plaintext(primes: number, handle: Handle): Plaintext {
    return this.#make({ primes, bytes: this.#addon.plaintextBytes(handle) }, () => handle)
  }

  #make<const Made extends Value>(value: Made, create: () => Handle): Made {
    this.#handles.set(value, translated(create))
    return value
  }

  #makeEach(shape: Ciphertext, create: () => Float64Array): Ciphertext[] {
    return Array.from(translated(create), (handle) => this.#make({ ...shape }, () => handle))
  }

  #handle(value: Value): Handle {
    const handle = this.#handles.get(value)
    if (handle === undefined)
      throw new VeilError('INVALID_ARGUMENT', 'An operand is not from this evaluator.')
    return handle
  }

  #allHandles(values: readonly Value[]): Float64Array {
    return new Float64Array(values.map((value) => this.#handle(value)))
  }
}
