// Arithmetic on single residues, for tables and constants.
#pragma once

#include "kernels/kernels.h"

namespace veil {

constexpr uint32_t multiplyMod(uint32_t a, uint32_t b, uint32_t q) { return uint32_t(uint64_t{a} * b % q); }

constexpr uint32_t powerMod(uint32_t base, uint64_t exponent, uint32_t q) {
  uint32_t power = 1;
  for (; exponent > 0; exponent /= 2, base = multiplyMod(base, base, q)) {
    if (exponent % 2 == 1) power = multiplyMod(power, base, q);
  }
  return power;
}

constexpr uint32_t inverseMod(uint32_t value, uint32_t prime) { return powerMod(value, prime - 2, prime); }

constexpr uint32_t negateMod(uint64_t value, uint32_t q) { return uint32_t((q - value % q) % q); }

constexpr Factor factorOf(uint32_t residue, uint32_t q) {
  return {residue, uint32_t((uint64_t{residue} << 32) / q)};
}

constexpr bool isPrime(uint32_t candidate) {
  for (uint64_t divisor = 2; divisor * divisor <= candidate; divisor++) {
    if (candidate % divisor == 0) return false;
  }
  return candidate > 1;
}

/** Reverses the bits of an index into `size` items, a power of two. */
constexpr size_t reverseBits(size_t index, size_t size) {
  size_t reversed = 0;
  for (; size > 1; size /= 2, index /= 2) reversed = 2 * reversed + index % 2;
  return reversed;
}

}  // namespace veil
