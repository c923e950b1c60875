// Arithmetic modulo a prime, on four residues at a time. `p` holds the prime in every lane.

/**
 * Reduces values under twice the prime. In a lane that is already under the prime the difference wraps, so the minimum
 * keeps the value.
 */
export function reduced(value: v128, p: v128): v128 {
  return i32x4.min_u(value, i32x4.sub(value, p))
}

export function sum(left: v128, right: v128, p: v128): v128 {
  return reduced(i32x4.add(left, right), p)
}

export function difference(left: v128, right: v128, p: v128): v128 {
  const signed = i32x4.sub(left, right)
  return i32x4.min_u(signed, i32x4.add(signed, p))
}

/** Montgomery's product, value · factor / 2³². `value` is any 32 bits, and `overP` is `wordInverse(prime)`. */
export function product(value: v128, factor: v128, p: v128, overP: v128): v128 {
  const multiple = i32x4.mul(value, i32x4.mul(factor, overP))
  return difference(upperProduct(value, factor), upperProduct(multiple, p), p)
}

function upperProduct(left: v128, right: v128): v128 {
  return odds(i64x2.extmul_low_i32x4_u(left, right), i64x2.extmul_high_i32x4_u(left, right))
}

/** The prime's inverse modulo 2³², in every lane. Each of Newton's steps doubles the bits that are right. */
export function wordInverse(prime: u32): v128 {
  let inverse = prime
  for (let bits = 3; bits < 32; bits *= 2) inverse *= 2 - prime * inverse
  return i32x4.splat(inverse)
}

/** A public factor in Montgomery form, times 2³², so that `product` with it is an ordinary product. */
export function asFactor(factor: u32, prime: u32): u32 {
  return u32((u64(factor) << 32) % prime)
}

export function evens(first: v128, second: v128): v128 {
  return v128.shuffle<u32>(first, second, 0, 2, 4, 6)
}

export function odds(first: v128, second: v128): v128 {
  return v128.shuffle<u32>(first, second, 1, 3, 5, 7)
}

export function reversed(lanes: v128): v128 {
  return v128.shuffle<u32>(lanes, lanes, 3, 2, 1, 0)
}
