// The Evaluator in plain TypeScript: the definition that `native` matches bit for bit, and the fallback without it.

import { galoisElementOf, galoisPermutation } from '../../../common/ckks/galois.js'
import { type GaloisKeySpec, keyPrimes, type SwitchingKeySpec } from '../../../common/ckks/keys.js'
import { type CkksParameters, chainOf } from '../../../common/ckks/parameters.js'
import { packRows } from '../../../common/ckks/residues.js'
import type { FreshShape } from '../../../common/ckks/sizes.js'
import { scaledPeriod } from '../../../common/ckks/slots.js'
import {
  type Ciphertext,
  coefficientsOfI,
  type EncryptedEvaluator,
  type EvaluationKey,
  type Plaintext,
} from '../../evaluator.js'
import {
  check,
  checkCoefficients,
  checkKeys,
  checkPrimeCount,
  checkSamePrimes,
  checkScaled,
  checkSize,
} from '../checks.js'
import { switchAndDivide } from '../key-switch.js'
import { divide } from './conversion.js'
import { encodePeriod } from './encoder.js'
import { KeySwitch, type RotationKey, type SwitchingKey } from './key-switch.js'
import { Ntt } from './ntt.js'
import { type Basis, constant, fromCoefficients, type Polynomial, sum, sumOfProducts } from './polynomial.js'
import { expandSeed } from './seed.js'
import { checkKeySpec, joinRows, readComputed, readDigits, readFresh, rowPrimes, splitRows } from './wire.js'

/** Maps the opaque values that callers hold to their contents, and refuses one that is released or foreign. */
class Store<Value extends object, Content> {
  private contents?: WeakMap<object, Content> = new WeakMap()

  put(value: Value, content: Content): Value {
    this.open().set(value, content)
    return value
  }

  get(value: Value): Content {
    const content = this.open().get(value)
    check(content !== undefined, 'An operand is released, of the wrong kind, or not from this evaluator.')
    return content
  }

  release(value: object): void {
    this.contents?.delete(value)
  }

  close(): void {
    this.contents = undefined
  }

  private open(): WeakMap<object, Content> {
    check(this.contents !== undefined, 'The evaluator is closed.')
    return this.contents
  }
}

export class ReferenceEvaluator implements EncryptedEvaluator {
  readonly name = 'reference'
  private readonly chain: Basis
  private readonly ciphertexts = new Store<Ciphertext, readonly Polynomial[]>()
  private readonly plaintexts = new Store<Plaintext, Polynomial>()
  private readonly keys = new Store<EvaluationKey, SwitchingKey>()

  constructor(readonly parameters: CkksParameters) {
    this.chain = chainOf(parameters).map((prime) => new Ntt(parameters.ringDegree, prime))
  }

  encode(values: Float64Array, scale: number, primes: number): Plaintext {
    const basis = this.basis({ primes })
    const period = scaledPeriod(this.parameters, values, scale)
    check(scale > 0, 'The scale is not positive.')
    checkScaled(period)
    const residues = new Uint32Array(primes * 2 * period.length)
    encodePeriod(period, basis, residues)
    return this.plaintexts.put({ primes, bytes: residues.byteLength }, splitRows(residues, 2 * period.length))
  }

  encodeI(primes: number): Plaintext {
    return this.encodeCoefficients(coefficientsOfI(this.parameters), primes)
  }

  encodeCoefficients(coefficients: BigInt64Array, primes: number): Plaintext {
    checkCoefficients(this.parameters, coefficients)
    const bytes = primes * coefficients.length * Uint32Array.BYTES_PER_ELEMENT
    return this.plaintexts.put({ primes, bytes }, fromCoefficients(this.basis({ primes }), coefficients))
  }

  add(left: Ciphertext, right: Ciphertext): Ciphertext {
    if (left.size < right.size || (right.specialPrimes && !left.specialPrimes && left.size === 2))
      return this.add(right, left)
    checkSamePrimes(left, right)
    const { specialPrimes } = left
    if (!specialPrimes) return this.plus(left, this.divided(right))
    const addends = this.undivided(right, specialPrimes)
    return this.keep(
      this.keySwitch(left, specialPrimes).add(this.ciphertexts.get(left), addends),
      specialPrimes,
    )
  }

