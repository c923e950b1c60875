// Slots are complex, so two real ciphertexts a and b fit in one, a + i·b, and share its key switches. Here i is i and −i in
// alternate slots, so a rotation by an odd step turns a + i·b into a − i·b.

import type { Assembler, Value } from './assembler.js'

export function negated(math: Assembler, value: Value): Value {
  return math.multiplyNumber(value, -1, value.scale)
}

export function paired(math: Assembler, [real, imaginary]: readonly Value[]): Value {
  return imaginary ? math.add(real, math.multiplyI(imaginary)) : real
}

/** What a rotation by this step turns into the pair. */
export function pairedFor(math: Assembler, [real, imaginary]: readonly Value[], step: number): Value {
  return paired(math, [real, imaginary && step % 2 ? negated(math, imaginary) : imaginary])
}

/** Values whose real parts are those of a pair. Only a refresh may read them, which keeps no more than that. */
export function realParts(math: Assembler, pair: Value, count: number): Value[] {
  return count === 1 ? [pair] : [pair, negated(math, math.multiplyI(pair))]
}

/** Twice each part of a pair, or of one real ciphertext. */
export function doubledParts(math: Assembler, pair: Value, count: number): Value[] {
  if (count === 1) return [math.add(pair, pair)]
  const mirrored = math.conjugate(pair)
  return [math.add(pair, mirrored), math.multiplyI(math.add(mirrored, negated(math, pair)))]
}
