#pragma once

#include "values.h"

namespace veil {

/** Sums of ciphertexts[t] · plaintexts[t]. Each sum takes the next of `lengths` pairs, and multiplies the
 * last `imaginary` of them by i. */
std::vector<Ciphertext> multiplyPlainSums(Context&, std::vector<Ciphertext> ciphertexts,
                                          std::vector<Plaintext> plaintexts, std::vector<uint32_t> lengths,
                                          std::vector<uint32_t> imaginary);

}  // namespace veil
