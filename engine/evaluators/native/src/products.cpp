#include "products.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "errors.h"

namespace veil {
namespace {

// A vector never crosses a call, so each caller's instruction set decides how it is held.
#define VEIL_IN_CALLER [[gnu::always_inline]] inline

constexpr size_t kMostLanes = 8;

template <size_t kLanes>
struct Doubles {
  typedef double Wide __attribute__((vector_size(kLanes * sizeof(double))));
};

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

#if defined(__x86_64__)
template <class Job>
[[gnu::target("avx512f")]] void runOnAvx512(const Job& job) {
  job.template run<8>();
}

template <class Job>
[[gnu::target("avx2,fma")]] void runOnAvx2(const Job& job) {
  job.template run<4>();
}
#endif

template <class Job>
void run(const Job& job) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) return runOnAvx512(job);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return runOnAvx2(job);
#endif
  job.template run<2>();
}

}  // namespace

void addProducts(std::span<double> target, std::span<const std::span<double>> terms,
                 std::span<const std::span<double>> periods) {
  // The processor prefetches only so many streams.
  constexpr size_t kTermsInPass = 8;
  require(target.size() >= kMostLanes && std::has_single_bit(target.size()),
          "The slots are not a power of two.");
  require(terms.size() == periods.size(), "The operands differ in length.");
  thread_local std::vector<double> doubled[kTermsInPass];
  for (size_t first = 0; first < terms.size(); first += kTermsInPass) {
    Term pass[kTermsInPass];
    const size_t count = std::min(kTermsInPass, terms.size() - first);
    for (size_t t = 0; t < count; t++) {
      const auto parts = terms[first + t], period = periods[first + t];
      require(parts.size() == target.size(), "The operands differ in length.");
      require(std::has_single_bit(period.size()), "The period is not a power of two.");
      const size_t size = std::max(kMostLanes, 2 * period.size());
      doubled[t].resize(std::max(size, doubled[t].size()));
      double* const weights = doubled[t].data();
      for (size_t i = 0; i < size / 2; i++)
        weights[2 * i] = weights[2 * i + 1] = period[i & (period.size() - 1)];
      pass[t] = {parts.data(), weights, size - 1};
    }
    run(Sum{target, {pass, count}});
  }
}

void blockDots(std::span<double> dots, std::span<const double> weights, std::span<const uint32_t> starts,
               std::span<const double> vectors) {
  require(!starts.empty() && !dots.empty() && dots.size() % starts.size() == 0,
          "The operands differ in length.");
  const size_t count = dots.size() / starts.size(), length = vectors.size() / count;
  require(length * count == vectors.size() && *std::ranges::max_element(starts) + length <= weights.size(),
          "The operands differ in length.");
  run(Block{dots, weights.data(), starts, vectors.data(), length});
}

}  // namespace veil
