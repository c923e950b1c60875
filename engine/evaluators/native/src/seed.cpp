// SEAL takes a 64-bit word for each residue of each row in turn. A word past the last whole multiple of its
// prime, about one in 2³⁵, is replaced by the next word after all of those. Rows are thus independent but for
// that case, which a second step repairs.
#include "seed.h"

#include <cstring>

namespace veil {
namespace {

uint64_t firstRejectedWord(const Prime& prime) { return UINT64_MAX - UINT64_MAX % prime.value - 1; }

uint64_t join(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

}  // namespace

void expandSeed(Context& context, std::span<const uint8_t, kSeedBytes> seed,
                std::span<const Prime* const> primes, size_t seedRows, const Row* rows) {
  const size_t degree = context.ring.degree();
  uint64_t key[kSeedBytes / 8];
  std::memcpy(key, seed.data(), kSeedBytes);

  bool rejects[Ring::kMaxPrimes];
  context.threads.forEach(primes.size(), [&](size_t row, size_t thread) {
    uint32_t *const high = context.scratch(thread, 0), *const low = context.scratch(thread, 1);
    for (size_t i = 0; i < degree; i += kRandomBlockWords) {
      context.kernels.randomBlock(key, (row * degree + i) / kRandomBlockWords, high + i, low + i);
    }
    context.kernels.reduceWords(*primes[row], high, low, 0, rows[row].data());
    const uint64_t limit = firstRejectedWord(*primes[row]);
    size_t accepted = 0;
    while (accepted < degree && join(high[accepted], low[accepted]) < limit) accepted++;
    rejects[row] = accepted < degree;
  });

  uint32_t high[kRandomBlockWords], low[kRandomBlockWords];
  size_t block = SIZE_MAX, nextSpare = seedRows * degree;
  const auto wordAt = [&](size_t index) {
    if (std::exchange(block, index / kRandomBlockWords) != index / kRandomBlockWords) {
      context.kernels.randomBlock(key, block, high, low);
    }
    return join(high[index % kRandomBlockWords], low[index % kRandomBlockWords]);
  };
  for (size_t row = 0; row < primes.size(); row++) {
    for (size_t i = 0; rejects[row] && i < degree; i++) {
      uint64_t word = wordAt(row * degree + i);
      while (word >= firstRejectedWord(*primes[row])) word = wordAt(nextSpare++);
      rows[row].data()[i] = uint32_t(word % primes[row]->value);
    }
  }
}

}  // namespace veil
