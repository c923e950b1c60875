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

inline constexpr size_t kPanelFilters = 16;

/**
 * `dots[p · filters + f]` becomes the sum over k of filter f's weight k times `vector[firsts[p] + offsets[k]]`. The
 * filters come in panels of `kPanelFilters`, each with their first weights side by side, then their second, and so on.
 */
void blockDots(std::span<float> dots, std::span<const float> panels, std::span<const float> vector,
               std::span<const uint32_t> firsts, std::span<const uint32_t> offsets);

}  // namespace veil
