import { rowOf, unpackRows } from '../../../common/ckks/residues.js'
import { rowsBytes } from '../../../common/ckks/sizes.js'
import { spreadRuns } from '../../../common/ckks/subring.js'
import { free } from '../../../common/memory.js'
import type { SealContext } from '../../../common/seal/context.js'
import { readPlaintext, writeCiphertext, writePlaintext } from '../../../common/seal/format.js'
import type { CKKSEncoder, Decryptor, PlainText, Pool } from '../../../common/seal/instance.js'
import { cached } from './cached.js'
import type { Secret } from './secret.js'
import type { Tables } from './tables.js'

const BAD_RESULT = { subject: "The server's result", code: 'BAD_RESPONSE' } as const

/** Decrypts and decodes results in node-seal, under one secret key. */
export class Results {
  /** By number of primes. */
  private readonly decryptors = new Map<number, { context: SealContext; decryptor: Decryptor }>()

  constructor(
    private readonly tables: Tables,
    private readonly secret: Secret,
  ) {}

  /** Gives every slot, still scaled. */
  decrypt(bytes: Uint8Array, primeCount: number, period?: number): Float64Array {
    const { ringDegree, primes } = this.secret.parameters
    const decoder = this.decoderAt(primeCount)
    const level = primes.slice(0, primeCount)
    const residues = period
      ? this.inSubring(bytes, level, period)
      : unpackRows(bytes, ringDegree, [...level, ...level], BAD_RESULT)
    const slots = this.withDecrypted(residues, primeCount, (plaintext, pool) =>
      decoder.decode(plaintext, pool),
    )
    free(residues.fill(0))
    return slots
  }

  isReadyAt(primeCount: number): boolean {
    return this.decryptors.has(primeCount)
  }

  /** Slow the first time, when it builds a context. */
  decoderAt(primeCount: number): CKKSEncoder {
    return this.tables.decoder(this.tables.seal.run(() => this.decryptorAt(primeCount)).context)
  }

  /** node-seal's freed memory may still hold copies of the key. */
  release(): void {
    for (const { decryptor } of this.decryptors.values()) this.tables.seal.free(decryptor)
    this.decryptors.clear()
  }

  /** Outside its subring a cut result decrypts to noise. This gives the rest, as a ciphertext whose c₁ is 0. */
  private inSubring(bytes: Uint8Array, primes: readonly number[], period: number): Uint32Array {
    const { ring } = this.secret
    const { ringDegree } = ring
    const cut = rowsBytes(2 * period, primes)
    const residues = new Uint32Array(2 * primes.length * ringDegree)
    const [first, second] = [0, 1].map((index) => rowOf(residues, primes.length * ringDegree, index))
    spreadRuns(unpackRows(bytes.subarray(0, cut), 2 * period, primes, BAD_RESULT), first)
    second.set(unpackRows(bytes.subarray(cut), ringDegree, primes, BAD_RESULT))
    this.withDecrypted(residues, primes.length, (plaintext) =>
      this.tables.seal.save(plaintext, (saved) => readPlaintext(saved, first)),
    )
    const [scratch] = ring.scratch
    for (const [index, prime] of primes.entries()) {
      const row = rowOf(first, ringDegree, index)
      scratch.set(row)
      spreadRuns(ring.runMeans(scratch, 2 * period, prime), row)
    }
    ring.clearScratch()
    second.fill(0)
    return residues
  }

  private withDecrypted<Result>(
    residues: Uint32Array,
    primeCount: number,
    use: (plaintext: PlainText, pool: Pool) => Result,
  ): Result {
    const { seal } = this.tables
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

  private decryptorAt(primeCount: number) {
    return cached(this.decryptors, primeCount, () => {
      const { seal } = this.tables
      const { ringDegree, primes, specialPrime } = this.secret.parameters
      const keyPrimes = [...primes.slice(0, primeCount), specialPrime]
      const context = this.tables.context(ringDegree, keyPrimes)
      const residues = new Uint32Array(keyPrimes.length * ringDegree)
      for (const [index, prime] of keyPrimes.entries())
        residues.set(this.secret.row(prime), index * ringDegree)
      const bytes = writePlaintext(context.keyLevel, residues)
      try {
        return seal.borrow(seal.library.SecretKey(), (key) => {
          key.loadArray(context.handle, bytes)
          return { context, decryptor: seal.own(seal.library.Decryptor(context.handle, key)) }
        })
      } finally {
        for (const copy of [residues, bytes]) free(copy.fill(0))
      }
    })
  }
}
