#include "loops.h"

#include <bit>
#include <cstring>

#include "errors.h"

namespace veil {
namespace {

/** One slot, or two terms of a sum. Every 64-bit processor has vectors of this size. */
using Pair = double __attribute__((vector_size(2 * sizeof(double))));

Pair pairAt(std::span<const double> parts, size_t slot) {
  Pair value;
  std::memcpy(&value, parts.data() + 2 * slot, sizeof value);
  return value;
}

Pair valueAt(const Slots& slots, size_t slot) {
  return pairAt(slots.parts, slot) * slots.factor + Pair{slots.offset, 0};
}

/** `read` has the lengths of the arrays that `at` reads by slot. */
template <class At>
void fillSlots(std::span<double> target, std::initializer_list<size_t> read, const At& at) {
  require(target.size() >= 2 && std::has_single_bit(target.size()), "The slots are not a power of two.");
  for (const size_t length : read) require(length == target.size(), "The operands differ in length.");
  for (size_t slot = 0; slot < target.size() / 2; slot++) {
    const Pair value = at(slot);
    std::memcpy(target.data() + 2 * slot, &value, sizeof value);
  }
}

}  // namespace

void addParts(std::span<double> target, Slots left, Slots right) {
  fillSlots(target, {left.parts.size(), right.parts.size()}, [=](size_t slot) {
    return pairAt(left.parts, slot) * left.factor + pairAt(right.parts, slot) * right.factor;
  });
}

void addProduct(std::span<double> target, Slots source, std::span<const double> period) {
  require(std::has_single_bit(period.size()), "The period is not a power of two.");
  fillSlots(target, {source.parts.size()}, [=](size_t slot) {
    return pairAt(target, slot) + valueAt(source, slot) * period[slot & (period.size() - 1)];
  });
}

void multiplySlots(std::span<double> target, Slots left, Slots right) {
  fillSlots(target, {left.parts.size(), right.parts.size()}, [=](size_t slot) {
    const Pair a = valueAt(left, slot), b = valueAt(right, slot);
    return a[0] * b + a[1] * Pair{-b[1], b[0]};
  });
}

void moveWithNoise(std::span<double> target, Slots source, size_t step, SlotNoise noise) {
  const size_t wrap = target.size() / 2 - 1;
  fillSlots(target, {source.parts.size(), noise.draws.size(), 2 * noise.deviations.size()}, [=](size_t slot) {
    const double deviation = noise.deviations[slot] * noise.gain;
    return valueAt(source, (slot + step) & wrap) + pairAt(noise.draws, slot) * deviation;
  });
}

void fourDots(std::span<double> totals, std::span<const double> rows, std::span<const double> vector) {
  const size_t length = vector.size();
  require(totals.size() == 4 && rows.size() == 4 * length, "The operands differ in length.");
  Pair sums[4] = {};
  for (size_t pair = 0; pair < length / 2; pair++) {
#pragma GCC unroll 4
    for (size_t row = 0; row < 4; row++)
      sums[row] += pairAt(rows.subspan(row * length), pair) * pairAt(vector, pair);
  }
  for (size_t row = 0; row < 4; row++) {
    totals[row] =
        sums[row][0] + sums[row][1] + (length % 2 ? rows[(row + 1) * length - 1] * vector.back() : 0);
  }
}

}  // namespace veil
