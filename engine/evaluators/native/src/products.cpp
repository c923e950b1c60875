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

constexpr size_t kLanes = 8;
using Wide = double __attribute__((vector_size(kLanes * sizeof(double)), aligned(sizeof(double)), may_alias));

VEIL_IN_CALLER const Wide& wideAt(const double* values) { return *reinterpret_cast<const Wide*>(values); }

/** A term, and its weights with each written twice, for a real and an imaginary part. */
struct Term {
  const double *parts, *weights;
  size_t wrap;
};

struct Sum {
  std::span<double> target;
  std::span<const Term> terms;

  VEIL_IN_CALLER void run() const {
    for (size_t at = 0; at < target.size(); at += kLanes) {
      Wide total = wideAt(&target[at]);
      for (const auto& [parts, weights, wrap] : terms)
        total += wideAt(parts + at) * wideAt(weights + (at & wrap));
      std::memcpy(&target[at], &total, sizeof total);
    }
  }
};

struct Block {
  /** So many rows by so many vectors keep their sums in registers. */
  static constexpr size_t kSide = 4;

  std::span<double> dots;
  const double* weights;
  std::span<const uint32_t> starts;
  const double* vectors;
  size_t length;

  VEIL_IN_CALLER void run() const {
    // A band of vectors stays in the second cache while all rows pass it.
    const size_t count = dots.size() / starts.size();
    const size_t band = kSide * std::max<size_t>(1, 16384 / (length + 1));
    for (size_t first = 0; first < count; first += band) {
      for (size_t row = 0; row < starts.size(); row += kSide) {
        for (size_t vector = first; vector < std::min(count, first + band); vector += kSide)
          tile(row, vector, count);
      }
    }
  }

  /** Past the last row or vector, it takes that one again. */
  VEIL_IN_CALLER void tile(size_t firstRow, size_t firstVector, size_t count) const {
    size_t rows[kSide], own[kSide];
    const double *left[kSide], *right[kSide];
    for (size_t i = 0; i < kSide; i++) {
      rows[i] = std::min(firstRow + i, starts.size() - 1);
      own[i] = std::min(firstVector + i, count - 1);
      left[i] = weights + starts[rows[i]];
      right[i] = vectors + own[i] * length;
    }
    Wide sums[kSide * kSide] = {};
    const size_t whole = length - length % kLanes;
    for (size_t k = 0; k < whole; k += kLanes) {
#pragma GCC unroll 16
      for (size_t i = 0; i < kSide * kSide; i++)
        sums[i] += wideAt(left[i / kSide] + k) * wideAt(right[i % kSide] + k);
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < kSide * kSide; i++) {
      const Wide sum = sums[i];
      double total = ((sum[0] + sum[1]) + (sum[2] + sum[3])) + ((sum[4] + sum[5]) + (sum[6] + sum[7]));
      for (size_t k = whole; k < length; k++) total += left[i / kSide][k] * right[i % kSide][k];
      dots[own[i % kSide] * starts.size() + rows[i / kSide]] = total;
    }
  }
};

#if defined(__x86_64__)
template <class Job>
[[gnu::target("avx512f")]] void runOnAvx512(const Job& job) {
  job.run();
}
#endif

template <class Job>
void run(const Job& job) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) return runOnAvx512(job);
#endif
  job.run();
}

}  // namespace

void addProducts(std::span<double> target, std::span<const std::span<double>> terms,
                 std::span<const std::span<double>> periods) {
  // The processor prefetches only so many streams.
  constexpr size_t kTermsInPass = 8;
  require(target.size() >= kLanes && std::has_single_bit(target.size()), "The slots are not a power of two.");
  require(terms.size() == periods.size(), "The operands differ in length.");
  thread_local std::vector<double> doubled[kTermsInPass];
  for (size_t first = 0; first < terms.size(); first += kTermsInPass) {
    Term pass[kTermsInPass];
    const size_t count = std::min(kTermsInPass, terms.size() - first);
    for (size_t t = 0; t < count; t++) {
      const auto parts = terms[first + t], period = periods[first + t];
      require(parts.size() == target.size(), "The operands differ in length.");
      require(std::has_single_bit(period.size()), "The period is not a power of two.");
      const size_t size = std::max(kLanes, 2 * period.size());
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
