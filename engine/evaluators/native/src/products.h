// The sums of products that a large model's simulation and plain run spend nearly all their time in, on the
// widest vectors that the processor has.
#pragma once

#include <cstdint>
#include <span>

namespace veil {

/** Adds each term's slots, as real and imaginary parts in turn, times its repeating weights. */
void addProducts(std::span<double> target, std::span<const std::span<double>> terms,
                 std::span<const std::span<double>> periods);

/** `dots[v · starts.size() + r]` becomes vector v times the weights from `starts[r]` on. */
void blockDots(std::span<double> dots, std::span<const double> weights, std::span<const uint32_t> starts,
               std::span<const double> vectors);

}  // namespace veil
