// Expands a seed into a uniform polynomial as SEAL does, a row at a time. Each residue takes one word of the stream. A
// word that would bias it is replaced by the next one past the whole polynomial's words, so early rows do not depend on
// later ones.

import { BLOCK_WORDS, fillBlock } from './blake2xb'
import { reduce } from './rows'

/** Where the caller puts the seed's 64 bytes. */
export const SEED = u32(memory.data(64, 16))
const BLOCK = u32(memory.data(i32(8 * BLOCK_WORDS), 16))
const SPARE_BLOCK = u32(memory.data(i32(8 * BLOCK_WORDS), 16))

let nextWord: u32 = 0
let nextSpare: u32 = 0

/** Starts a polynomial that has this many residues in all its rows. */
export function startUniform(residues: u32): void {
  nextWord = 0
  nextSpare = residues
}

export function nextUniform(row: u32, length: u32, prime: u32): void {
  const firstRejected = u64.MAX_VALUE - (u64.MAX_VALUE % prime) - 1
  const count = min(length, BLOCK_WORDS)
  for (let done: u32 = 0; done < length; done += count, nextWord += count) {
    const words = wordAt(nextWord, BLOCK)
    for (let at = words; at < words + 8 * count; at += 8) {
      while (load<u64>(at) >= firstRejected) store<u64>(at, load<u64>(wordAt(nextSpare++, SPARE_BLOCK)))
    }
    reduce(row + 4 * done, words, false, count, prime)
  }
}

/** Makes the block that holds a word of the stream, and gives the word's address. */
function wordAt(index: u32, block: u32): u32 {
  fillBlock(block, SEED, index / BLOCK_WORDS)
  return block + 8 * (index % BLOCK_WORDS)
}
