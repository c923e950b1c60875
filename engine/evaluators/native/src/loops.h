// What a simulation spends its time in, as `simulated/slots.ts` and `math/dot.ts` define it. JavaScript
// checks every index, and takes several times as long.
#pragma once

#include <span>

namespace veil {

/** Real and imaginary parts in turn, which stand for `factor · parts + offset`. */
struct Slots {
  std::span<const double> parts;
  double factor, offset;
};

struct SlotNoise {
  std::span<const double> draws, deviations;
  double gain;
};

void addParts(std::span<double> target, Slots left, Slots right);
void addProduct(std::span<double> target, Slots source, std::span<const double> period);
void multiplySlots(std::span<double> target, Slots left, Slots right);
void moveWithNoise(std::span<double> target, Slots source, size_t step, SlotNoise noise);
void fourDots(std::span<double> totals, std::span<const double> rows, std::span<const double> vector);

}  // namespace veil
