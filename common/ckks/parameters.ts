import { VeilError } from '../errors.js'

/** One chain of primes. Ciphertexts use it from the bottom, and keys take their special primes from the top. */
export interface CkksParameters {
  readonly ringDegree: number
  /** Bottom first. A ciphertext "at n primes" uses the first n; rescaling drops the last. */
  readonly primes: readonly number[]
  /** The top of the chain, which no ciphertext reaches. */
  readonly specialPrime: number
}

/** Four times a prime fits in 32 bits, so residues are stored in 32 bits and reduced lazily. */
export const MAX_PRIME_BITS = 30

/** The largest total modulus for 128-bit security with a ternary secret (HomomorphicEncryption.org guidelines). */
export const MAX_MODULUS_BITS: ReadonlyMap<number, number> = new Map([
  [2 ** 13, 214],
  [2 ** 14, 430],
  [2 ** 15, 868],
])

export function slotCount({ ringDegree }: CkksParameters): number {
  return ringDegree / 2
}

export function bitLength(prime: number): number {
  return prime.toString(2).length
}

export function chainOf({ primes, specialPrime }: CkksParameters): number[] {
  return [...primes, specialPrime]
}

/** The modulus of a ciphertext at this many primes, to a double's precision. */
export function modulusAt({ primes }: Pick<CkksParameters, 'primes'>, count: number): number {
  return primes.slice(0, count).reduce((product, prime) => product * prime)
}

/** The bits of the whole chain, special primes included. Security depends on this total. */
export function modulusBits(parameters: CkksParameters): number {
  return chainOf(parameters).reduce((bits, prime) => bits + bitLength(prime), 0)
}

export function isPrime(candidate: number): boolean {
  for (let divisor = 2; divisor * divisor <= candidate; divisor++) {
    if (candidate % divisor === 0) return false
  }
  return candidate > 1
}

/** Refuses parameters that are under 128 bits or are not a chain of distinct NTT primes. */
export function assertSecure(parameters: CkksParameters): void {
  const { ringDegree } = parameters
  const refuse = (reason: string): never => {
    throw new VeilError('INSECURE_PARAMETERS', `The encryption parameters are refused: ${reason}.`)
  }
  const limit =
    MAX_MODULUS_BITS.get(ringDegree) ??
    refuse(`ring degree ${ringDegree} is not one of ${[...MAX_MODULUS_BITS.keys()].join(', ')}`)
  const bits = modulusBits(parameters)
  if (bits > limit) {
    refuse(
      `a ${bits}-bit modulus is under 128-bit security at ring degree ${ringDegree}, whose limit is ${limit}`,
    )
  }
  const chain = chainOf(parameters)
  for (const prime of chain) {
    if (bitLength(prime) > MAX_PRIME_BITS || prime % (2 * ringDegree) !== 1 || !isPrime(prime)) {
      refuse(`${prime} is not a prime of at most ${MAX_PRIME_BITS} bits that is 1 modulo ${2 * ringDegree}`)
    }
  }
  if (new Set(chain).size !== chain.length) refuse('a prime is used twice')
}
