#pragma once

#include "kernels/kernels.h"
#include "memory.h"

namespace veil {

/** Checked parameters, with each prime's constants and twiddles laid out for one vector width. */
class Ring {
 public:
  /** A row is at least one block of random words, and two of the widest tiles. */
  static constexpr size_t kMinDegree = kRandomBlockWords;
  /** SEAL's own limits. Results are tested against SEAL's, so nothing past them is supported. */
  static constexpr size_t kMaxDegree = size_t{1} << 15, kMaxPrimes = kMaxDigits;
  /** Four times a prime fits in 32 bits. */
  static constexpr unsigned kMaxPrimeBits = 30;

  /** `chain` is the ciphertext primes, bottom first, and then the special prime. */
  Ring(size_t degree, std::span<const uint32_t> chain, size_t lanes);

  size_t degree() const { return degree_; }
  /** The most that a ciphertext can have: all but the top of the chain. */
  size_t primeCount() const { return primes_.size() - 1; }
  const Prime& prime(size_t index) const { return primes_[index]; }
  std::span<const Prime> chain() const { return primes_; }
  /** A key's primes: `primes` from the bottom of the chain, then `specialPrimes` from its top. */
  std::vector<const Prime*> keyPrimes(size_t primes, size_t specialPrimes) const;
  size_t reversed(size_t position) const { return reversed_[position]; }

 private:
  Twiddles layOutTwiddles(uint32_t root, uint32_t q, size_t lanes);

  size_t degree_;
  std::vector<Prime> primes_;
  std::vector<uint32_t> reversed_;
  std::vector<std::vector<Factor>> nodeTwiddles_;
  Buffer tileTwiddles_;
};

}  // namespace veil
