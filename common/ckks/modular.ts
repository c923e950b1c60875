// Arithmetic modulo a prime of at most 30 bits. It touches secrets, so nothing branches on an operand.

export function addMod(left: number, right: number, prime: number): number {
  const excess = left + right - prime
  return excess + ((excess >> 31) & prime)
}

export function subtractMod(left: number, right: number, prime: number): number {
  return addMod(left, prime - right, prime)
}

export function multiplyMod(left: number, right: number, prime: number): number {
  // The quotient, taken in floating point, is off by at most one, so the remainder is in (−prime, 2·prime) and its
  // low 32 bits are all of it.
  const quotient = (left * right * (1 / prime)) | 0
  const remainder = (Math.imul(left, right) - Math.imul(quotient, prime)) | 0
  return addMod(remainder, (remainder >> 31) & prime, prime)
}

/** The exponent is public: it decides the branches. */
export function powerMod(base: number, exponent: number, prime: number): number {
  if (exponent === 0) return 1
  const rest = powerMod(multiplyMod(base, base, prime), exponent >> 1, prime)
  return exponent & 1 ? multiplyMod(rest, base, prime) : rest
}

export function inverseMod(value: number, prime: number): number {
  return powerMod(value, prime - 2, prime)
}
