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
  /** So many targets by so many rows keep their sums in sixteen registers. */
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
      // Past the last target, it takes that one again.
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
  /** So many rows by so many vectors keep their sums in sixteen registers. */
  static constexpr size_t kRows = 4, kVectors = 3;

  std::span<double> dots;
  const double* weights;
  std::span<const uint32_t> starts;
  const double* vectors;
  size_t length;

  template <size_t kLanes>
  VEIL_IN_CALLER void run() const {
    // A band of vectors stays in the second cache while all rows pass it.
    const size_t count = dots.size() / starts.size();
    const size_t band = kVectors * std::max<size_t>(1, 20000 / (length + 1));
    for (size_t first = 0; first < count; first += band) {
      for (size_t row = 0; row < starts.size(); row += kRows) {
        for (size_t vector = first; vector < std::min(count, first + band); vector += kVectors)
          tile<kLanes>(row, vector, count);
      }
    }
  }

  /** Past the last row or vector, it takes that one again. */
  template <size_t kLanes>
  VEIL_IN_CALLER void tile(size_t firstRow, size_t firstVector, size_t count) const {
    const auto rowAt = [&](size_t r) { return std::min(firstRow + r, starts.size() - 1); };
    const auto vectorAt = [&](size_t v) { return std::min(firstVector + v, count - 1); };
    const double *left[kRows], *right[kVectors];
    for (size_t r = 0; r < kRows; r++) left[r] = weights + starts[rowAt(r)];
    for (size_t v = 0; v < kVectors; v++) right[v] = vectors + vectorAt(v) * length;
    typename Doubles<kLanes>::Wide sums[kRows * kVectors] = {}, weight, value;
    const size_t whole = length - length % kLanes;
    for (size_t k = 0; k < whole; k += kLanes) {
#pragma GCC unroll 12
      for (size_t i = 0; i < kRows * kVectors; i++) {
        std::memcpy(&weight, left[i / kVectors] + k, sizeof weight);
        std::memcpy(&value, right[i % kVectors] + k, sizeof value);
        sums[i] += weight * value;
      }
    }
#pragma GCC unroll 12
    for (size_t i = 0; i < kRows * kVectors; i++) {
      double total = 0;
#pragma GCC unroll 8
      for (size_t lane = 0; lane < kLanes; lane++) total += sums[i][lane];
      for (size_t k = whole; k < length; k++) total += left[i / kVectors][k] * right[i % kVectors][k];
      dots[vectorAt(i % kVectors) * starts.size() + rowAt(i / kVectors)] = total;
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

void blockDots(std::span<double> dots, std::span<const double> weights, std::span<const uint32_t> starts,
               std::span<const double> vectors) {
  require(!starts.empty() && !dots.empty() && dots.size() % starts.size() == 0,
          "The operands differ in length.");
  const size_t count = dots.size() / starts.size(), length = vectors.size() / count;
  require(length * count == vectors.size() && *std::ranges::max_element(starts) + length <= weights.size(),
          "The operands differ in length.");
  runWidest(Block{dots, weights.data(), starts, vectors.data(), length});
}

}  // namespace veil
