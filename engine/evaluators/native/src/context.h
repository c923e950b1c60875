#pragma once

#include <algorithm>

#include "errors.h"
#include "kernels/kernels.h"
#include "memory.h"
#include "ring.h"
#include "thread_pool.h"

namespace veil {

/** What the operations of one evaluator share. It has one caller at a time, and outlives its values. */
class Context {
 public:
  /** A loop has about one task for each prime. */
  static constexpr size_t kMaxThreads = Ring::kMaxPrimes;
  /** A row for each digit of a key switch, or for two compact plaintexts. Untouched ones take no memory. */
  static constexpr size_t kScratchRows = Ring::kMaxPrimes;

  Context(size_t degree, std::span<const uint32_t> chain, const Kernels& chosen, size_t wantedThreads)
      : kernels(chosen), ring(degree, chain, chosen.lanes), rows(degree), threads(checked(wantedThreads)) {
    while (scratch_.size() < wantedThreads) scratch_.emplace_back(kScratchRows * rowStride(degree));
  }

  size_t threadCount() const { return scratch_.size(); }

  /** A row that belongs to one thread for the length of a task. */
  uint32_t* scratch(size_t thread, size_t row = 0) const {
    return scratch_[thread].data() + row * rowStride(ring.degree());
  }

  void requirePrimeCount(size_t primes) const {
    require(primes >= 1 && primes <= ring.primeCount(), "Asked for ", primes,
            " primes, where there are 1 to ", ring.primeCount(), ".");
  }

 private:
  static size_t checked(size_t threadCount) {
    require(threadCount >= 1 && threadCount <= kMaxThreads, "Asked for ", threadCount,
            " threads, where the limit is 1 to ", kMaxThreads, ".");
    return threadCount;
  }

  std::vector<Buffer> scratch_;

 public:
  const Kernels& kernels;
  const Ring ring;
  RowPool rows;
  /** Declared last, so that its workers stop before anything that they use is freed. */
  ThreadPool threads;
};

}  // namespace veil
