// The sums of products that a large model's simulation and plain run spend nearly all their time in, on the
// widest vectors that the processor has.
#pragma once

#include <cstdint>
#include <span>

namespace veil {

using Lists = std::span<const std::span<double>>;

/**
 * Each target becomes the sum of the terms' slots, as real and imaginary parts in turn, times repeating
 * weights. Its table has one period for each term in turn.
 */
void sumProducts(Lists targets, Lists terms, Lists tables);

/** `dots[v · starts.size() + r]` becomes vector v times the weights from `starts[r]` on. */
void blockDots(std::span<double> dots, std::span<const double> weights, std::span<const uint32_t> starts,
               std::span<const double> vectors);

}  // namespace veil
