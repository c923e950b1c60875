#include "products.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "errors.h"
#include "widest.h"

namespace veil {
namespace {

/** A term, and its weights with each written twice, for a real and an imaginary part. */
struct Term {
  const double *parts, *weights;
  size_t wrap;
};

struct Sum {
  std::span<double> target;
  std::span<const Term> terms;

  template <size_t kLanes>
  VEIL_IN_CALLER void run() const {
    // Several sums at once, so that no addition waits for the one before.
    constexpr size_t kSums = kMostLanes / kLanes;
    for (size_t at = 0; at < target.size(); at += kMostLanes) {
      typename Doubles<kLanes>::Wide totals[kSums], part, weight;
#pragma GCC unroll 4
      for (size_t i = 0; i < kSums; i++) std::memcpy(&totals[i], &target[at + i * kLanes], sizeof part);
      for (const auto& [parts, weights, wrap] : terms) {
#pragma GCC unroll 4
        for (size_t i = 0; i < kSums; i++) {
          std::memcpy(&part, parts + at + i * kLanes, sizeof part);
          std::memcpy(&weight, weights + (at & wrap) + i * kLanes, sizeof weight);
          totals[i] += part * weight;
        }
      }
#pragma GCC unroll 4
      for (size_t i = 0; i < kSums; i++) std::memcpy(&target[at + i * kLanes], &totals[i], sizeof part);
    }
  }
};

/** Writes each of a period's weights twice, for `count` slots from `first` on. */
VEIL_IN_CALLER void doubleWeights(double* doubled, std::span<const double> period, size_t first,
                                  size_t count) {
  for (size_t i = 0; i < count; i++)
    doubled[2 * i] = doubled[2 * i + 1] = period[(first + i) & (period.size() - 1)];
}

/** The weights of one of a table's terms. */
std::span<const double> periodIn(std::span<const double> table, size_t term, size_t terms) {
  return table.subspan(term * (table.size() / terms), table.size() / terms);
}

/** Room that starts at a cache line. */
double* aligned(std::vector<double>& room, size_t count) {
  room.resize(std::max(room.size(), count + kMostLanes));
  return room.data() + -reinterpret_cast<uintptr_t>(room.data()) % 64 / sizeof(double);
}

/**
 * Several sums of the same terms. With the slots cut into rows of one period, each column is a product of two
 * matrices, and so each value that is fetched can serve several targets, and each weight several rows.
 */
struct Sums {
  /** A tile of this many targets by this many rows keeps its sums in sixteen registers. */
  static constexpr size_t kTargets = 3, kRows = 4;
  /** The terms' values in a band of columns stay in the second cache while all targets pass them. */
  static constexpr size_t kValuesInRow = 2048;

  Lists targets, terms, tables;
  size_t rowLength;

  template <size_t kLanes>
  VEIL_IN_CALLER void run() const {
    const size_t count = terms.size(), groups = (targets.size() + kTargets - 1) / kTargets;
    const size_t band = std::min(std::max(std::bit_floor(kValuesInRow / count), 4 * kMostLanes), rowLength);
    // A spare cache line after each vector's operands keeps them from sharing one set of the cache.
    const size_t weightStep = kTargets * count * kLanes + kMostLanes,
                 valueStep = kRows * count * kLanes + kMostLanes;
    const size_t vectors = band / kLanes;
    thread_local std::vector<double> room;
    double* const weights =
        aligned(room, vectors * (groups * weightStep + valueStep) + kTargets * kRows * band);
    double* const values = weights + vectors * groups * weightStep;
    double* const sums = values + vectors * valueStep;
    for (size_t column = 0; column < rowLength; column += band) {
      // The last group is filled up by repeating the last target.
      for (size_t target = 0; target < groups * kTargets; target++) {
        const auto table = tables[std::min(target, targets.size() - 1)];
        double* const first = weights + target / kTargets * vectors * weightStep + target % kTargets * kLanes;
        for (size_t term = 0; term < count; term++) {
          doubleWeights(sums, periodIn(table, term, count), column / 2, band / 2);
          spread<kLanes>(first + term * kTargets * kLanes, weightStep, {sums, band});
        }
      }
      for (size_t start = column; start < targets[0].size(); start += kRows * rowLength) {
        const auto runAt = [&](std::span<double> parts, size_t i) {
          return parts.subspan(start + i % kRows * rowLength, band);
        };
        for (size_t i = 0; i < count * kRows; i++) {
          spread<kLanes>(values + i * kLanes, valueStep, runAt(terms[i / kRows], i));
        }
        for (size_t first = 0; first < targets.size(); first += kTargets) {
          const double* const own = weights + first / kTargets * vectors * weightStep;
          const size_t runs = std::min(kTargets, targets.size() - first) * kRows;
          for (size_t v = 0; v < vectors; v++) {
            tile<kLanes>(sums + v * kLanes, band, own + v * weightStep, values + v * valueStep);
          }
          for (size_t i = 0; i < runs; i++)
            spread<kLanes>(runAt(targets[first + i / kRows], i).data(), kLanes, {sums + i * band, band});
        }
      }
    }
  }

  /** Copies a run's vectors to places `step` apart. */
  template <size_t kLanes>
  VEIL_IN_CALLER static void spread(double* into, size_t step, std::span<const double> from) {
    for (size_t at = 0; at < from.size(); at += kLanes, into += step) {
      typename Doubles<kLanes>::Wide value;
      std::memcpy(&value, &from[at], sizeof value);
      std::memcpy(into, &value, sizeof value);
    }
  }

