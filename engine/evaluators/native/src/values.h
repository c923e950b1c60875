// Everything is in NTT form, in SEAL's order, with each residue under its prime.
#pragma once

#include "context.h"

namespace veil {

/** No row changes once its ciphertext is made, so ciphertexts share the rows that they have in common. */
struct Ciphertext {
  size_t size, primes;
  /** By polynomial, then prime. */
  std::vector<Row> rows;

  static Ciphertext allocate(Context& context, size_t size, size_t primes) {
    return {size, primes, context.rows.take(size * primes)};
  }

  uint32_t* row(size_t polynomial, size_t prime) const { return rows[polynomial * primes + prime].data(); }
};

/** Slots with a short period give runs of equal residues, and each run is stored once. */
struct Plaintext {
  size_t primes, rowLength;
  unsigned runBits;
  Buffer residues;

  PlainRow row(size_t prime) const { return {residues.data() + prime * rowLength, runBits}; }
};

}  // namespace veil
