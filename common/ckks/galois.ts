// Rotations as ring automorphisms X → X^element, in SEAL's conventions.

import type { GaloisKeySpec } from './keys.js'

/** SEAL orders the slots by the powers of 3 modulo twice the ring degree. */
export const SLOT_GENERATOR = 3

/** The automorphism that moves the slots `step` to the left. */
export function galoisElement(ringDegree: number, step: number): number {
  let element = 1
  for (let turns = step & (ringDegree / 2 - 1); turns > 0; turns--) {
    element = (element * SLOT_GENERATOR) % (2 * ringDegree)
  }
  return element
}

/** The automorphism whose result a rotation key or a conjugation key switches back. */
export function galoisElementOf(ringDegree: number, key: GaloisKeySpec): number {
  return key.kind === 'rotation' ? galoisElement(ringDegree, key.step) : 2 * ringDegree - 1
}

/** For each place in a row in NTT form, the place that the automorphism takes its residue from. */
export function galoisPermutation(ringDegree: number, element: number): Uint32Array {
  // Place i holds the polynomial's value at ψ^(2·reversed[i] + 1).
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
