// Arithmetic modulo a prime of at most 30 bits.

/** From (−prime, prime) to a residue. Each `| 0` here spares V8 a check for overflow. */
export function raised(value: number, prime: number): number {
  return (value + ((value >> 31) & prime)) | 0
}

export function addMod(left: number, right: number, prime: number): number {
  return raised((left + right - prime) | 0, prime)
}

export function subtractMod(left: number, right: number, prime: number): number {
  return raised((left - right) | 0, prime)
}

/** Neither is negative, and their product is under 2³¹ times the prime. */
export function multiplyMod(left: number, right: number, prime: number): number {
  // The nearest quotient, taken in floating point, leaves little more than half the prime either way, so the
  // remainder's low 32 bits are all of it.
  const quotient = (left * right * (1 / prime) + 0.5) | 0
  return raised((Math.imul(left, right) - Math.imul(quotient, prime)) | 0, prime)
}

export function powerMod(base: number, exponent: number, prime: number): number {
  if (exponent === 0) return 1
  const rest = powerMod(multiplyMod(base, base, prime), exponent >> 1, prime)
  return exponent & 1 ? multiplyMod(rest, base, prime) : rest
}

export function inverseMod(value: number, prime: number): number {
  return powerMod(value, prime - 2, prime)
}
