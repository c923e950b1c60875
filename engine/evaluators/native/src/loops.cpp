#include "loops.h"

#include <bit>
#include <cstring>
#include <utility>

#include "errors.h"
#include "widest.h"

namespace veil {
namespace {

/** Two terms of a sum. Every 64-bit processor has vectors of this size. */
using Pair = Doubles<2>::Wide;

Pair pairAt(std::span<const double> values, size_t pair) {
  Pair value;
  std::memcpy(&value, values.data() + 2 * pair, sizeof value);
  return value;
}

/** A vector of slots, as a `Formula` reads and writes it. */
template <size_t kLanes>
struct Lanes {
  typename Doubles<kLanes>::Wide of;

  template <class At>
  VEIL_IN_CALLER explicit Lanes(const At& at) : Lanes(at, std::make_index_sequence<kLanes>()) {}

  template <class At, size_t... kLane>
  VEIL_IN_CALLER Lanes(const At& at, std::index_sequence<kLane...>) : of{at(kLane)...} {}

  VEIL_IN_CALLER Lanes(std::span<const double> parts, size_t at) { std::memcpy(&of, &parts[at], sizeof of); }

  VEIL_IN_CALLER Lanes(const Slots& slots, size_t at) : Lanes(slots.parts, at) {
    of = of * slots.factor + Lanes([&](size_t lane) { return lane % 2 ? 0 : slots.offset; }).of;
  }
};

/**
 * Sets parts `begin` to `end` of the target to what the formula gives, by whole vectors and then slot by
 * slot.
 */
template <class Formula>
struct Fill {
  double* target;
  size_t begin, end;
  Formula formula;

  template <size_t kLanes>
  VEIL_IN_CALLER void run() const {
    // A copy, which the compiler knows that no write changes.
    const Fill own = *this;
    size_t at = own.begin;
    for (; at + kLanes <= own.end; at += kLanes) own.write<kLanes>(at);
    for (; at < own.end; at += 2) own.write<2>(at);
  }

  template <size_t kLanes>
  VEIL_IN_CALLER void write(size_t at) const {
    typename Doubles<kLanes>::Wide value;
    formula.template get<kLanes>(value, at);
    std::memcpy(target + at, &value, sizeof value);
  }
};

struct Added {
  Slots left, right;

  template <size_t k>
  VEIL_IN_CALLER void get(auto& value, size_t at) const {
    value = Lanes<k>(left.parts, at).of * left.factor + Lanes<k>(right.parts, at).of * right.factor;
  }
};

struct WithProduct {
  std::span<const double> total;
  Slots source;
  std::span<const double> period;

  template <size_t k>
  VEIL_IN_CALLER void get(auto& value, size_t at) const {
    const Lanes<k> weights([&](size_t lane) { return period[(at / 2 + lane / 2) & (period.size() - 1)]; });
    value = Lanes<k>(total, at).of + Lanes<k>(source, at).of * weights.of;
  }
};

struct Multiplied {
  Slots left, right;

  template <size_t k>
  VEIL_IN_CALLER void get(auto& value, size_t at) const {
    const Lanes<k> a(left, at), b(right, at);
    const Lanes<k> real([&](size_t lane) { return a.of[lane / 2 * 2]; });
    const Lanes<k> imaginary([&](size_t lane) { return a.of[lane | 1]; });
    const Lanes<k> swapped([&](size_t lane) { return b.of[lane ^ 1]; });
    const Lanes<k> signs([](size_t lane) { return lane % 2 ? 1.0 : -1.0; });
    value = real.of * b.of + imaginary.of * swapped.of * signs.of;
  }
};

struct Moved {
  Slots source;
  /** In parts, modulo 2⁶⁴. */
  size_t distance;
  SlotNoise noise;

  template <size_t k>
  VEIL_IN_CALLER void get(auto& value, size_t at) const {
    const Lanes<k> deviations([&](size_t lane) { return noise.deviations[at / 2 + lane / 2]; });
    value = Lanes<k>(source, at + distance).of + Lanes<k>(noise.draws, at).of * (deviations.of * noise.gain);
  }
};

/** Checks that the target is a power of two long, and that each length in `read` is the same. */
void requireSlots(std::span<double> target, std::initializer_list<size_t> read) {
  require(target.size() >= 2 && std::has_single_bit(target.size()), "The slots are not a power of two.");
  for (const size_t length : read) require(length == target.size(), "The operands differ in length.");
}

}  // namespace

void addParts(std::span<double> target, Slots left, Slots right) {
  requireSlots(target, {left.parts.size(), right.parts.size()});
  runWidest(Fill<Added>{target.data(), 0, target.size(), {left, right}});
}

void addProduct(std::span<double> target, Slots source, std::span<const double> period) {
  require(std::has_single_bit(period.size()), "The period is not a power of two.");
  requireSlots(target, {source.parts.size()});
  runWidest(Fill<WithProduct>{target.data(), 0, target.size(), {target, source, period}});
}

void multiplySlots(std::span<double> target, Slots left, Slots right) {
  requireSlots(target, {left.parts.size(), right.parts.size()});
  runWidest(Fill<Multiplied>{target.data(), 0, target.size(), {left, right}});
}

void moveWithNoise(std::span<double> target, Slots source, size_t step, SlotNoise noise) {
  requireSlots(target, {source.parts.size(), noise.draws.size(), 2 * noise.deviations.size()});
  const size_t length = target.size(), distance = 2 * step & (length - 1);
  runWidest(Fill<Moved>{target.data(), 0, length - distance, {source, distance, noise}});
  runWidest(Fill<Moved>{target.data(), length - distance, length, {source, distance - length, noise}});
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