  template <size_t kLanes>
  VEIL_IN_CALLER void tile(double* into, size_t stride, const double* weights, const double* values) const {
    typename Doubles<kLanes>::Wide sums[kTargets * kRows] = {}, weight, value;
    for (size_t term = 0; term < terms.size(); term++) {
#pragma GCC unroll 12
      for (size_t i = 0; i < kTargets * kRows; i++) {
        std::memcpy(&weight, weights + (term * kTargets + i % kTargets) * kLanes, sizeof weight);
        std::memcpy(&value, values + (term * kRows + i / kTargets) * kLanes, sizeof value);
        sums[i] += weight * value;
      }
    }
#pragma GCC unroll 12
    for (size_t i = 0; i < kTargets * kRows; i++) {
      value = sums[i];
      std::memcpy(into + (i % kTargets * kRows + i / kTargets) * stride, &value, sizeof value);
    }
  }
};

struct Block {
  /** A tile of this many pixels by one panel of filters keeps its sums in sixteen registers. */
  static constexpr size_t kPixels = 6;

  std::span<float> dots;
  std::span<const float> panels;
  const float* vector;
  std::span<const uint32_t> firsts, offsets;

  template <size_t kLanes>
  VEIL_IN_CALLER void run() const {
    for (size_t filter = 0; filter < dots.size() / firsts.size(); filter += kPanelFilters) {
      for (size_t pixel = 0; pixel < firsts.size(); pixel += kPixels) tile<2 * kLanes>(filter, pixel);
    }
  }

  /** A tile at the edge is filled up by repeating the last pixel. */
  template <size_t kFloats>
  VEIL_IN_CALLER void tile(size_t filter, size_t firstPixel) const {
    typedef float Wide __attribute__((vector_size(kFloats * sizeof(float))));
    constexpr size_t kVectors = kPanelFilters / kFloats;
    const auto pixelAt = [&](size_t p) { return std::min(firstPixel + p, firsts.size() - 1); };
    const float *inputs[kPixels], *weights = panels.data() + filter * offsets.size();
    for (size_t p = 0; p < kPixels; p++) inputs[p] = vector + firsts[pixelAt(p)];
    Wide sums[kPixels * kVectors] = {}, weight;
    for (const uint32_t offset : offsets) {
#pragma GCC unroll 24
      for (size_t i = 0; i < kPixels * kVectors; i++) {
        std::memcpy(&weight, weights + i % kVectors * kFloats, sizeof weight);
        sums[i] += weight * inputs[i / kVectors][offset];
      }
      weights += kPanelFilters;
    }
    const size_t filters = dots.size() / firsts.size();
#pragma GCC unroll 24
    for (size_t i = 0; i < kPixels * kVectors; i++) {
      const Wide sum = sums[i];
      std::memcpy(&dots[pixelAt(i / kVectors) * filters + filter + i % kVectors * kFloats], &sum, sizeof sum);
    }
  }
};

void sumAlone(std::span<double> target, Lists terms, std::span<const double> table) {
  // The processor prefetches only so many streams.
  constexpr size_t kTermsInPass = 8;
  const size_t size = std::max(kMostLanes, 2 * table.size() / terms.size());
  thread_local std::vector<double> room;
  double* const doubled = aligned(room, kTermsInPass * size);
  std::ranges::fill(target, 0);
  for (size_t first = 0; first < terms.size(); first += kTermsInPass) {
    Term pass[kTermsInPass];
    const size_t count = std::min(kTermsInPass, terms.size() - first);
    for (size_t t = 0; t < count; t++) {
      doubleWeights(doubled + t * size, periodIn(table, first + t, terms.size()), 0, size / 2);
      pass[t] = {terms[first + t].data(), doubled + t * size, size - 1};
    }
    runWidest(Sum{target, {pass, count}});
  }
}

}  // namespace

void sumProducts(Lists targets, Lists terms, Lists tables) {
  require(!targets.empty() && !terms.empty() && tables.size() == targets.size(),
          "The operands differ in length.");
  const size_t length = targets[0].size();
  require(length >= kMostLanes && std::has_single_bit(length), "The slots are not a power of two.");
  for (const Lists lists : {targets, terms})
    for (const auto list : lists) require(list.size() == length, "The operands differ in length.");
  size_t rowLength = kMostLanes;
  for (const auto table : tables) {
    require(table.size() % terms.size() == 0 && std::has_single_bit(table.size() / terms.size()),
            "The period is not a power of two.");
    rowLength = std::max(rowLength, 2 * table.size() / terms.size());
  }
  if (targets.size() > 1 && Sums::kRows * rowLength <= length)
    runWidest(Sums{targets, terms, tables, rowLength});
  else
    for (size_t i = 0; i < targets.size(); i++) sumAlone(targets[i], terms, tables[i]);
}

void blockDots(std::span<float> dots, std::span<const float> panels, std::span<const float> vector,
               std::span<const uint32_t> firsts, std::span<const uint32_t> offsets) {
  require(!firsts.empty() && !offsets.empty() && dots.size() % (kPanelFilters * firsts.size()) == 0 &&
              panels.size() == dots.size() / firsts.size() * offsets.size() &&
              size_t(std::ranges::max(firsts)) + std::ranges::max(offsets) < vector.size(),
          "The operands differ in length.");
  runWidest(Block{dots, panels, vector.data(), firsts, offsets});
}

}  // namespace veil
