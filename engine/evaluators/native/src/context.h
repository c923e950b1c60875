#pragma once

#include <algorithm>

#include "errors.h"
#include "kernels/kernels.h"
#include "memory.h"
#include "ring.h"
#include "thread_pool.h"

namespace veil {

/** What the operations of one evaluator share. One thread at a time may use it, and it outlives its values.
 */
class Context {
 public:
  /** A loop has about one task for each prime. */
  static constexpr size_t kMaxThreads = Ring::kMaxPrimes;
  static constexpr size_t kMinScratchRows = 8;

  Context(size_t degree, std::span<const uint32_t> chain, const Kernels& chosen, size_t wantedThreads)
      : kernels(chosen), ring(degree, chain, chosen.lanes), rows(degree), threads(checked(wantedThreads)) {
    // A key switch needs a row for each digit.
    const size_t scratchRows = std::max(ring.primeCount() + 1, kMinScratchRows);
    while (scratch_.size() < wantedThreads) scratch_.emplace_back(scratchRows * rowStride(degree));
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

  const Kernels& kernels;
  const Ring ring;
  RowPool rows;
  ThreadPool threads;

 private:
  static size_t checked(size_t threadCount) {
    require(threadCount >= 1 && threadCount <= kMaxThreads, "Asked for ", threadCount,
            " threads, where the limit is 1 to ", kMaxThreads, ".");
    return threadCount;
  }

  std::vector<Buffer> scratch_;
};

}  // namespace veil
