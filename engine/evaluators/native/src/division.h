#pragma once

#include "values.h"

namespace veil {

/**
 * Divides by the ciphertext's special primes, if it has any, and then by its last prime if it `rescales`.
 * Each division rounds, and the two together take the transforms of one.
 */
Ciphertext divide(Context&, const Ciphertext&, bool rescales);

/**
 * The work of `divide`, done now and not queued, for as many polynomials from `first` on as the quotient has.
 */
void dividePolynomials(Context&, const Ciphertext& dividend, size_t first, const Ciphertext& quotient);

}  // namespace veil
