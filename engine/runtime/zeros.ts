// Fresh encryptions of zero under a caller's secret, made from what the caller has already sent. Adding one replaces a
// ciphertext's c₁, which the weights went into, with a polynomial that looks uniform.
//
// Each is u·(b, a) + (e₀, e₁) for a ternary u and a pair with b + a·s small, as in public-key encryption. It is made at
// more primes than are wanted, and dividing by those leaves only the noise of a rescale.

import { randomFillSync } from 'node:crypto'
import { packRows } from '../../common/ckks/residues.js'
import type { Protocol } from '../../common/models/description.js'
import type { Ciphertext, EncryptedEvaluator, EvaluationKey } from '../evaluator.js'
import { type Keep, withTemporaries } from '../temporaries.js'

/** SEAL's centred binomial errors are the difference of two counts of this many coin tosses. */
const TOSSES = 21

/**
 * The position of the key that gives a result's encryption of zero, or −1 if the plan has none and the input does. A
 * key with a prime to spare adds less noise, and one with few special primes takes less work.
 */
export function zeroKeyIndex({
  encryption: { keys },
  result,
}: Pick<Protocol, 'encryption' | 'result'>): number {
  const [best] = keys
    .filter(({ kind, primes }) => kind !== 'encryption' && primes >= result.primes)
    .sort(
      (a, b) =>
        Number(b.primes > result.primes) - Number(a.primes > result.primes) ||
        a.specialPrimes - b.specialPrimes,
    )
  return keys.indexOf(best)
}

export class Zeros {
  /** By number of primes, the ciphertext (0, 1). A product with it puts a plaintext in c₁. */
  private readonly units = new Map<number, Ciphertext>()

  constructor(private readonly evaluator: EncryptedEvaluator) {}

  /**
   * Makes a zero at `primes` from `sample`: a public key, or a fresh encryption whose message is small beside the
   * primes that are divided out.
   */
  fromSample(sample: Ciphertext, primes: number): Ciphertext {
    return withTemporaries(this.evaluator, (keep) =>
      this.finish(keep(this.timesTernary(sample, keep)), primes, keep),
    )
  }

  /**
   * Makes a zero at `primes` from a switching key. Switching the key of u sums u times each digit of the key, and
   * divides by the special primes. That encrypts u·s′, which is small enough to count as noise.
   */
  fromKey(key: EvaluationKey, primes: number): Ciphertext {
    const { evaluator } = this
    return withTemporaries(evaluator, (keep) => {
      const unit = this.unit(Math.min(key.spec.primes, primes + 1))
      const ternary = keep(this.timesTernary(unit, keep))
      const switched =
        key.spec.kind === 'relinearization'
          ? evaluator.relinearize(keep(evaluator.multiply(ternary, unit)), key)
          : evaluator.rotate(ternary, [key])[0]
      return this.finish(keep(switched), primes, keep)
    })
  }

  private timesTernary(ciphertext: Ciphertext, keep: Keep): Ciphertext {
    const { evaluator } = this
    const ternary = evaluator.encodeCoefficients(
      drawTernary(evaluator.parameters.ringDegree),
      ciphertext.primes,
    )
    return evaluator.multiplyPlainSum([ciphertext], [keep(ternary)])
  }

  /** Adds the errors, and divides down to `primes`. */
  private finish(product: Ciphertext, primes: number, keep: Keep): Ciphertext {
    const { evaluator } = this
    const error = () =>
      keep(evaluator.encodeCoefficients(drawError(evaluator.parameters.ringDegree), product.primes))
    const second = keep(evaluator.multiplyPlainSum([this.unit(product.primes)], [error()]))
    let zero = evaluator.addPlain(keep(evaluator.add(product, second)), error())
    while (zero.primes > primes) zero = evaluator.rescale(keep(zero))
    return zero
  }

  private unit(count: number): Ciphertext {
    if (!this.units.has(count)) {
      const { ringDegree } = this.evaluator.parameters
      const primes = this.evaluator.parameters.primes.slice(0, count)
      const residues = new Uint32Array(2 * count * ringDegree).fill(1, count * ringDegree)
      const bytes = packRows(residues, ringDegree, [...primes, ...primes])
      this.units.set(count, this.evaluator.importCiphertext(bytes, count))
    }
    return this.units.get(count) as Ciphertext
  }
}

/**
 * Fills an array with small integers. It writes 32-bit halves, since a BigInt for each would take longer than the
 * encryption.
 */
function smallCoefficients(count: number, at: (index: number) => number): BigInt64Array {
  const halves = new Int32Array(2 * count)
  for (let index = 0; index < count; index++) {
    const value = at(index)
    halves[2 * index] = value
    halves[2 * index + 1] = value >> 31
  }
  return new BigInt64Array(halves.buffer)
}

/** Draws coefficients from {−1, 0, 1}. A word's remainder is within 2⁻³² of uniform. */
export function drawTernary(count: number): BigInt64Array {
  const words = randomFillSync(new Uint32Array(count))
  return smallCoefficients(count, (index) => (words[index] % 3) - 1)
}

export function drawError(count: number): BigInt64Array {
  const words = randomFillSync(new Uint32Array(2 * count))
  return smallCoefficients(count, (index) => heads(words[2 * index]) - heads(words[2 * index + 1]))
}

/** Counts the ones among a word's top `TOSSES` bits. */
function heads(word: number): number {
  const bits = word >>> (32 - TOSSES)
  const pairs = bits - ((bits >>> 1) & 0x55555555)
  const nibbles = (pairs & 0x33333333) + ((pairs >>> 2) & 0x33333333)
  return Math.imul((nibbles + (nibbles >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24
}
