// The byte layouts of `common/ckks/sizes.ts`. Bytes come from a peer, so every length and residue is checked.
#pragma once

#include "values.h"

namespace veil {

struct FreshShape {
  size_t primes, seedPrimes, period;
  bool real = false;
};

Ciphertext importFresh(Context&, std::span<const uint8_t> bytes, FreshShape);
Ciphertext importCiphertext(Context&, std::span<const uint8_t> bytes, size_t primes);
/** A key's digit, with a row for each of these primes. */
Ciphertext importDigitRows(Context&, std::span<const uint8_t> bytes, std::span<const Prime* const>);

size_t exportedBytes(const Context&, const Ciphertext&);
void exportCiphertext(Context&, const Ciphertext&, std::span<uint8_t> bytes);

}  // namespace veil
