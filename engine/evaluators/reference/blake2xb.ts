// SEAL's generator: BLAKE2Xb (https://www.blake2.net/blake2x.pdf, over RFC 7693) of a counter, keyed with the seed.
// `node:crypto` has no way to set BLAKE2's parameters. Seeds are public here, so nothing needs to take constant time.

/** The 64-bit words that each value of the counter gives. */
export const BLOCK_WORDS = 512

const IV = BigUint64Array.of(
  0x6a09e667f3bcc908n,
  0xbb67ae8584caa73bn,
  0x3c6ef372fe94f82bn,
  0xa54ff53a5f1d36f1n,
  0x510e527fade682d1n,
  0x9b05688c2b3e6c1fn,
  0x1f83d9abfb41bd6bn,
  0x5be0cd19137e2179n,
)

/** The order in which each round reads the block's sixteen words. */
const SCHEDULE = [
  '0123456789abcdef',
  'ea489fd61c02b753',
  'b8c052fdae367194',
  '7931dcbe265a40f8',
  '905724afe1bc683d',
  '2c6a0b834d75fe19',
  'c51fed4a0763928b',
  'db7ec13950f4862a',
  '6fe9b308c2d714a5',
  'a2847615fb9e3cd0',
].map((round) => Uint8Array.from(round, (digit) => Number.parseInt(digit, 16)))
const ROUNDS = 12

const OUTPUT_LENGTH = BigInt(BLOCK_WORDS * 8) << 32n
/** The root's digest and key have 64 bytes, and its fanout and depth are 1. */
const ROOT = stateFor([0x01014040n, OUTPUT_LENGTH])
/** A leaf's digest, leaf length and inner length are 64 bytes. It also knows its own number. */
const LEAVES = Array.from({ length: BLOCK_WORDS / 8 }, (_, leaf) =>
  stateFor([0x4000000040n, OUTPUT_LENGTH | BigInt(leaf), 0x4000n]),
)

export function randomBlock(seed: Uint8Array, counter: number): BigUint64Array {
  const root = ROOT.slice()
  const block = new BigUint64Array(16)
  new Uint8Array(block.buffer).set(seed)
  compress(root, block, 128n, false)
  block.fill(0n)[0] = BigInt(counter)
  compress(root, block, 136n, true)
  block.set(root)

  const words = new BigUint64Array(BLOCK_WORDS)
  for (const [index, leaf] of LEAVES.entries()) {
    root.set(leaf)
    compress(root, block, 64n, true)
    words.set(root, 8 * index)
  }
  return words
}

function stateFor(parameters: bigint[]): BigUint64Array {
  return IV.map((word, index) => word ^ (parameters[index] ?? 0n))
}

const work = new BigUint64Array(16)

/** Absorbs one block, which brings the message to `length` bytes. */
function compress(state: BigUint64Array, block: BigUint64Array, length: bigint, last: boolean): void {
  work.set(state)
  work.set(IV, 8)
  work[12] ^= length
  if (last) work[14] = ~work[14]
  for (let round = 0; round < ROUNDS; round++) {
    const order = SCHEDULE[round % SCHEDULE.length]
    // Four columns, then four diagonals.
    for (let step = 0; step < 8; step++) {
      const slant = step >> 2
      const a = step & 3
      const b = 4 + ((step + slant) & 3)
      const c = 8 + ((step + 2 * slant) & 3)
      const d = 12 + ((step + 3 * slant) & 3)
      // Each result goes straight into the array, which lets V8 use machine words and not allocate.
      work[a] += work[b] + block[order[2 * step]]
      work[d] ^= work[a]
      work[d] = (work[d] >> 32n) | (work[d] << 32n)
      work[c] += work[d]
      work[b] ^= work[c]
      work[b] = (work[b] >> 24n) | (work[b] << 40n)
      work[a] += work[b] + block[order[2 * step + 1]]
      work[d] ^= work[a]
      work[d] = (work[d] >> 16n) | (work[d] << 48n)
      work[c] += work[d]
      work[b] ^= work[c]
      work[b] = (work[b] >> 63n) | (work[b] << 1n)
    }
  }
  for (let index = 0; index < 8; index++) state[index] ^= work[index] ^ work[index + 8]
}
