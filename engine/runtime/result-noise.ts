// Noise that a server adds to a result, to cover what its slots would tell a client beyond the answer: the circuit's
// small errors, which depend on the weights and on inner values. None of it changes what the client's checks accept.

import { interpolate } from '../../common/ckks/encoder.js'
import { modulusAt } from '../../common/ckks/parameters.js'
import { hidesScores, type PhoenixDescription } from '../../common/models/description.js'
import { scoreLimitOf, scoreStep } from '../../common/models/verdict.js'
import { gaussians, type RandomSource, uniforms } from '../math/random.js'
import { usedSlots } from '../program/program.js'

/**
 * A verdict's slots are lowered by up to this, and never raised, so rounding cannot gain a vote or a certificate. The
 * planner keeps a slot that should be 0 within 0.25 of it, and a count within 0.3, so both still round as they did.
 */
export const VERDICT_NOISE = 0.2
/** In a result of scores, the other slots move by up to this many of the steps to which a score is rounded. */
const PADDING_NOISE_STEPS = 1000
/**
 * They also stay within this share of the limit, since they may hold copies of the scores, which the client checks too.
 */
const PADDING_SHARE_OF_LIMIT = 2 ** -8

/** The noise on the guard, as a share of its limit. An input that is in range leaves a fifth of the limit spare. */
const GUARD_NOISE = 0.1

/** The imaginary parts get coefficients of up to this many times the scale, which leaves decoding its precision. */
const IMAGINARY_NOISE_SCALES = 2 ** 12
/** They also stay well inside the modulus, so that the result's own coefficients do not wrap. */
const IMAGINARY_SHARE_OF_MODULUS = 2 ** -6

/**
 * The largest coefficient of the noise that hides unused rows, as a share of the modulus. The rest is left to the
 * others.
 */
const SPOILING_SHARE_OF_MODULUS = 2 ** -4
/** Past this, a double's rounding would add more to the other rows than a rescale does. */
const MOST_SPOILING = 2 ** 56

function resultModulus({ encryption, result }: PhoenixDescription): number {
  return modulusAt(encryption, result.primes)
}

/** One period of what is added to the real parts of the result's ciphertext number `part`. */
export function realNoise(description: PhoenixDescription, part: number, random: RandomSource): Float64Array {
  const { encryption, result, upload } = description
  const isVerdict = hidesScores(description)
  if (result.guard && part + 1 === result.ciphertexts) {
    const { limit, period } = result.guard
    // It repeats as the guard does, or a client could average it away.
    return uniforms(random, period * upload.rows).map((share) => (2 * share - 1) * GUARD_NOISE * limit)
  }
  const slots = usedSlots(encryption)
  const noise = uniforms(random, result.period ?? slots)
  const limit = scoreLimitOf(description)
  const size = Math.min(PADDING_NOISE_STEPS * scoreStep(description), PADDING_SHARE_OF_LIMIT * limit)
  const [lowest, width] = isVerdict ? [-VERDICT_NOISE, VERDICT_NOISE] : [-size, 2 * size]
  for (let slot = 0; slot < noise.length; slot++) noise[slot] = lowest + width * noise[slot]
  if (isVerdict) return noise
  for (const answer of result.slots) {
    const start = answer * upload.rows - part * slots
    if (start >= 0 && start < slots) noise.fill(0, start % noise.length, (start % noise.length) + upload.rows)
  }
  return noise
}

/** The coefficients of a random polynomial with c[0] = 0 and c[N − j] = c[j], whose slots have no real part at all. */
export function imaginaryNoise(description: PhoenixDescription, random: RandomSource): BigInt64Array {
  const { ringDegree } = description.encryption
  const { scale, period = ringDegree / 2 } = description.result
  const most = Math.min(
    IMAGINARY_NOISE_SCALES * scale,
    IMAGINARY_SHARE_OF_MODULUS * resultModulus(description),
    2 ** 62,
  )
  const shift = BigInt(Math.floor(63 - Math.log2(most)) + 1)
  const words = new BigInt64Array(random(2 * period).buffer)
  const coefficients = new BigInt64Array(ringDegree)
  // Of a result that repeats, only these coefficients are sent.
  const gap = ringDegree / (2 * period)
  for (let j = 1; j <= period; j++) {
    const coefficient = words[j - 1] >> shift
    coefficients[j * gap] = coefficient
    coefficients[ringDegree - j * gap] = coefficient
  }
  return coefficients
}

/**
 * Whether noise can hide a row of a bulk result. The noise must fit the modulus: in one prime that leaves it smaller
 * than a count of votes, and in two it is about 2³⁰ times the scale.
 */
export function canSpoilRows({ result }: PhoenixDescription): boolean {
  return result.primes > 1
}

/**
 * The coefficients of a polynomial whose slots are 0 in a bulk result's first `inputs` rows, and in the others are
 * Gaussian, and as large as the modulus allows. A coefficient that wrapped would ruin the first rows too.
 */
export function spoilingNoise(
  description: PhoenixDescription,
  inputs: number,
  random: RandomSource,
): BigInt64Array {
  const { encryption, result, upload } = description
  const slots = gaussians(random, result.period ?? usedSlots(encryption))
  for (let start = 0; start < slots.length; start += upload.rows) slots.fill(0, start, start + inputs)
  const terms = interpolate(slots)
  const most = Math.min(SPOILING_SHARE_OF_MODULUS * resultModulus(description), MOST_SPOILING)
  const gain = most / terms.reduce((largest, term) => Math.max(largest, Math.abs(term)), 0)
  const coefficients = new BigInt64Array(encryption.ringDegree)
  const gap = coefficients.length / terms.length
  for (let term = 0; term < terms.length; term++)
    coefficients[term * gap] = BigInt(Math.round(gain * terms[term]))
  return coefficients
}
