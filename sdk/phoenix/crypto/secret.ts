import { type CkksParameters, chainOf } from '../../../common/ckks/parameters.js'
import { rowOf, type SeededCiphertext } from '../../../common/ckks/residues.js'
import { rowsBytes, SEED_BYTES } from '../../../common/ckks/sizes.js'
import { free } from '../../../common/memory.js'
import { Ring, type Row } from './ring.js'
import { parseSecretKey } from './secret-key.js'

/** Fills a row with a message's residues for one prime, in NTT form. */
export type Message = (row: Row, prime: number, index: number) => void

/** A secret key s, loaded into a ring of its own, and encryption under it: c₀ = error + message − c₁·s. */
export class Secret {
  readonly ring: Ring
  /** The key's residues for each prime of the chain, in NTT form. */
  private readonly rows = new Map<number, Row>()

  constructor(
    readonly parameters: CkksParameters,
    stored: Uint8Array,
  ) {
    const coefficients = parseSecretKey(parameters, stored)
    const chain = chainOf(parameters)
    this.ring = new Ring(parameters.ringDegree, chain.length)
    this.ring.setTernary(coefficients)
    for (const prime of chain) this.rows.set(prime, this.ring.transform(this.ring.newRow(), prime))
  }

  row(prime: number): Row {
    return this.rows.get(prime) as Row
  }

  /** Multiplies a whole row by the key in place, and projects it on the subring of this many runs. */
  timesKey(row: Row, runs: number, prime: number): Row {
    this.ring.multiply(row, this.row(prime), prime)
    return this.ring.runMeans(row, runs, prime)
  }

  /**
   * Makes a fresh encryption of zero at these primes, whose seed expands over `seedRows` rows. Its c₀ is projected on
   * the subring of this many runs, so only the error terms within that subring are drawn.
   */
  encryptZero(primes: readonly number[], seedRows: number, runs: number): SeededCiphertext {
    const { ring } = this
    const [uniform, whole] = ring.scratch
    const row = ring.cut(whole, runs)
    const seed = crypto.getRandomValues(new Uint8Array(SEED_BYTES))
    const residues = new Uint32Array(primes.length * runs)
    ring.startUniform(seed, seedRows)
    ring.setErrors(runs)
    for (const [index, prime] of primes.entries()) {
      ring.nextUniform(uniform, prime)
      ring.transform(row, prime)
      ring.subtract(row, this.timesKey(uniform, runs, prime), prime)
      residues.set(row, index * runs)
    }
    ring.clearScratch()
    return { seed, residues }
  }

  /** Adds a message to an encryption of zero, and gives the bytes that travel. The encryption of zero is wiped. */
  send(
    { seed, residues }: SeededCiphertext,
    primes: readonly number[],
    message: Message,
    real = false,
  ): Uint8Array {
    const { ring } = this
    const runs = residues.length / primes.length
    const [sum, term] = ring.scratch.map((whole) => ring.cut(whole, runs))
    const bytes = new Uint8Array(SEED_BYTES + rowsBytes(real ? runs / 2 : runs, primes))
    bytes.set(seed)
    let offset = SEED_BYTES
    for (const [index, prime] of primes.entries()) {
      message(term, prime, index)
      sum.set(rowOf(residues, runs, index))
      ring.add(sum, term, prime)
      const packed = ring.pack(real ? ring.fold(sum, prime) : sum, prime)
      bytes.set(packed, offset)
      offset += packed.length
    }
    ring.clearScratch()
    free(residues.fill(0))
    return bytes
  }
}
