import { encodePeriod } from '../../../common/ckks/encoder.js'
import { addMod } from '../../../common/ckks/modular.js'
import type { Ntt } from '../../../common/ckks/ntt.js'
import { type CkksParameters, slotCount } from '../../../common/ckks/parameters.js'
import { packSeeded, rowOf, unpackAnyRows, unpackRows } from '../../../common/ckks/residues.js'
import { type FreshShape, rowsBytes } from '../../../common/ckks/sizes.js'
import { scaledPeriod } from '../../../common/ckks/slots.js'
import { runMeans, spreadRuns } from '../../../common/ckks/subring.js'
import { VeilError } from '../../../common/errors.js'
import { free } from '../../../common/memory.js'
import { REFRESH_PRIMES } from '../../../common/models/traffic.js'
import type { SealContext } from '../../../common/seal/context.js'
import { readPlaintext, writeCiphertext } from '../../../common/seal/format.js'
import type { CKKSEncoder, Decryptor, PlainText, Pool } from '../../../common/seal/instance.js'
import { lift } from './lift.js'
import { Secret } from './secret.js'
import { cached } from './tables.js'
import { Zeros } from './zeros.js'

const BAD_RESULT = { subject: "The server's result", code: 'BAD_RESPONSE' } as const

/** What a cipher will soon be asked for. */
export interface Upcoming {
  /** To encrypt, in order. */
  readonly shapes: readonly FreshShape[]
  /** The numbers of primes at which to decrypt. */
  readonly levels: readonly number[]
}

/** Encrypts inputs, refreshes masked ciphertexts and decrypts results, under one secret key. */
export class Cipher {
  private readonly zeros: Zeros
  /** By number of primes. */
  private readonly decryptors = new Map<number, { context: SealContext; decryptor: Decryptor }>()

  constructor(private readonly secret: Secret) {
    this.zeros = new Zeros(secret)
  }

  static async open(parameters: CkksParameters, secretKey: Uint8Array): Promise<Cipher> {
    return new Cipher(await Secret.open(parameters, secretKey))
  }

  /** `values` repeats to fill the shape's period. */
  encrypt(values: Float64Array, scale: number, shape: FreshShape): Uint8Array {
    if (shape.period % values.length !== 0) {
      throw new VeilError('INVALID_ARGUMENT', `${values.length} values cannot fill ${shape.period} slots.`)
    }
    const period = scaledPeriod(this.secret.parameters, values, scale)
    try {
      return this.encryptRows(shape, (rows, transforms) => encodePeriod(period, transforms, rows))
    } finally {
      period.fill(0)
    }
  }

  /**
   * Encrypts afresh what a ciphertext of `REFRESH_PRIMES` holds. A server could learn the secret key from how this
   * reacts, so any bytes of the right size take the same steps, and none fail.
   */
  refresh(bytes: Uint8Array, shape: FreshShape): Uint8Array {
    const { seal, parameters } = this.secret
    const masked = unpackAnyRows(bytes, parameters.ringDegree, this.rowPrimes(REFRESH_PRIMES), {
      subject: "The server's refresh",
      code: 'BAD_RESPONSE',
    })
    return this.encryptRows(shape, (rows, transforms) => {
      this.withDecrypted(masked, REFRESH_PRIMES, (plaintext) =>
        seal.save(plaintext, (saved) => readPlaintext(saved, rows)),
      )
      lift(rows, transforms)
    })
  }

  /**
   * Gives every slot of `ciphertexts` that lie end to end. They can reveal the secret key, so they must never leave
   * the SDK.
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
    const slots = new Float64Array(ciphertexts * count)
    for (let part = 0; part < ciphertexts; part++) {
      const decoded = this.decryptOne(
        bytes.subarray(part * size, (part + 1) * size),
        primeCount,
        scale,
        period,
      )
      slots.set(decoded, part * count)
      decoded.fill(0)
    }
    return slots
  }

  private decryptOne(bytes: Uint8Array, primeCount: number, scale: number, period?: number): Float64Array {
    const decoder = this.decoderAt(primeCount)
    const residues = period
      ? this.inSubring(bytes, primeCount, period)
      : unpackRows(bytes, this.secret.parameters.ringDegree, this.rowPrimes(primeCount), BAD_RESULT)
    const slots = this.withDecrypted(residues, primeCount, (plaintext, pool) =>
      decoder.decode(plaintext, pool),
    )
    free(residues.fill(0))
    for (let slot = 0; slot < slots.length; slot++) slots[slot] /= scale
    return slots
  }

  /** Does the most urgent piece of the work that needs no message. False when none is left. */
  prepareStep({ shapes, levels }: Upcoming): boolean {
    if (this.zeros.stockOne(shapes.slice(0, 1))) return true
    const level = levels.find((primeCount) => !this.decryptors.has(primeCount))
    if (level === undefined) return this.zeros.stockOne(shapes)
    this.decoderAt(level)
    return true
  }

