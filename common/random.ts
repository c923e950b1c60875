// Random numbers for the server, the compiler and the SDK alike.

/** Gives that many uniform 32-bit words. */
export type RandomSource = (words: number) => Uint32Array

/** The most that `getRandomValues` gives at once. */
const MOST_WORDS = 2 ** 14

export const secureRandom: RandomSource = (count) => {
  const words = new Uint32Array(count)
  for (let start = 0; start < count; start += MOST_WORDS)
    crypto.getRandomValues(words.subarray(start, start + MOST_WORDS))
  return words
}

/** Uniform on (0, 1), ends excluded. */
export function uniforms(random: RandomSource, count: number): Float64Array {
  const values = new Float64Array(random(count))
  for (let i = 0; i < count; i++) values[i] = (values[i] + 0.5) / 2 ** 32
  return values
}

/** Standard normal, by the Box–Muller transform. */
export function gaussians(random: RandomSource, count: number): Float64Array {
  const values = uniforms(random, count + (count % 2))
  for (let i = 0; i < count; i += 2) {
    const radius = Math.sqrt(-2 * Math.log(values[i]))
    const turn = values[i + 1]
    const cosine = Math.cos(2 * Math.PI * turn)
    values[i] = radius * cosine
    // A root costs far less than a sine.
    values[i + 1] = (turn < 0.5 ? radius : -radius) * Math.sqrt(1 - cosine * cosine)
  }
  return values.subarray(0, count)
}
