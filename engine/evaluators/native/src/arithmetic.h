// The operations of `engine/evaluator.ts` that stay within each prime. Like all the rest, they check their
// operands at once, throw `std::invalid_argument`, and queue the work.
#pragma once

#include <optional>

#include "values.h"

namespace veil {

/** A ciphertext, or the product of two. */
struct Summand {
  Ciphertext left;
  std::optional<Ciphertext> right;
};

/**
 * Σ factor · term + constant. `integers` has each term's factor and then the constant, each as its residue
 * for every prime. A term that is not divided has the factor 1, and the sum is then not divided either.
 */
Ciphertext sumTerms(Context&, std::vector<Summand> terms, std::vector<uint32_t> integers);
Ciphertext addPlain(Context&, const Ciphertext&, const Plaintext&);
Ciphertext dropTo(Context&, const Ciphertext&, size_t primes);

}  // namespace veil