  /** As `Secret.release`. */
  release(): void {
    this.zeros.wipe()
    for (const { decryptor } of this.decryptors.values()) this.secret.seal.free(decryptor)
    this.secret.release()
  }

  /** Wipes every copy of the secret key but the caller's, and with them the whole instance. */
  close(): void {
    this.zeros.wipe()
    this.secret.wipe()
  }

  /** Adds the message that `write` gives to an encryption of zero. */
  private encryptRows(shape: FreshShape, write: (rows: Uint32Array, transforms: Ntt[]) => void): Uint8Array {
    const primes = this.secret.parameters.primes.slice(0, shape.primes)
    const length = 2 * shape.period
    const { seed, residues } = this.zeros.take(shape)
    const message = new Uint32Array(residues.length)
    try {
      write(
        message,
        primes.map((prime) => this.secret.transform(prime)),
      )
      for (const [index, prime] of primes.entries()) {
        for (let place = index * length; place < (index + 1) * length; place++) {
          residues[place] = addMod(residues[place], message[place], prime)
        }
      }
      return packSeeded({ seed, residues }, length, primes)
    } finally {
      free(message.fill(0))
      free(residues)
    }
  }

  /** Outside its subring a cut result decrypts to noise. This gives the rest, as a ciphertext whose c₁ is 0. */
  private inSubring(bytes: Uint8Array, primeCount: number, period: number): Uint32Array {
    const { seal, parameters } = this.secret
    const { ringDegree } = parameters
    const primes = parameters.primes.slice(0, primeCount)
    const cut = rowsBytes(2 * period, primes)
    const residues = new Uint32Array(2 * primeCount * ringDegree)
    const [first, second] = [0, 1].map((index) => rowOf(residues, primeCount * ringDegree, index))
    spreadRuns(unpackRows(bytes.subarray(0, cut), 2 * period, primes, BAD_RESULT), first)
    second.set(unpackRows(bytes.subarray(cut), ringDegree, primes, BAD_RESULT))
    this.withDecrypted(residues, primeCount, (plaintext) =>
      seal.save(plaintext, (saved) => readPlaintext(saved, first)),
    )
    const means = runMeans(first, ringDegree, primes, 2 * period)
    spreadRuns(means, first)
    free(means.fill(0))
    second.fill(0)
    return residues
  }

  private withDecrypted<Result>(
    residues: Uint32Array,
    primeCount: number,
    use: (plaintext: PlainText, pool: Pool) => Result,
  ): Result {
    const { seal } = this.secret
    const { context, decryptor } = this.decryptorAt(primeCount)
    return seal.withPool((pool) =>
      seal.borrow(seal.library.CipherText({ pool }), (ciphertext) =>
        seal.borrow(seal.library.PlainText({ pool }), (plaintext) => {
          ciphertext.loadArray(context.handle, writeCiphertext(context.level(primeCount), residues))
          decryptor.decrypt(ciphertext, plaintext)
          return use(plaintext, pool)
        }),
      ),
    )
  }

  /** Of both polynomials of a ciphertext. */
  private rowPrimes(primeCount: number): number[] {
    const primes = this.secret.parameters.primes.slice(0, primeCount)
    return [...primes, ...primes]
  }

  private decryptorAt(primeCount: number) {
    const { seal, parameters } = this.secret
    const primes = [...parameters.primes.slice(0, primeCount), parameters.specialPrime]
    return cached(this.decryptors, primeCount, () =>
      this.secret.withKey(primes, (context, key) => ({
        context,
        decryptor: seal.own(seal.library.Decryptor(context.handle, key)),
      })),
    )
  }

  private decoderAt(primeCount: number): CKKSEncoder {
    return this.secret.tables.decoder(this.secret.seal.run(() => this.decryptorAt(primeCount)).context)
  }
}
