import { BLOCK_WORDS, randomBlock } from './blake2xb.js'
import type { Polynomial } from './polynomial.js'

const LARGEST_WORD = 2n ** 64n - 1n

/**
 * Draws the uniform polynomial of `seedRows` rows that SEAL draws from a seed, and returns its rows for `primes`. SEAL
 * takes one word for each residue in turn. A word that would bias its residue is replaced by the next spare one, and
 * the spare words come after those of all the rows.
 */
export function expandSeed(
  seed: Uint8Array,
  ringDegree: number,
  primes: readonly number[],
  seedRows = primes.length,
): Polynomial {
  const nextWord = wordsFrom(seed, 0)
  const spareWord = wordsFrom(seed, seedRows * ringDegree)
  return primes.map(BigInt).map((prime) => {
    const firstRejected = LARGEST_WORD - (LARGEST_WORD % prime) - 1n
    return new Uint32Array(ringDegree).map(() => {
      let word = nextWord()
      while (word >= firstRejected) word = spareWord()
      return Number(word % prime)
    })
  })
}

function wordsFrom(seed: Uint8Array, start: number): () => bigint {
  let index = start
  let block: BigUint64Array | undefined
  return () => {
    if (!block || index % BLOCK_WORDS === 0) block = randomBlock(seed, Math.floor(index / BLOCK_WORDS))
    return block[index++ % BLOCK_WORDS]
  }
}
