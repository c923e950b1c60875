// Rotations as ring automorphisms X → X^element, in SEAL's conventions.

import type { GaloisKeySpec } from './keys.js'

/** SEAL orders the slots by the powers of 3 modulo twice the ring degree. */
export const SLOT_GENERATOR = 3

/** The Galois element of the automorphism that rotates the slots `step` to the left. */
export function galoisElement(ringDegree: number, step: number): number {
  let element = 1
  for (let turns = step & (ringDegree / 2 - 1); turns > 0; turns--) {
    element = (element * SLOT_GENERATOR) % (2 * ringDegree)
  }
  return element
}

/** The Galois element that a rotation key or a conjugation key is made for. */
export function galoisElementOf(ringDegree: number, key: GaloisKeySpec): number {
  return key.kind === 'rotation' ? galoisElement(ringDegree, key.step) : 2 * ringDegree - 1
}

/** The automorphism as a permutation of a row in NTT form: entry i is the index that residue i is read from. */
export function galoisPermutation(ringDegree: number, element: number): Uint32Array {
  // Index i holds the polynomial's value at ψ^(2·reversed[i] + 1).
  const reversed = bitReversal(ringDegree)
  return reversed.map((half) => reversed[(Math.imul(element, 2 * half + 1) >>> 1) & (ringDegree - 1)])
}

export function bitReversal(length: number): Uint32Array {
  const reversed = new Uint32Array(length)
  for (let index = 1; index < length; index++) {
    reversed[index] = (reversed[index >> 1] >> 1) | ((index & 1) * (length >> 1))
  }
  return reversed
}
