// Key switching with several primes to a digit (Han and Ki, CT-RSA 2020). Each digit of a polynomial is
// converted to the ciphertext's other primes and the special ones. Its products with the key are summed
// there, and the sums are divided by the special primes. With one special prime this is SEAL's key switch.
#pragma once

#include "key.h"

namespace veil {

Ciphertext relinearize(Context&, const Ciphertext&, const Key&);
/** The same bytes as `relinearize` and then `rescale`, for a fifth less work. */
Ciphertext relinearizeAndRescale(Context&, const Ciphertext&, const Key&);
/** One result for each key. They share the digits, unless those are SEAL's. */
std::vector<Ciphertext> rotate(Context&, const Ciphertext&, std::span<const Key* const>);

}  // namespace veil
