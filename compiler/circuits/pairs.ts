// Slots are complex, so two real ciphertexts a and b fit in one, a + i·b, and share its key switches. Here i is i and −i in
// alternate slots, so a rotation by an odd step turns a + i·b into a − i·b.

import type { Assembler, Value } from './assembler.js'

/** Packs one or two values as a + i·b, with the sign that is right once the result has been rotated by `later`. */
export function paired(math: Assembler, [real, imaginary]: readonly Value[], later = 0): Value {
  return imaginary ? math.add(real, math.multiplyI(imaginary, later)) : real
}

/**
 * Unpacks a pair into `count` values of which only the real parts are right. Only a refresh may read them, since it
 * keeps no more than that.
 */
export function realParts(math: Assembler, pair: Value, count: number): Value[] {
  return count === 1 ? [pair] : [pair, math.negate(math.multiplyI(pair))]
}

/** Unpacks a pair, or one real ciphertext, into `count` values that are each twice its part. */
export function doubledParts(math: Assembler, pair: Value, count: number): Value[] {
  if (count === 1) return [math.add(pair, pair)]
  const mirrored = math.conjugate(pair)
  return [math.add(pair, mirrored), math.multiplyI(math.add(mirrored, math.negate(pair)))]
}
