// Tensors on the wire: little-endian IEEE 754 binary16. Node 20 has no Float16Array, and every value of every frame
// passes through here four times, so whole tensors are converted on their bits.

export const FLOAT16_BYTES = 2

const SIGN = 0x8000
/** The exponent's bits, which are all set in an infinity or a NaN. */
const EXPONENT = 0x7c00
const SMALLEST_STEP = 2 ** -24
/** Adding it to a float32 under 2⁻¹⁴ rounds that to a whole number of smallest steps, left in the low bits. */
const SUBNORMAL_ROUNDER = 0.5

const float = new Float32Array(1)
const floatBits = new Int32Array(float.buffer)

/** Rounds to the nearest, ties to even. What is too large, and NaN, become an infinity. */
export function toFloat16(
  values: Float32Array,
  bytes: Uint8Array = new Uint8Array(FLOAT16_BYTES * values.length),
): Uint8Array {
  const words = new Int32Array(values.buffer, values.byteOffset, values.length)
  for (let i = 0; i < words.length; i++) {
    const magnitude = words[i] & 0x7fff_ffff
    // The exponent's bias falls from 127 to 15, and 13 bits of the fraction are rounded off.
    const rebased = magnitude - ((127 - 15) << 23)
    let half: number
    if (rebased >= 1 << 23) {
      half = Math.min(EXPONENT, (rebased + 0xfff + ((rebased >> 13) & 1)) >> 13)
    } else {
      float[0] = Math.abs(values[i]) + SUBNORMAL_ROUNDER
      half = floatBits[0] & 0x7ff
    }
    bytes[2 * i] = half
    bytes[2 * i + 1] = (half | ((words[i] >> 16) & SIGN)) >> 8
  }
  return bytes
}

/** The value of a fraction's last bit, by sign and exponent. */
const STEPS = Float32Array.from({ length: 64 }, (_, top) => {
  const step = SMALLEST_STEP * 2 ** Math.max(0, (top & 31) - 1)
  return top < 32 ? step : -step
})

/** Fills `values` from bytes that have passed `isFiniteFloat16`. */
export function fromFloat16(bytes: Uint8Array, values: Float32Array): Float32Array {
  for (let i = 0; i < values.length; i++) {
    const half = bytes[2 * i] | (bytes[2 * i + 1] << 8)
    values[i] = ((half & 0x3ff) | (half & EXPONENT ? 0x400 : 0)) * STEPS[half >> 10]
  }
  return values
}

export function isFiniteFloat16(bytes: Uint8Array): boolean {
  for (let high = 1; high < bytes.length; high += FLOAT16_BYTES) {
    if (((bytes[high] << 8) & EXPONENT) === EXPONENT) return false
  }
  return true
}