  addPlain(ciphertext: Ciphertext, plaintext: Plaintext): Ciphertext {
    checkSamePrimes(ciphertext, plaintext)
    return this.plus(ciphertext, [this.plaintexts.get(plaintext)])
  }

  addInteger(ciphertext: Ciphertext, integer: bigint): Ciphertext {
    return this.plus(ciphertext, [constant(this.basis(ciphertext), integer)])
  }

  multiplyInteger(ciphertext: Ciphertext, integer: bigint): Ciphertext {
    const basis = this.basis(ciphertext)
    return this.map(ciphertext, (polynomial) =>
      sumOfProducts(basis, [polynomial], [constant(basis, integer)]),
    )
  }

  multiplyPlainSum(ciphertexts: readonly Ciphertext[], plaintexts: readonly Plaintext[]): Ciphertext {
    check(
      ciphertexts.length > 0 && ciphertexts.length === plaintexts.length,
      `A sum of products needs one or more pairs, and got ${ciphertexts.length} ciphertexts and ${plaintexts.length} plaintexts.`,
    )
    checkSize(2, ...ciphertexts)
    checkSamePrimes(...ciphertexts, ...plaintexts)
    const factors = plaintexts.map((plaintext) => this.plaintexts.get(plaintext))
    return this.map(ciphertexts[0], (_, index) => {
      const terms = ciphertexts.map((ciphertext) => this.divided(ciphertext)[index])
      return sumOfProducts(this.basis(ciphertexts[0]), terms, factors)
    })
  }

  multiply(left: Ciphertext, right: Ciphertext): Ciphertext {
    checkSize(2, left, right)
    checkSamePrimes(left, right)
    const basis = this.basis(left)
    const [a0, a1] = this.divided(left)
    const [b0, b1] = this.divided(right)
    return this.keep([
      sumOfProducts(basis, [a0], [b0]),
      sumOfProducts(basis, [a0, a1], [b1, b0]),
      sumOfProducts(basis, [a1], [b1]),
    ])
  }

  relinearize(ciphertext: Ciphertext, key: EvaluationKey): Ciphertext {
    return switchAndDivide(this, 'relinearization', ciphertext, [key])[0]
  }

  rotate(ciphertext: Ciphertext, keys: readonly EvaluationKey[]): Ciphertext[] {
    return switchAndDivide(this, 'rotation', ciphertext, keys)
  }

  switchKeys(ciphertext: Ciphertext, keys: readonly EvaluationKey[]): Ciphertext[] {
    if (keys.length === 0) return []
    const [{ spec }] = keys
    const { ringDegree } = this.parameters
    checkKeys(ciphertext, spec.kind === 'relinearization' ? spec.kind : 'rotation', keys)
    const polynomials = this.undivided(ciphertext, spec.specialPrimes)
    const keySwitch = this.keySwitch(ciphertext, spec.specialPrimes)
    const rotationBy = (key: EvaluationKey): RotationKey => ({
      key: this.keys.get(key),
      sources: galoisPermutation(ringDegree, galoisElementOf(ringDegree, key.spec as GaloisKeySpec)),
    })
    const results =
      spec.kind === 'relinearization'
        ? keys.map((key) => keySwitch.relinearize(polynomials, this.keys.get(key)))
        : keySwitch.rotate(polynomials, keys.map(rotationBy))
    return results.map((result) => this.keep(result, spec.specialPrimes))
  }

  divide(ciphertext: Ciphertext, rescales: boolean): Ciphertext {
    const polynomials = this.ciphertexts.get(ciphertext)
    const { specialPrimes } = ciphertext
    const quotient = this.keep(
      specialPrimes ? this.keySwitch(ciphertext, specialPrimes).divide(polynomials) : polynomials,
    )
    return rescales ? this.rescale(quotient) : quotient
  }

  rescale(ciphertext: Ciphertext): Ciphertext {
    check(ciphertext.primes > 1, 'A ciphertext at one prime cannot be rescaled.')
    const basis = this.basis(ciphertext)
    return this.map(ciphertext, (polynomial) => divide(polynomial, basis.slice(0, -1), basis.slice(-1)))
  }

