import { inverseMod } from '../../../common/ckks/modular.js'
import type { CoefficientResidues, NttResidues } from '../../../common/ckks/residues.js'
import { leastPrimitiveRoot } from '../../../common/ckks/roots.js'
import { rowBytes, SEED_BYTES } from '../../../common/ckks/sizes.js'
import { VeilError } from '../../../common/errors.js'
import { cached } from './cached.js'
import { type Kernels, startKernels } from './kernels.js'

/** One prime's residues in a ring's memory, in NTT form. One shorter than the ring degree lies in a subring. */
export type Row = NttResidues

const SCRATCH_ROWS = 3
/** Rows of memory for the ring's own use: two for the polynomial, and one for packed bytes. */
const OWN_ROWS = 3
const SHORTEST_ROW = 16
const CACHE_LINE_BYTES = 64
/** The most that `getRandomValues` gives at once. */
const RANDOM_BYTES = 2 ** 16

/**
 * Polynomial arithmetic on one instance of the kernels. Its memory holds rows of residues, and one current polynomial
 * of integer coefficients, which the `set…` methods fill. An operation leaves its result in its first operand.
 */
export class Ring {
  /** Memory for whole rows, in either form. */
  readonly scratch: readonly Uint32Array[]
  private readonly twiddles = new Map<number, Uint32Array>()
  private readonly instance: Kernels
  private readonly polynomial: Uint8Array<ArrayBuffer>
  private readonly packed: Uint8Array
  private end: number
  private isWiped = false

  /** Reserves memory for each of `primeCount` primes: a table of twiddles, and one `newRow`. */
  constructor(
    readonly ringDegree: number,
    primeCount: number,
  ) {
    this.instance = startKernels(
      CACHE_LINE_BYTES + 4 * ringDegree * (SCRATCH_ROWS + OWN_ROWS + 2 * primeCount),
    )
    this.end = Math.ceil(this.instance.firstFree() / CACHE_LINE_BYTES) * CACHE_LINE_BYTES
    this.polynomial = this.allocate(8 * ringDegree)
    this.packed = this.allocate(4 * ringDegree)
    this.scratch = Array.from({ length: SCRATCH_ROWS }, () => this.newRow())
  }

  newRow(): Uint32Array {
    const { buffer, byteOffset } = this.allocate(4 * this.ringDegree)
    return new Uint32Array(buffer, byteOffset, this.ringDegree)
  }

  /**
   * A view of a row's first `length` residues. The length is checked here, since the kernels check no bounds and a
   * secret's rows are nearby.
   */
  cut(row: Uint32Array, length: number): Uint32Array {
    if (!Number.isInteger(length) || length < SHORTEST_ROW || row.length % length !== 0) {
      throw new VeilError('INVALID_ARGUMENT', `A row of ${row.length} residues cannot be cut to ${length}.`)
    }
    return row.subarray(0, length)
  }

  add(row: Row, other: Row, prime: number): void {
    this.kernels.add(row.byteOffset, other.byteOffset, row.length, prime)
  }

  subtract(row: Row, other: Row, prime: number): void {
    this.kernels.subtract(row.byteOffset, other.byteOffset, row.length, prime)
  }

  multiply(row: Row, other: Row, prime: number): void {
    this.kernels.multiply(row.byteOffset, other.byteOffset, row.length, prime)
  }

  /** Multiplies by a factor, which must be public. */
  scale(row: Row, factor: number, prime: number): void {
    this.kernels.scale(row.byteOffset, factor, row.length, prime)
  }

  /** Sets row[i] to source[permutation[i]]. */
  gather(row: Row, source: Row, permutation: Uint32Array): void {
    row.set(permutation)
    this.kernels.gather(row.byteOffset, source.byteOffset, row.length)
  }

  /** Projects a row on the subring of this many runs. Gives the runs' means, which overwrite the row's start. */
  runMeans(row: Row, runs: number, prime: number): Row {
    const means = this.cut(row, runs)
    if (runs === row.length) return means
    this.kernels.sumRuns(row.byteOffset, runs, row.length, prime)
    this.scale(means, inverseMod(row.length / runs, prime), prime)
    return means
  }

  /** Projects a row on real slots: averages each residue with its mirror image, and gives the first half. */
  fold(row: Row, prime: number): Row {
    this.kernels.fold(row.byteOffset, row.length, prime)
    return row.subarray(0, row.length / 2)
  }

  /** The NTT, in place. Gives the same memory in its new form. */
  forward(row: CoefficientResidues, prime: number): Row {
    this.kernels.forward(row.byteOffset, this.twiddlesOf(prime), row.length, prime)
    return row as Uint32Array
  }

  /** The inverse NTT, in place. Gives the same memory in its new form. */
  inverse(row: Row, prime: number): CoefficientResidues {
    this.kernels.inverse(row.byteOffset, this.twiddlesOf(prime), row.length, prime)
    return row as Uint32Array
  }

