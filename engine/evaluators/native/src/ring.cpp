#include "ring.h"

#include <algorithm>
#include <bit>

#include "errors.h"
#include "modular.h"

namespace veil {
namespace {

size_t checkedDegree(size_t degree, std::span<const uint32_t> chain) {
  require(std::has_single_bit(degree) && degree >= Ring::kMinDegree && degree <= Ring::kMaxDegree,
          "Ring degree ", degree, " is not a power of two from ", Ring::kMinDegree, " to ", Ring::kMaxDegree,
          ".");
  require(chain.size() >= 2 && chain.size() <= Ring::kMaxPrimes, "There are ", chain.size(),
          " primes with the special one, not 2 to ", Ring::kMaxPrimes, ".");
  for (const uint32_t q : chain) {
    require(q >> Ring::kMaxPrimeBits == 0 && q % (2 * degree) == 1 && isPrime(q), q,
            " is not a prime of at most ", Ring::kMaxPrimeBits, " bits that is 1 modulo ", 2 * degree, ".");
    require(std::count(chain.begin(), chain.end(), q) == 1, "The prime ", q, " is used twice.");
  }
  return degree;
}

/** The least primitive root of unity of order 2 · degree, which is the one that SEAL takes. */
uint32_t minimalRoot(size_t degree, uint32_t q) {
  uint32_t root = 1;
  for (uint32_t base = 2; powerMod(root, degree, q) != q - 1; base++) {
    root = powerMod(base, (q - 1) / (2 * degree), q);
  }
  const uint32_t square = multiplyMod(root, root, q);
  uint32_t least = root;
  for (size_t i = 1; i < degree; i++) least = std::min(least, root = multiplyMod(root, square, q));
  return least;
}

uint32_t inverseModWord(uint32_t odd) {
  // Each step of Newton's iteration doubles the bits that are right.
  uint32_t inverse = 1;
  for (int step = 0; step < 5; step++) inverse *= 2 - odd * inverse;
  return inverse;
}

}  // namespace

Ring::Ring(size_t degree, std::span<const uint32_t> chain, size_t lanes)
    : degree_(checkedDegree(degree, chain)), reversed_(degree), tileTwiddles_(chain.size() * 4 * degree) {
  for (size_t i = 0; i < degree; i++) reversed_[i] = uint32_t(reverseBits(i, degree));
  for (const uint32_t q : chain) {
    const uint32_t root = minimalRoot(degree, q);
    primes_.push_back({
        .value = q,
        .degree = degree,
        .wordInverse = inverseModWord(q),
        .one = factorOf(1, q),
        .twoTo32 = factorOf(powerMod(2, 32, q), q),
        .forward = layOutTwiddles(root, q, lanes),
        .inverse = layOutTwiddles(inverseMod(root, q), q, lanes),
    });
  }
}

std::vector<const Prime*> Ring::keyPrimes(size_t primes, size_t specialPrimes) const {
  std::vector<const Prime*> rows;
  for (const Prime& prime : chain().first(primes)) rows.push_back(&prime);
  for (const Prime& prime : chain().last(specialPrimes)) rows.push_back(&prime);
  return rows;
}

Twiddles Ring::layOutTwiddles(uint32_t root, uint32_t q, size_t lanes) {
  std::vector<Factor> byNode(degree_);
  uint32_t power = 1;
  for (size_t i = 0; i < degree_; i++, power = multiplyMod(power, root, q)) {
    byNode[reversed(i)] = factorOf(power, q);
  }

  const size_t firstVectorNode = degree_ / lanes;
  uint32_t* const tiles = tileTwiddles_.data() + nodeTwiddles_.size() * 2 * degree_;
  uint32_t* pair = tiles;
  for (size_t tile = firstVectorNode; tile < 2 * firstVectorNode; tile += kTileVectors) {
    for (size_t width = 1; width < lanes; width *= 2) {
      for (size_t square = tile; square < tile + kTileVectors; square += lanes) {
        for (size_t index = 0; index < width; index++, pair += 2 * lanes) {
          for (size_t lane = 0; lane < lanes; lane++) {
            const Factor twiddle = byNode[(square + lane) * width + index];
            pair[lane] = twiddle.value;
            pair[lanes + lane] = twiddle.quotient;
          }
        }
      }
    }
  }
  return {nodeTwiddles_.emplace_back(byNode.data(), byNode.data() + firstVectorNode).data(), tiles};
}

}  // namespace veil
