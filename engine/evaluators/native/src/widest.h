// Runs a loop over doubles on the widest vectors that the processor has. A job has a `run<kLanes>()`.
#pragma once

#include <cstddef>

// A vector never crosses a call, so each caller's instruction set decides how it is held.
#define VEIL_IN_CALLER [[gnu::always_inline]] inline

namespace veil {

inline constexpr size_t kMostLanes = 8;

template <size_t kLanes>
struct Doubles {
  typedef double Wide __attribute__((vector_size(kLanes * sizeof(double))));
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
void runWidest(const Job& job) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) return runOnAvx512(job);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return runOnAvx2(job);
#endif
  job.template run<2>();
}

}  // namespace veil
