// SEAL's generator: BLAKE2Xb (https://www.blake2.net/blake2x.pdf, over RFC 7693) of a counter, keyed with the seed.
// A block's 64 leaves hash one message and differ only in their number, so they are hashed side by side.
// biome-ignore-all lint/correctness/noPrecisionLoss: AssemblyScript's integers have 64 bits.

const LEAVES: u32 = 64
/** The 64-bit words that each value of the counter gives. */
export const BLOCK_WORDS: u32 = 8 * LEAVES

const IV = u32(
  memory.data<u64>([
    0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1, 0x510e527fade682d1,
    0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179,
  ]),
)

/** The order in which each round reads the message's sixteen words, a hexadecimal digit to each. */
const SCHEDULE = u32(
  memory.data<u64>([
    0x0123456789abcdef, 0xea489fd61c02b753, 0xb8c052fdae367194, 0x7931dcbe265a40f8, 0x905724afe1bc683d,
    0x2c6a0b834d75fe19, 0xc51fed4a0763928b, 0xdb7ec13950f4862a, 0x6fe9b308c2d714a5, 0xa2847615fb9e3cd0,
  ]),
)
const ROUNDS: u32 = 12

const OUTPUT_LENGTH: u64 = u64(8 * BLOCK_WORDS) << 32
/** The root's digest and key have 64 bytes, and its fanout and depth are 1. */
const ROOT_PARAMETERS = u32(memory.data<u64>([0x01014040, OUTPUT_LENGTH, 0, 0, 0, 0, 0, 0]))
/** A leaf's digest, leaf length and inner length are 64 bytes. Its number goes in the second word. */
const LEAF_PARAMETERS = u32(memory.data<u64>([0x4000000040, OUTPUT_LENGTH, 0x4000, 0, 0, 0, 0, 0]))

/** Bytes from one word of the work vector to the next. The padding keeps them out of the same cache set. */
const STRIDE: u32 = 8 * LEAVES + 64
const WORK = u32(memory.data(i32(16 * STRIDE), 64))
const MESSAGE = u32(memory.data(128, 16))
const STATE = u32(memory.data(64, 16))

export function fillBlock(block: u32, seed: u32, counter: u64): void {
  startState(ROOT_PARAMETERS)
  copyWords(MESSAGE, seed)
  compress(block, 2, 128, false)
  copyWords(STATE, block)
  for (let at: u32 = 0; at < 64; at += 8) store<u64>(MESSAGE + at, 0)
  store<u64>(MESSAGE, counter)
  compress(block, 2, 136, true)
  copyWords(MESSAGE, block)
  startState(LEAF_PARAMETERS)
  compress(block, LEAVES, 64, true)
}

function startState(parameters: u32): void {
  for (let at: u32 = 0; at < 64; at += 8)
    store<u64>(STATE + at, load<u64>(IV + at) ^ load<u64>(parameters + at))
}

function copyWords(target: u32, source: u32): void {
  for (let at: u32 = 0; at < 64; at += 8) store<u64>(target + at, load<u64>(source + at))
}

/**
 * BLAKE2b's compression, on an even number of copies of the state at once. `length` is the input's length so far. Each
 * copy has its number XORed into its second word, so copy 0 is the state itself. The results go end to end into
 * `digests`.
 */
function compress(digests: u32, copies: u32, length: u64, isLast: bool): void {
  const size: u32 = 8 * copies
  for (let word: u32 = 0; word < 8; word++) {
    const flag: u64 = word === 4 ? length : word === 6 && isLast ? u64.MAX_VALUE : 0
    const constant = i64x2.splat(load<u64>(IV + 8 * word) ^ flag)
    for (let at: u32 = 0; at < size; at += 16) {
      v128.store(WORK + word * STRIDE + at, stateWords(word, at))
      v128.store(WORK + (word + 8) * STRIDE + at, constant)
    }
  }
  for (let round: u32 = 0; round < ROUNDS; round++) {
    let order = load<u64>(SCHEDULE + 8 * (round % 10))
    // Four columns, then four diagonals.
    for (let step: u32 = 0; step < 8; step++, order <<= 8) {
      const slant = step >> 2
      mix(
        WORK + (step & 3) * STRIDE,
        WORK + (4 + ((step + slant) & 3)) * STRIDE,
        WORK + (8 + ((step + 2 * slant) & 3)) * STRIDE,
        WORK + (12 + ((step + 3 * slant) & 3)) * STRIDE,
        v128.load64_splat(MESSAGE + 8 * u32(order >> 60)),
        v128.load64_splat(MESSAGE + 8 * u32((order >> 56) & 15)),
        size,
      )
    }
  }
  for (let word: u32 = 0; word < 8; word++) {
    for (let at: u32 = 0; at < size; at += 16) {
      const work = WORK + word * STRIDE + at
      const pair = v128.xor(stateWords(word, at), v128.xor(v128.load(work), v128.load(work + 8 * STRIDE)))
      v128.store64_lane(digests + 8 * (at + word), pair, 0)
      v128.store64_lane(digests + 8 * (at + word) + 64, pair, 1)
    }
  }
}

/** One word of the two copies that start `at` bytes along. */
function stateWords(word: u32, at: u32): v128 {
  const words = v128.load64_splat(STATE + 8 * word)
  return word === 1 ? v128.xor(words, i64x2.add(i64x2.splat(at / 8), i64x2(0, 1))) : words
}

/** BLAKE2b's G, on four words of every copy. */
function mix(first: u32, second: u32, third: u32, fourth: u32, x: v128, y: v128, size: u32): void {
  for (let at: u32 = 0; at < size; at += 16) {
    let b = v128.load(second + at)
    let a = i64x2.add(i64x2.add(v128.load(first + at), x), b)
    let d = v128.xor(v128.load(fourth + at), a)
    d = v128.shuffle<u32>(d, d, 1, 0, 3, 2)
    let c = i64x2.add(v128.load(third + at), d)
    b = i8x16.swizzle(v128.xor(b, c), i8x16(3, 4, 5, 6, 7, 0, 1, 2, 11, 12, 13, 14, 15, 8, 9, 10))
    a = i64x2.add(i64x2.add(a, y), b)
    d = i8x16.swizzle(v128.xor(d, a), i8x16(2, 3, 4, 5, 6, 7, 0, 1, 10, 11, 12, 13, 14, 15, 8, 9))
    c = i64x2.add(c, d)
    b = v128.xor(b, c)
    v128.store(first + at, a)
    v128.store(second + at, v128.or(i64x2.add(b, b), i64x2.shr_u(b, 63)))
    v128.store(third + at, c)
    v128.store(fourth + at, d)
  }
}
