#pragma once

#include <optional>

#include "automorphism.h"
#include "values.h"

namespace veil {

/** A switching key, as `common/ckks/keys.ts` describes it. It serves once it has every digit. */
class Key {
 public:
  /** Without an element, it relinearises. */
  Key(const Context&, size_t primeCount, size_t specialCount, std::optional<GaloisElement> = {});

  /** Takes the next digit's bytes. A refused digit leaves the key as it was. */
  void importDigit(Context&, std::span<const uint8_t> bytes);
  void requireServes(const Ciphertext&) const;

  size_t digitsAt(size_t primeCount) const { return (primeCount + specialPrimes - 1) / specialPrimes; }
  /** What `arrangeKey` has filled for a row: its own primes' come first, and then the special ones'. */
  uint32_t* row(size_t index) const { return residues_.data() + index * rowLength_; }

  /**
   * Centred digits commute with rotation, so a ciphertext can be switched first and rotated afterwards, by a
   * key that is stored rotated backwards. With one special prime the digits are SEAL's, which are not
   * centred.
   */
  bool centresDigits() const { return specialPrimes > 1; }

  const size_t primes, specialPrimes;
  const std::optional<GaloisElement> element;
  /** The element's automorphism, or the identity for a key that relinearises. */
  const Automorphism automorphism;

 private:
  size_t digitsRead_ = 0, rowLength_;
  Buffer residues_;
};

}  // namespace veil
