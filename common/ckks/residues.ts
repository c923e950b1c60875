// Packs rows of residues into the bit-packed wire format (see sizes.ts), and unpacks them. In memory, a polynomial is
// one Uint32Array that holds a row of `ringDegree` residues for each prime in turn.

import { viewOf } from '../bytes.js'
import { type ErrorCode, VeilError } from '../errors.js'
import { bitLength } from './parameters.js'
import { rowBytes, rowsBytes, SEED_BYTES } from './sizes.js'

/**
 * Residues in NTT form, where polynomials multiply residue by residue. Everything that travels is in this form. Plain
 * memory can be given as either form, but TypeScript refuses one form where the other is expected.
 */
export type NttResidues = Uint32Array & { readonly form?: 'ntt' }

/** The residues of a polynomial's coefficients. */
export type CoefficientResidues = Uint32Array & { readonly form?: 'coefficients' }

/** A fresh encryption or a key's digit: c₀, and the seed that c₁ expands from. */
export interface SeededCiphertext {
  readonly seed: Uint8Array
  readonly residues: NttResidues
}

/**
 * The wording of the error for malformed bytes: what they should have been, and the code that says whose fault it is.
 */
export interface Refusal {
  readonly subject: string
  readonly code: ErrorCode
}

export function rowOf(residues: Uint32Array, ringDegree: number, index: number): Uint32Array {
  return residues.subarray(index * ringDegree, (index + 1) * ringDegree)
}

/** Packs each row to the bit length of its prime. `primes` has one entry for each row. */
export function packRows(residues: NttResidues, ringDegree: number, primes: readonly number[]): Uint8Array {
  const bytes = new Uint8Array(rowsBytes(ringDegree, primes))
  let offset = 0
  for (const [index, prime] of primes.entries()) {
    packRow(rowOf(residues, ringDegree, index), bitLength(prime), viewOf(bytes.subarray(offset)))
    offset += rowBytes(ringDegree, prime)
  }
  return bytes
}

/** The inverse of `packRows`. Throws if the length is wrong, or if a residue is not under its prime. */
export function unpackRows(
  bytes: Uint8Array,
  ringDegree: number,
  primes: readonly number[],
  refusal: Refusal,
): NttResidues {
  assertLength(bytes, rowsBytes(ringDegree, primes), refusal)
  const residues = new Uint32Array(primes.length * ringDegree)
  for (const [index, prime] of primes.entries()) {
    const source = viewOf(bytes.subarray(rowsBytes(ringDegree, primes.slice(0, index))))
    if (unpackRow(source, prime, rowOf(residues, ringDegree, index))) continue
    throw new VeilError(
      refusal.code,
      `${refusal.subject} is malformed: row ${index} has a residue that is not under its prime, ${prime}.`,
    )
  }
  return residues
}

export function unpackSeeded(
  bytes: Uint8Array,
  ringDegree: number,
  primes: readonly number[],
  refusal: Refusal,
): SeededCiphertext {
  assertLength(bytes, SEED_BYTES + rowsBytes(ringDegree, primes), refusal)
  return {
    seed: bytes.subarray(0, SEED_BYTES),
    residues: unpackRows(bytes.subarray(SEED_BYTES), ringDegree, primes, refusal),
  }
}

export function assertLength(bytes: Uint8Array, expected: number, { subject, code }: Refusal): void {
  if (bytes.length !== expected) {
    throw new VeilError(code, `${subject} has ${bytes.length} bytes, where its parameters give ${expected}.`)
  }
}

// Both loops move whole 32-bit words, which a row always fills: ring degrees are multiples of 32.

function packRow(row: Uint32Array, bits: number, target: DataView): void {
  let word = 0
  let filled = 0
  for (let index = 0, offset = 0; index < row.length; index++) {
    const residue = row[index]
    word |= residue << filled
    filled += bits
    if (filled >= 32) {
      target.setInt32(offset, word, true)
      offset += 4
      filled -= 32
      word = residue >>> (bits - filled)
    }
  }
}

/** Returns whether every residue is under the prime. */
function unpackRow(source: DataView, prime: number, row: Uint32Array): boolean {
  const bits = bitLength(prime)
  const mask = (1 << bits) - 1
  let word = 0
  let available = 0
  let signs = -1
  for (let index = 0, offset = 0; index < row.length; index++) {
    let residue = word
    if (available < bits) {
      const next = source.getInt32(offset, true)
      offset += 4
      residue |= next << available
      word = next >>> (bits - available)
      available += 32
    } else {
      word >>>= bits
    }
    available -= bits
    residue &= mask
    signs &= residue - prime
    row[index] = residue
  }
  return signs < 0
}
