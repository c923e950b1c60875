// Slots of period p are a polynomial in Y = X^(degree / 2p) with 2p coefficients c. Modulo Y^p − i it has the
// p complex coefficients c[j] + i · c[j + p], which one inverse FFT finds from its values at those p roots.
#include "encoder.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "modular.h"

namespace veil {
namespace {

constexpr int64_t kMaxCoefficient = int64_t{1} << 62;
/** Added to each coefficient to make it unsigned, and taken off again modulo each prime. */
constexpr uint64_t kBias = uint64_t{1} << 63;

}  // namespace

Encoder::Encoder(Context& context) : context_(context), work_(context.ring.degree() / 2) {
  const size_t degree = context.ring.degree();
  for (size_t node = 0; node < degree; node++) {
    const double angle = -std::numbers::pi * double(context.ring.reversed(node)) / double(degree);
    twiddles_.push_back({std::cos(angle), std::sin(angle)});
  }
}

void Encoder::interpolate(std::span<const double> values, double scale) {
  const size_t period = values.size(), order = 4 * period;
  const size_t spread = context_.ring.degree() / period;
  size_t power = 1;
  for (const double value : values) {
    const double scaled = value * scale;
    require(std::abs(scaled) < double(kMaxCoefficient),
            "A value times its scale is not a number under 2^62.");
    // A real slot is also the value at the conjugate root, and one of the two is a root of Y^p − i.
    const size_t root = power % 4 == 1 ? power : order - power;
    work_[context_.ring.reversed(root / 4 * spread)] = {scaled / double(period), 0};
    power = 3 * power & (order - 1);
  }
  // Y^p − i is node 2 of the tree.
  for (size_t half = 1; half < period; half *= 2) {
    for (size_t start = 0, node = period / half; start < period; start += 2 * half, node++) {
      const Complex twiddle = twiddles_[node];
      for (size_t j = start; j < start + half; j++) {
        const Complex x = work_[j], y = work_[j + half];
        work_[j] = {x.real + y.real, x.imaginary + y.imaginary};
        work_[j + half] = Complex{x.real - y.real, x.imaginary - y.imaginary} * twiddle;
      }
    }
  }
}

template <class Coefficient>
Plaintext Encoder::transform(size_t length, const Coefficient& coefficient, size_t primes) {
  const size_t degree = context_.ring.degree(), run = degree / length;
  const std::vector<Row> halves = context_.rows.take(2);
  uint32_t *const high = halves[0].data(), *const low = halves[1].data();
  std::fill_n(high, degree, uint32_t(kBias >> 32));
  std::fill_n(low, degree, 0);
  for (size_t j = 0; j < length; j++) {
    const uint64_t biased = uint64_t(coefficient(j)) + kBias;
    high[j * run] = uint32_t(biased >> 32);
    low[j * run] = uint32_t(biased);
  }

  Plaintext plaintext{primes, length, unsigned(std::countr_zero(run)), Buffer(primes * length)};
  context_.threads.forEach(primes, [&](size_t i, size_t thread) {
    const Prime& prime = context_.ring.prime(i);
    uint32_t *const row = context_.scratch(thread), *const out = plaintext.residues.data() + i * length;
    context_.kernels.reduceWords(prime, high, low, negateMod(kBias, prime.value), row);
    context_.kernels.forward(prime, row, run == 1 ? out : row);
    if (run == 1) return;
    for (size_t j = 0; j < length; j++) out[j] = row[j * run];
  });
  return plaintext;
}

Plaintext Encoder::encode(std::span<const double> values, double scale, size_t primes) {
  const size_t degree = context_.ring.degree(), period = values.size();
  context_.requirePrimeCount(primes);
  require(std::has_single_bit(period) && period <= degree / 2, "There are ", period,
          " values, not a power of two up to ", degree / 2, ".");
  require(scale > 0, "The scale is not positive.");
  interpolate(values, scale);

  const auto rounded = [&](size_t j) {
    return std::llrint(j < period ? work_[j].real : work_[j - period].imaginary);
  };
  return transform(2 * period, rounded, primes);
}

Plaintext Encoder::encodeCoefficients(std::span<const int64_t> coefficients, size_t primes) {
  const size_t degree = context_.ring.degree();
  context_.requirePrimeCount(primes);
  require(coefficients.size() == degree, "There are ", coefficients.size(), " coefficients, not ", degree,
          ".");
  const auto checked = [&](size_t j) {
    const int64_t coefficient = coefficients[j];
    require(coefficient > -kMaxCoefficient && coefficient < kMaxCoefficient,
            "A coefficient is not under 2^62.");
    return coefficient;
  };
  return transform(degree, checked, primes);
}

}  // namespace veil
