#pragma once

#include "values.h"

namespace veil {

/** Sums of ciphertexts[t] · plaintexts[t]. Each sum takes the next of `lengths` pairs. */
std::vector<Ciphertext> multiplyPlainSums(Context&, std::vector<Ciphertext> ciphertexts,
                                          std::vector<Plaintext> plaintexts, std::vector<uint32_t> lengths);

}  // namespace veil