  dropTo(ciphertext: Ciphertext, primes: number): Ciphertext {
    check(
      primes <= ciphertext.primes,
      `A ciphertext at ${ciphertext.primes} primes cannot drop to ${primes}.`,
    )
    checkPrimeCount(this.parameters, primes)
    return this.map(ciphertext, (polynomial) => polynomial.slice(0, primes))
  }

  importKey(spec: SwitchingKeySpec, digits: Iterable<Uint8Array>): EvaluationKey {
    const { parameters } = this
    checkKeySpec(parameters, spec)
    const key: Polynomial[][] = [[], []]
    for (const { seed, residues } of readDigits(parameters, spec, digits)) {
      key[0].push(splitRows(residues, parameters.ringDegree))
      key[1].push(expandSeed(seed, parameters.ringDegree, keyPrimes(parameters, spec)))
    }
    return this.keys.put({ spec }, key)
  }

  importFresh(bytes: Uint8Array, shape: FreshShape): Ciphertext {
    const { ringDegree, primes } = this.parameters
    const { seed, residues } = readFresh(this.parameters, bytes, shape)
    return this.keep([
      splitRows(residues, ringDegree),
      expandSeed(seed, ringDegree, primes.slice(0, shape.primes), shape.seedPrimes),
    ])
  }

  importCiphertext(bytes: Uint8Array, primes: number): Ciphertext {
    const rows = splitRows(readComputed(this.parameters, bytes, primes), this.parameters.ringDegree)
    return this.keep([rows.slice(0, primes), rows.slice(primes)])
  }

  exportCiphertext(ciphertext: Ciphertext): Uint8Array {
    const { parameters } = this
    const residues = joinRows(this.divided(ciphertext).flat())
    return packRows(
      residues,
      parameters.ringDegree,
      rowPrimes(parameters, ciphertext.primes, ciphertext.size),
    )
  }

  release(value: Ciphertext | Plaintext | EvaluationKey): void {
    for (const store of [this.ciphertexts, this.plaintexts, this.keys]) store.release(value)
  }

  close(): void {
    for (const store of [this.ciphertexts, this.plaintexts, this.keys]) store.close()
  }

  private basis({ primes }: { primes: number }): Basis {
    checkPrimeCount(this.parameters, primes)
    return this.chain.slice(0, primes)
  }

  private keySwitch(ciphertext: Ciphertext, specialPrimes: number): KeySwitch {
    return new KeySwitch(this.basis(ciphertext), this.chain.slice(-specialPrimes))
  }

  private divided(ciphertext: Ciphertext): readonly Polynomial[] {
    check(!ciphertext.specialPrimes, 'The ciphertext is not divided by its special primes yet.')
    return this.ciphertexts.get(ciphertext)
  }

  /** The polynomials of a ciphertext that is divided, or is still to be divided by this many special primes. */
  private undivided(ciphertext: Ciphertext, specialPrimes: number): readonly Polynomial[] {
    return ciphertext.specialPrimes === specialPrimes
      ? this.ciphertexts.get(ciphertext)
      : this.divided(ciphertext)
  }

  /** Adds `addends[i]` to the ciphertext's polynomial i. Later polynomials are left as they are. */
  private plus(ciphertext: Ciphertext, addends: readonly Polynomial[]): Ciphertext {
    return this.map(ciphertext, (polynomial, index) =>
      index < addends.length ? sum(this.basis(ciphertext), polynomial, addends[index]) : polynomial,
    )
  }

  private map(
    ciphertext: Ciphertext,
    change: (polynomial: Polynomial, index: number) => Polynomial,
  ): Ciphertext {
    return this.keep(this.divided(ciphertext).map(change))
  }

  private keep(polynomials: readonly Polynomial[], specialPrimes?: number): Ciphertext {
    const size = polynomials.length as Ciphertext['size']
    return this.ciphertexts.put(
      { primes: polynomials[0].length - (specialPrimes ?? 0), size, specialPrimes },
      polynomials,
    )
  }
}
