import { checkPrimeSync } from 'node:crypto'
import { type CkksParameters, MAX_MODULUS_BITS, MAX_PRIME_BITS } from '../../common/ckks/parameters.js'

export const SMALLEST_RING = Math.min(...MAX_MODULUS_BITS.keys())

/** The bottom prime only carries the result, so it may give up a few bits to fit the limit. */
const LEAST_BOTTOM_BITS = 28

/** The largest NTT primes of this many bits, falling. */
function nttPrimes(ringDegree: number, bits: number, count: number): number[] {
  const primes: number[] = []
  for (let candidate = 2 ** bits + 1 - 2 * ringDegree; primes.length < count; candidate -= 2 * ringDegree) {
    if (checkPrimeSync(BigInt(candidate))) primes.push(candidate)
  }
  return primes
}

/**
 * A chain of `count` primes and a special one, whatever its security. The special prime is the largest, for the least
 * key-switching noise. The next largest are at the bottom, where the votes are multiplied and nothing corrects a
 * drifting scale.
 */
export function primeChain(ringDegree: number, count: number): CkksParameters {
  const [specialPrime, ...primes] = nttPrimes(ringDegree, MAX_PRIME_BITS, count + 1)
  return { ringDegree, primes, specialPrime }
}

function modulusLimit(ringDegree: number): number {
  return MAX_MODULUS_BITS.get(ringDegree) ?? 0
}

/** The most primes, besides the special one, that keep 128-bit security. */
export function mostPrimes(ringDegree: number): number {
  return Math.floor((modulusLimit(ringDegree) - LEAST_BOTTOM_BITS) / MAX_PRIME_BITS)
}

/** A chain that keeps 128-bit security. `count` is at most `mostPrimes(ringDegree)`. */
export function secureChain(ringDegree: number, count: number): CkksParameters {
  const chain = primeChain(ringDegree, count)
  const bottomBits = modulusLimit(ringDegree) - count * MAX_PRIME_BITS
  return bottomBits < MAX_PRIME_BITS ? withSmallBottom(chain, bottomBits) : chain
}

export function withSmallBottom(chain: CkksParameters, bits = LEAST_BOTTOM_BITS): CkksParameters {
  return { ...chain, primes: chain.primes.with(0, nttPrimes(chain.ringDegree, bits, 1)[0]) }
}
