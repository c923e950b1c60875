// The operations of `engine/evaluator.ts` that stay within each prime. Like all the rest, they check their
// operands and throw `std::invalid_argument`.
#pragma once

#include "values.h"

namespace veil {

Ciphertext add(Context&, const Ciphertext& left, const Ciphertext& right);
Ciphertext addPlain(Context&, const Ciphertext&, const Plaintext&);
/** An integer comes as its residue for each of the ciphertext's primes. */
Ciphertext addInteger(Context&, const Ciphertext&, std::span<const uint32_t> integer);
Ciphertext multiplyInteger(Context&, const Ciphertext&, std::span<const uint32_t> integer);
Ciphertext multiplyPlainSum(Context&, std::span<const Ciphertext* const>, std::span<const Plaintext* const>);
Ciphertext multiply(Context&, const Ciphertext& left, const Ciphertext& right);
Ciphertext dropTo(const Ciphertext&, size_t primes);

void requireSize(const Ciphertext&, size_t size);

}  // namespace veil
