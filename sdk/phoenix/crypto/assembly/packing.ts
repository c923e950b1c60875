// Packs rows into the wire format, and unpacks them: each residue takes the prime's bit length, least significant bit
// first. Both move 64-bit words, so the byte buffer needs 8 spare bytes at its end.

import { reduced } from './lanes'

export function pack(bytes: u32, row: u32, length: u32, prime: u32): void {
  const bits = u64(32 - clz(prime))
  let word: u64 = 0
  let filled: u64 = 0
  for (let at = row; at < row + 4 * length; at += 4) {
    word |= u64(load<u32>(at)) << filled
    store<u64>(bytes, word)
    filled += bits
    bytes += u32(filled >> 3)
    word >>= filled & ~7
    filled &= 7
  }
}

/** Accepts any bytes: a residue that is not under its prime is reduced. */
export function unpack(row: u32, bytes: u32, length: u32, prime: u32): void {
  const bits = u32(32 - clz(prime))
  const mask = (u32(1) << u32(bits)) - 1
  for (let place: u32 = 0; place < length; place++) {
    const bit = place * bits
    store<u32>(row + 4 * place, u32(load<u64>(bytes + (bit >> 3)) >> (bit & 7)) & mask)
  }
  const p = i32x4.splat(prime)
  for (let at = row; at < row + 4 * length; at += 16) v128.store(at, reduced(v128.load(at), p))
}
