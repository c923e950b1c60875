#pragma once

#include "context.h"

namespace veil {

constexpr size_t kSeedBytes = 64;

/**
 * Fills a row for each prime with the start of the uniform polynomial of `seedRows` rows that SEAL's
 * `sample_poly_uniform` draws from a seed.
 */
void expandSeed(Context&, std::span<const uint8_t, kSeedBytes> seed, std::span<const Prime* const> primes,
                size_t seedRows, const Row* rows);

}  // namespace veil
