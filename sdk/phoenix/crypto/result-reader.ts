// Decrypts and decodes results with node-seal. Its context for a large ring takes a quarter of a second to build, so
// this uses the smallest ring that holds the result's period. In NTT form decryption works residue by residue, so each
// piece of a ciphertext's rows is a ciphertext of the small ring, under the same piece of the key's rows.

import { type NttResidues, rowOf, unpackRows } from '../../../common/ckks/residues.js'
import { rowsBytes } from '../../../common/ckks/sizes.js'
import { spreadRuns } from '../../../common/ckks/subring.js'
import { free } from '../../../common/memory.js'
import type { SealContext } from '../../../common/seal/context.js'
import { type Level, readPlaintext, writeCiphertext, writePlaintext } from '../../../common/seal/format.js'
import type {
  CipherText,
  CKKSEncoder,
  Decryptor,
  PlainText,
  SealInstance,
} from '../../../common/seal/instance.js'
import { Ring } from './ring.js'
import type { SealContexts } from './seal-contexts.js'
import type { Secret } from './secret.js'
import { PIECE_DEGREE } from './secret-key.js'

const BAD_RESULT = { subject: "The server's result", code: 'BAD_RESPONSE' } as const

/** Decrypts results of one level and one period, under one secret key. */
export class ResultReader {
  private readonly seal: SealInstance
  private readonly primes: readonly number[]
  private readonly smallRing: Ring
  private readonly context: SealContext
  private readonly level: Level
  private readonly decoder: CKKSEncoder
  /** One decryptor for each piece of the key. */
  private readonly decryptors: Decryptor[]

  constructor(
    contexts: SealContexts,
    private readonly secret: Secret,
    primeCount: number,
    private readonly period: number,
  ) {
    const { ringDegree, primes, specialPrime } = secret.parameters
    const degree = Math.min(ringDegree, Math.max(2 * period, PIECE_DEGREE))
    this.seal = contexts.seal
    this.primes = primes.slice(0, primeCount)
    this.smallRing = new Ring(degree, primeCount)
    this.context = contexts.context(degree, [...this.primes, specialPrime])
    this.level = this.context.level(primeCount)
    this.decoder = contexts.decoder(this.context)
    const keyRows = this.context.keyPrimes.map((prime) => secret.row(prime))
    this.decryptors = Array.from({ length: ringDegree / degree }, (_, piece) =>
      this.decryptorOf(this.pieceOf(keyRows, piece)),
    )
  }

  /**
   * Decrypts and decodes one ciphertext. Gives a whole number of periods of its slots, not yet divided by the scale.
   */
  read(bytes: Uint8Array): Float64Array {
    const { seal, primes } = this
    const { ringDegree } = this.secret.parameters
    const cut = rowsBytes(2 * this.period, primes)
    const means = unpackRows(bytes.subarray(0, cut), 2 * this.period, primes, BAD_RESULT)
    const second = unpackRows(bytes.subarray(cut), ringDegree, primes, BAD_RESULT)
    const first = new Uint32Array(second.length)
    spreadRuns(means, first)
    const rows = [first, second].flatMap((each) => primes.map((_, index) => rowOf(each, ringDegree, index)))
    try {
      return seal.withPool((pool) =>
        seal.borrow(seal.library.PlainText({ pool }), (plaintext) => {
          seal.borrow(seal.library.CipherText({ pool }), (ciphertext) =>
            this.decrypt(rows, ciphertext, plaintext),
          )
          const encoded = this.inSmallRing(rows)
          plaintext.loadArray(this.context.handle, encoded)
          free(encoded.fill(0))
          return this.decoder.decode(plaintext, pool)
        }),
      )
    } finally {
      for (const residues of [means, first, second]) free(residues.fill(0))
    }
  }

  /** Wipes and frees what holds the key. node-seal's freed memory may still have copies. */
  release(): void {
    this.smallRing.wipe()
    for (const decryptor of this.decryptors) this.seal.free(decryptor)
  }

  private pieceOf(rows: readonly NttResidues[], piece: number): NttResidues {
    const degree = this.smallRing.ringDegree
    const residues = new Uint32Array(rows.length * degree)
    for (const [index, row] of rows.entries()) residues.set(rowOf(row, degree, piece), index * degree)
    return residues
  }

  /** Makes a decryptor for one piece of the key, and wipes `residues`. */
  private decryptorOf(residues: NttResidues): Decryptor {
    const { seal, context } = this
    const bytes = writePlaintext(context.keyLevel, residues)
    try {
      return seal.run(() =>
        seal.borrow(seal.library.SecretKey(), (key) => {
          key.loadArray(context.handle, bytes)
          return seal.own(seal.library.Decryptor(context.handle, key))
        }),
      )
    } finally {
      for (const copy of [residues, bytes]) free(copy.fill(0))
    }
  }

  /**
   * Decrypts piece by piece, and overwrites c₀'s rows with the plaintext's. `ciphertext` and `plaintext` are scratch
   * objects.
   */
  private decrypt(rows: readonly NttResidues[], ciphertext: CipherText, plaintext: PlainText): void {
    const degree = this.smallRing.ringDegree
    for (const [piece, decryptor] of this.decryptors.entries()) {
      const residues = this.pieceOf(rows, piece)
      const bytes = writeCiphertext(this.level, residues)
      ciphertext.loadArray(this.context.handle, bytes)
      decryptor.decrypt(ciphertext, plaintext)
      this.seal.save(plaintext, (saved) => readPlaintext(saved, residues))
      for (const index of this.primes.keys()) rows[index].set(rowOf(residues, degree, index), piece * degree)
      for (const copy of [residues, bytes]) free(copy.fill(0))
    }
  }

  /**
   * Projects the decrypted rows on the result's subring, outside which they are noise, and serializes them as a
   * plaintext of the small ring. That ring's NTT has other roots, so the rows pass through coefficient form.
   */
  private inSmallRing(rows: readonly NttResidues[]): Uint8Array {
    const { smallRing, primes } = this
    const { ring } = this.secret
    const degree = smallRing.ringDegree
    const [whole, part, small] = [ring.scratch[0], ring.cut(ring.scratch[1], degree), smallRing.scratch[0]]
    const residues = new Uint32Array(primes.length * degree)
    for (const [index, prime] of primes.entries()) {
      whole.set(rows[index])
      spreadRuns(ring.runMeans(whole, 2 * this.period, prime), part)
      small.set(ring.inverse(part, prime))
      residues.set(smallRing.forward(small, prime), index * degree)
    }
    const bytes = writePlaintext(this.level, residues)
    for (const each of [ring, smallRing]) each.clearScratch()
    free(residues.fill(0))
    return bytes
  }
}
