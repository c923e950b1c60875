import { interpolate } from '../../../common/ckks/encoder.js'
import type { KeySpec } from '../../../common/ckks/keys.js'
import { type CkksParameters, slotCount } from '../../../common/ckks/parameters.js'
import { assertLength, type SeededCiphertext } from '../../../common/ckks/residues.js'
import { type FreshShape, type RefreshShape, rowsBytes } from '../../../common/ckks/sizes.js'
import { scaledPeriod } from '../../../common/ckks/slots.js'
import { maskedBytes, REFRESH_PRIMES } from '../../../common/models/traffic.js'
import { cached } from './cached.js'
import { keyDigit } from './evaluation-keys.js'
import { ResultReader } from './result-reader.js'
import { SealContexts } from './seal-contexts.js'
import { Secret } from './secret.js'
import { ZeroStock } from './zero-stock.js'

const BAD_REFRESH = { subject: "The server's refresh", code: 'BAD_RESPONSE' } as const

/** The work that a cipher will soon be asked for, so that it can prepare. */
export interface Upcoming {
  /** The shapes of the next encryptions, in order. */
  readonly shapes: readonly FreshShape[]
  /** The shape of the next result to decrypt. */
  readonly result?: { readonly primes: number; readonly period?: number }
}

/** Encrypts inputs, refreshes masked ciphertexts and decrypts results, under one secret key. */
export class Cipher {
  private readonly secret: Secret
  private readonly zeros: ZeroStock
  private readonly readers = new Map<string, ResultReader>()

  constructor(
    private readonly contexts: SealContexts,
    parameters: CkksParameters,
    secretKey: Uint8Array,
  ) {
    this.secret = new Secret(parameters, secretKey)
    this.zeros = new ZeroStock(this.secret)
  }

  /** Opens a cipher with a node-seal instance of its own. */
  static async open(parameters: CkksParameters, secretKey: Uint8Array): Promise<Cipher> {
    return new Cipher(await SealContexts.load(), parameters, secretKey)
  }

  keyDigit(key: KeySpec, digit: number): Uint8Array {
    return keyDigit(this.secret, key, digit)
  }

  /** Encodes and encrypts slots, and gives the bytes that travel. `values` repeats to fill the shape's period. */
  encrypt(values: Float64Array, scale: number, shape: FreshShape): Uint8Array {
    const zero = this.zeros.take(shape)
    const period = scaledPeriod(this.secret.parameters, values, scale)
    const coefficients = interpolate(period)
    this.secret.ring.setRounded(coefficients)
    for (const copy of [period, coefficients]) copy.fill(0)
    return this.sendPolynomial(coefficients.length, zero, shape)
  }

  /**
   * Decrypts a masked ciphertext of `REFRESH_PRIMES` primes, and encrypts it again in the given shape. A server could
   * learn the secret key from how this reacts, so any bytes of the right size take the same steps, and none fail.
   */
  refresh(bytes: Uint8Array, shape: RefreshShape): Uint8Array {
    const { ring, parameters } = this.secret
    assertLength(bytes, maskedBytes(parameters, shape), BAD_REFRESH)
    const zero = this.zeros.take(shape)
    const primes = parameters.primes.slice(0, REFRESH_PRIMES)
    const runs = 2 * shape.maskedPeriod
    const uniform = ring.scratch[REFRESH_PRIMES]
    let [firstBytes, secondBytes] = [bytes, bytes.subarray(rowsBytes(runs, primes))]
    const decrypted = primes.map((prime, index) => {
      const row = ring.cut(ring.scratch[index], runs)
      firstBytes = ring.unpack(row, firstBytes, prime)
      secondBytes = ring.unpack(uniform, secondBytes, prime)
      ring.add(row, this.secret.timesKey(uniform, runs, prime), prime)
      return row
    })
    ring.setLifted(decrypted, primes, shape.halvings)
    return this.sendPolynomial(runs, zero, shape)
  }

  /**
   * Decrypts `ciphertexts` that lie end to end, and gives all their slots. Exact slots can reveal the secret key, so
   * they must never leave the SDK.
   */
  decrypt(
    bytes: Uint8Array,
    primeCount: number,
    scale: number,
    period?: number,
    ciphertexts = 1,
  ): Float64Array {
    const count = slotCount(this.secret.parameters)
    const size = bytes.length / ciphertexts
    const reader = this.readerOf(primeCount, period)
    const slots = new Float64Array(ciphertexts * count)
    for (let part = 0; part < ciphertexts; part++) {
      const decoded = reader.read(bytes.subarray(part * size, (part + 1) * size))
      for (let slot = 0; slot < count; slot++)
        slots[part * count + slot] = decoded[slot % decoded.length] / scale
      decoded.fill(0)
    }
    return slots
  }

  /** Does the most urgent step of preparation. Gives false when none is left. */
  prepareStep({ shapes, result }: Upcoming): boolean {
    if (this.zeros.stockOne(shapes.slice(0, 1))) return true
    const readers = this.readers.size
    if (result) this.readerOf(result.primes, result.period)
    return this.readers.size > readers || this.zeros.stockOne(shapes)
  }

  /**
   * Wipes this key, and keeps the node-seal instance for others. That instance's freed memory may still hold copies of
   * the key.
   */
  release(): void {
    this.zeros.wipe()
    this.secret.ring.wipe()
    for (const reader of this.readers.values()) reader.release()
    this.readers.clear()
  }

  /** Wipes every copy of the secret key but the caller's, and with them the whole node-seal instance. */
  close(): void {
    this.contexts.seal.wipe()
    this.release()
  }

  private readerOf(primeCount: number, period = slotCount(this.secret.parameters)): ResultReader {
    const make = () => new ResultReader(this.contexts, this.secret, primeCount, period)
    return cached(this.readers, `${primeCount}/${period}`, make)
  }

  /** Encrypts the ring's current polynomial, of this many terms, by adding it to an encryption of zero. */
  private sendPolynomial(terms: number, zero: SeededCiphertext, shape: FreshShape): Uint8Array {
    const { ring, parameters } = this.secret
    ring.spread(terms, 2 * shape.period)
    const primes = parameters.primes.slice(0, shape.primes)
    return this.secret.send(zero, primes, (row, prime) => ring.transform(row, prime), shape.real)
  }
}
