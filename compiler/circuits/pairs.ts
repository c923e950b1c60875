// Slots are complex, so two real ciphertexts a and b fit in one, a + i·b, and share its key switches. Here i is i and −i in
// alternate slots, so a rotation by an odd step turns a + i·b into a − i·b.

import type { Assembler, Value } from './assembler.js'

/** Of one or two values. It is the pair once it has been rotated by `later`. */
export function paired(math: Assembler, [real, imaginary]: readonly Value[], later = 0): Value {
  return imaginary ? math.add(real, math.multiplyI(imaginary, later)) : real
}

/** Values whose real parts are those of a pair. Only a refresh may read them, which keeps no more than that. */
export function realParts(math: Assembler, pair: Value, count: number): Value[] {
  return count === 1 ? [pair] : [pair, math.negate(math.multiplyI(pair))]
}

/** Twice each part of a pair, or of one real ciphertext. */
export function doubledParts(math: Assembler, pair: Value, count: number): Value[] {
  if (count === 1) return [math.add(pair, pair)]
  const mirrored = math.conjugate(pair)
  return [math.add(pair, mirrored), math.multiplyI(math.add(mirrored, math.negate(pair)))]
}
