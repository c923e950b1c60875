#pragma once

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <random>

#include "modular.h"
#include "seed.h"
#include "values.h"

namespace veil::test {

using Random = std::mt19937_64;
using Bytes = std::vector<uint8_t>;

#define EXPECT(condition)                                                         \
  do {                                                                            \
    if (condition) break;                                                         \
    std::fprintf(stderr, "%s:%d: expected %s\n", __FILE__, __LINE__, #condition); \
    std::abort();                                                                 \
  } while (false)

/** The largest unused NTT prime of each bit length. */
inline std::vector<uint32_t> insecureChain(size_t degree, const std::vector<unsigned>& bitLengths) {
  std::vector<uint32_t> chain;
  for (const unsigned bits : bitLengths) {
    uint32_t q = (uint32_t{1} << bits) + 1;
    do q -= uint32_t(2 * degree);
    while (!isPrime(q) || std::count(chain.begin(), chain.end(), q) > 0);
    chain.push_back(q);
  }
  return chain;
}

/** The packed layout one bit at a time, as a check on the code that moves words. */
inline void writeBits(Bytes& bytes, size_t position, unsigned count, uint32_t value) {
  for (unsigned bit = 0; bit < count; bit++, position++) {
    uint8_t& byte = bytes[position / 8];
    byte = uint8_t((byte & ~(1u << position % 8)) | (value >> bit & 1) << position % 8);
  }
}

inline uint32_t readBits(const Bytes& bytes, size_t position, unsigned count) {
  uint32_t value = 0;
  for (unsigned bit = 0; bit < count; bit++, position++)
    value |= (bytes[position / 8] >> position % 8 & 1u) << bit;
  return value;
}

/** A seed, and a row of `degree` residues for each prime. */
inline Bytes seededRows(Random& random, size_t degree, std::span<const uint32_t> primes) {
  Bytes bytes(kSeedBytes);
  for (uint8_t& byte : bytes) byte = uint8_t(random());
  for (const uint32_t q : primes) {
    const size_t start = 8 * bytes.size();
    const unsigned bits = unsigned(std::bit_width(q));
    bytes.resize(bytes.size() + degree * bits / 8);
    for (size_t i = 0; i < degree; i++) writeBits(bytes, start + i * bits, bits, uint32_t(random() % q));
  }
  return bytes;
}

/** Those that this processor runs, and an emulation of the widest if it does not run that. */
std::vector<const Kernels*> testedKernels();

void comparePaths();
void checkLazyBounds();
void checkPools();
void fuzzParsers(size_t count, uint64_t seed);

}  // namespace veil::test