  /** Packs a row into the wire format. Gives a view that the next `pack` or `unpack` overwrites. */
  pack(row: Row, prime: number): Uint8Array {
    this.kernels.pack(this.packed.byteOffset, row.byteOffset, row.length, prime)
    return this.packed.subarray(0, rowBytes(row.length, prime))
  }

  /** Unpacks a row from the start of `bytes`, which may hold anything, and gives the bytes after it. */
  unpack(row: Row, bytes: Uint8Array, prime: number): Uint8Array {
    const size = rowBytes(row.length, prime)
    this.packed.set(bytes.subarray(0, size))
    this.kernels.unpack(row.byteOffset, this.packed.byteOffset, row.length, prime)
    return bytes.subarray(size)
  }

  /** Starts to expand a seed, as SEAL does, into a uniform polynomial of this many rows. */
  startUniform(seed: Uint8Array, rows: number): void {
    new Uint8Array(this.polynomial.buffer, this.kernels.SEED.value, SEED_BYTES).set(seed)
    this.kernels.startUniform(rows * this.ringDegree)
  }

  nextUniform(row: Row, prime: number): void {
    this.kernels.nextUniform(row.byteOffset, row.length, prime)
  }

  /** Sets the polynomial to a secret key. */
  setTernary(coefficients: Int8Array): void {
    this.packed.set(new Uint8Array(coefficients.buffer, coefficients.byteOffset, coefficients.length))
    this.kernels.widen(this.polynomial.byteOffset, this.packed.byteOffset, coefficients.length)
  }

  /** Sets the polynomial to the nearest whole coefficients. */
  setRounded(coefficients: Float64Array): void {
    new Float64Array(this.polynomial.buffer, this.polynomial.byteOffset, this.ringDegree).set(coefficients)
    this.kernels.round(this.polynomial.byteOffset, coefficients.length)
  }

  /** Sets the polynomial to fresh errors. */
  setErrors(terms: number): void {
    const words = this.polynomial.subarray(0, 8 * terms)
    for (let start = 0; start < words.length; start += RANDOM_BYTES) {
      crypto.getRandomValues(words.subarray(start, start + RANDOM_BYTES))
    }
    this.kernels.drawErrors(words.byteOffset, terms)
  }

  /**
   * Sets the polynomial from its rows for two primes, centred and then halved `halvings` times. Overwrites the rows.
   */
  setLifted([low, high]: readonly Row[], [first, second]: readonly number[], halvings: number): void {
    this.inverse(low, first)
    this.inverse(high, second)
    const overFirst = inverseMod(first % second, second)
    const addresses = [this.polynomial, low, high].map(({ byteOffset }) => byteOffset)
    this.kernels.lift(...addresses, low.length, first, second, overFirst, halvings)
  }

  /** Embeds the polynomial, of `terms` terms, in the larger subring of `largerTerms`. */
  spread(terms: number, largerTerms: number): void {
    if (largerTerms > this.ringDegree || largerTerms % terms !== 0) {
      throw new VeilError('INVALID_ARGUMENT', `${terms / 2} values cannot fill ${largerTerms / 2} slots.`)
    }
    if (terms < largerTerms) this.kernels.spread(this.polynomial.byteOffset, terms, largerTerms / terms)
  }

  /** Fills a row with the polynomial's residues, in NTT form. The row's length is the polynomial's number of terms. */
  transform(row: Uint32Array, prime: number): Row {
    this.kernels.reduce(row.byteOffset, this.polynomial.byteOffset, 1, row.length, prime)
    return this.forward(row, prime)
  }

  /** Zeroes the scratch memory, which inputs, errors and decryptions pass through. */
  clearScratch(): void {
    for (const memory of [this.polynomial, this.packed, ...this.scratch]) memory.fill(0)
  }

  /** Zeroes all the memory that was used. Nothing works afterwards. */
  wipe(): void {
    this.isWiped = true
    new Uint8Array(this.polynomial.buffer, 0, this.end).fill(0)
  }

  private get kernels(): Kernels {
    if (this.isWiped) throw new VeilError('FAILED_PRECONDITION', 'This secret key is closed.')
    return this.instance
  }

  private allocate(bytes: number): Uint8Array<ArrayBuffer> {
    const memory = new Uint8Array(this.kernels.memory.buffer, this.end, bytes)
    this.end += bytes
    return memory
  }

  private twiddlesOf(prime: number): number {
    return cached(this.twiddles, prime, () => {
      const root = leastPrimitiveRoot(this.ringDegree, prime)
      const table = this.newRow()
      this.kernels.fillTwiddles(table.byteOffset, root, this.ringDegree, prime)
      return table
    }).byteOffset
  }
}
