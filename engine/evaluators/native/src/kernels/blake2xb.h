// SEAL's generator: BLAKE2Xb (https://www.blake2.net/blake2x.pdf, over RFC 7693) of a counter, keyed with the
// seed. A root hash is expanded by 64 leaf hashes that do not depend on one another, so each gets a lane.
// Seeds are public here, and nothing needs to take constant time.

constexpr uint64_t kBlakeIv[8] = {0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b,
                                  0xa54ff53a5f1d36f1, 0x510e527fade682d1, 0x9b05688c2b3e6c1f,
                                  0x1f83d9abfb41bd6b, 0x5be0cd19137e2179};

constexpr uint8_t kBlakeSchedule[10][16] = {{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
                                            {14, 10, 4, 8, 9, 15, 13, 6, 1, 12, 0, 2, 11, 7, 5, 3},
                                            {11, 8, 12, 0, 5, 2, 15, 13, 10, 14, 3, 6, 7, 1, 9, 4},
                                            {7, 9, 3, 1, 13, 12, 11, 14, 2, 6, 5, 10, 4, 0, 15, 8},
                                            {9, 0, 5, 7, 2, 4, 10, 15, 14, 1, 11, 12, 6, 8, 3, 13},
                                            {2, 12, 6, 10, 0, 11, 8, 3, 4, 13, 7, 5, 15, 14, 1, 9},
                                            {12, 5, 1, 15, 14, 13, 4, 10, 0, 7, 6, 3, 9, 2, 8, 11},
                                            {13, 11, 7, 14, 12, 1, 3, 9, 5, 0, 15, 4, 8, 6, 2, 10},
                                            {6, 15, 14, 9, 11, 3, 0, 8, 12, 2, 13, 7, 1, 4, 10, 5},
                                            {10, 2, 8, 4, 7, 6, 1, 5, 15, 11, 9, 14, 3, 12, 13, 0}};

template <class Word>
VEIL_INLINE Word rotateRight(Word word, unsigned bits) {
  return word >> bits | word << (64 - bits);
}

/** Absorbs one block, the same in every lane, which brings the message to `length` bytes. */
template <class Word>
void compress(Word (&state)[8], const uint64_t (&block)[16], uint64_t length, bool last) {
  Word v[16];
  VEIL_UNROLL for (size_t i = 0; i < 8; i++) {
    v[i] = state[i];
    v[i + 8] = Word{} + kBlakeIv[i];
  }
  v[12] ^= length;
  if (last) v[14] = ~v[14];
  for (size_t round = 0; round < 12; round++) {
    const uint8_t* order = kBlakeSchedule[round % 10];
    // Four columns, then four diagonals.
    VEIL_UNROLL for (size_t i = 0; i < 8; i++) {
      const size_t slant = i / 4;
      Word &a = v[i % 4], &b = v[4 + (i + slant) % 4], &c = v[8 + (i + 2 * slant) % 4],
           &d = v[12 + (i + 3 * slant) % 4];
      a += b + block[order[2 * i]];
      d = rotateRight(d ^ a, 32);
      c += d;
      b = rotateRight(b ^ c, 24);
      a += b + block[order[2 * i + 1]];
      d = rotateRight(d ^ a, 16);
      c += d;
      b = rotateRight(b ^ c, 63);
    }
  }
  VEIL_UNROLL for (size_t i = 0; i < 8; i++) state[i] ^= v[i] ^ v[i + 8];
}

void randomBlock(const uint64_t seed[8], uint64_t counter, uint32_t* high, uint32_t* low) {
  constexpr uint64_t kOutputLength = uint64_t{kRandomBlockWords * 8} << 32;
  // The root's digest and key have 64 bytes, and its fanout and depth are 1.
  constexpr uint64_t kRootParameters[8] = {0x01014040, kOutputLength};
  // A leaf's digest, leaf length and inner length are 64 bytes.
  constexpr uint64_t kLeafParameters[8] = {0x4000000040, kOutputLength, 0x4000};
  constexpr size_t kLeavesAtOnce = kLanes / 2;

  uint64_t root[8], block[16] = {};
  for (size_t i = 0; i < 8; i++) root[i] = kBlakeIv[i] ^ kRootParameters[i];
  std::copy_n(seed, 8, block);
  compress(root, block, 128, false);
  compress(root, {counter}, 128 + sizeof counter, true);
  std::copy_n(root, 8, block);

  for (size_t first = 0; first < kRandomBlockWords / 8; first += kLeavesAtOnce) {
    Wide leaves[8];
    for (size_t i = 0; i < 8; i++) leaves[i] = Wide{} + (kBlakeIv[i] ^ kLeafParameters[i]);
    for (size_t lane = 0; lane < kLeavesAtOnce; lane++) leaves[1][lane] ^= first + lane;
    compress(leaves, block, 64, true);
    for (size_t lane = 0; lane < kLeavesAtOnce; lane++) {
      VEIL_UNROLL for (size_t i = 0; i < 8; i++) {
        *high++ = uint32_t(leaves[i][lane] >> 32);
        *low++ = uint32_t(leaves[i][lane]);
      }
    }
  }
}
