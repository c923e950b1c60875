// Usage: probe RING_DEGREE INSTRUCTIONS THREADS. Prints one JSON object, which `probe.ts` describes.
#include <chrono>
#include <cstdio>

#include "context.h"
#include "modular.h"

// The kernels' sources, for the primitives that the add-on keeps to itself.
#include "kernels/avx2.cpp"
#include "kernels/avx512.cpp"
#include "kernels/portable.cpp"

#if defined(__x86_64__)
VEIL_BEGIN_TARGET("avx512f")
namespace veil::avx512 {
#include "peaks.h"
}
VEIL_END_TARGET
VEIL_BEGIN_TARGET("avx2")
namespace veil::avx2 {
#include "peaks.h"
}
VEIL_END_TARGET
#endif
namespace veil::portable {
#include "peaks.h"
}

namespace veil {
namespace {

struct Path {
  const Kernels* kernels;
  size_t (*multiplyInRegisters)(const Prime&);
};

constexpr Path kPaths[] = {
#if defined(__x86_64__)
    {&kAvx512Kernels, avx512::multiplyInRegisters},
    {&kAvx2Kernels, avx2::multiplyInRegisters},
#endif
    {&kPortableKernels, portable::multiplyInRegisters},
};

/** A scheduler may keep new threads on one core until they have been busy for a while. */
constexpr std::chrono::seconds kSettlingTime{2};

/** Other load only ever adds time, so a limit is the fastest of many runs. */
template <class Work>
double fastestSeconds(std::chrono::milliseconds within, const Work& work) {
  using Clock = std::chrono::steady_clock;
  std::chrono::duration<double> fastest = std::chrono::hours(1);
  for (const auto end = Clock::now() + within; Clock::now() < end;) {
    const auto start = Clock::now();
    work();
    fastest = std::min<decltype(fastest)>(fastest, Clock::now() - start);
  }
  return fastest.count();
}

void probe(const Path& path, size_t degree, size_t threads) {
  std::vector<uint32_t> chain;
  for (uint32_t q = (1 << 30) + 1; chain.size() < 2;) {
    if (isPrime(q -= uint32_t(2 * degree))) chain.push_back(q);
  }
  Context context(degree, chain, *path.kernels, threads);
  const Prime& prime = context.ring.prime(0);

  uint32_t* const row = context.scratch(0);
  for (uint32_t i = 0; i < degree; i++) row[i] = powerMod(3, i, prime.value);
  const double transform =
      fastestSeconds(std::chrono::milliseconds(100), [&] { context.kernels.forward(prime, row, row); });

  std::atomic<size_t> products;
  const double multiplying = fastestSeconds(kSettlingTime, [&] {
    products = 0;
    context.threads.forEach(threads, [&](size_t, size_t) { products += path.multiplyInRegisters(prime); });
  });

  std::printf("{\"transformSeconds\":%g,\"multiplicationsPerSecond\":%g}\n", transform,
              double(products) / multiplying);
}

}  // namespace
}  // namespace veil

int main(int argc, char** argv) {
  const std::vector<const veil::Kernels*> supported = veil::supportedKernels();
  for (const veil::Path& path : veil::kPaths) {
    if (argc != 4 || path.kernels->name != argv[2]) continue;
    if (std::count(supported.begin(), supported.end(), path.kernels) == 0) continue;
    veil::probe(path, std::stoul(argv[1]), std::stoul(argv[3]));
    return 0;
  }
  std::fputs("Usage: probe RING_DEGREE INSTRUCTIONS THREADS, with instructions that this processor has.\n",
             stderr);
  return 2;
}
