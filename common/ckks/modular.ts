// Arithmetic modulo a prime of at most 30 bits.

/** Maps a value in (−prime, prime) to [0, prime). In this file `| 0` spares V8 a check for overflow. */
export function raised(value: number, prime: number): number {
  return (value + ((value >> 31) & prime)) | 0
}

export function addMod(left: number, right: number, prime: number): number {
  return raised((left + right - prime) | 0, prime)
}

export function subtractMod(left: number, right: number, prime: number): number {
  return raised((left - right) | 0, prime)
}

/** Both factors must be at least 0, and their product under 2³¹ times the prime. */
export function multiplyMod(left: number, right: number, prime: number): number {
  // The quotient is rounded in floating point, so the remainder is within little more than half the prime of zero, and
  // its low 32 bits determine it.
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

export function residueOf(integer: bigint, prime: number): number {
  return (Number(integer % BigInt(prime)) + prime) % prime
}
