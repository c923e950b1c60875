// Slots of period p are a polynomial in Y = X^(degree / 2p) with 2p coefficients c. Modulo Y^p − i it has the
// p complex coefficients c[j] + i · c[j + p], which one inverse FFT finds from its values at those p roots.
#include "encoder.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "modular.h"

namespace veil {
namespace {

constexpr int64_t kMaxCoefficient = int64_t{1} << 62;
/** Added to each coefficient to make it unsigned, and taken off again modulo each prime. */
constexpr uint64_t kBias = uint64_t{1} << 63;
/**
 * A plaintext that repeats more often than this has small rows, and a transform at each use would save
 * little.
 */
constexpr size_t kMaxCompactRun = 4;
/** Plaintexts encoded together: enough to keep the threads busy, and for short ones to share a transform. */
constexpr size_t kBatchSize = 32;

constexpr bool isWide(int64_t coefficient) { return coefficient < -(1 << 23) || coefficient >= 1 << 23; }

}  // namespace

Encoder::Encoder(Context& context)
    : context_(context),
      work_(context.threadCount(), std::vector<Complex>(context.ring.degree() / 2)),
      batch_(kBatchSize) {
  const size_t degree = context.ring.degree(), order = 2 * degree;
  for (size_t node = 0; node < degree; node++) {
    const double angle = -std::numbers::pi * double(context.ring.reversed(node)) / double(degree);
    twiddles_.push_back({std::cos(angle), std::sin(angle)});
  }
  for (size_t power = 1; places_.size() < degree / 2; power = 3 * power % order) {
    // A real slot is also the value at the conjugate root, and one of the two is a root of Y^p − i.
    const size_t root = power % 4 == 1 ? power : order - power;
    places_.push_back(uint32_t(context.ring.reversed(root / 4 * 2)));
  }
}

/**
 * Y^p − i is node 2 of the tree. Each pass does two layers while it can, which halves the loads and stores.
 */
void Encoder::inverseFft(std::span<Complex> work) const {
  const size_t period = work.size();
  size_t half = 1;
  for (; 4 * half <= period; half *= 4) {
    for (size_t start = 0, node = period / half / 2; start < period; start += 4 * half, node++) {
      const Complex left = twiddles_[2 * node], right = twiddles_[2 * node + 1], parent = twiddles_[node];
      for (Complex *x = &work[start], *const end = x + half; x < end; x++) {
        const Complex a = x[0] + x[half], b = (x[0] - x[half]) * left;
        const Complex c = x[2 * half] + x[3 * half], d = (x[2 * half] - x[3 * half]) * right;
        x[0] = a + c;
        x[half] = b + d;
        x[2 * half] = (a - c) * parent;
        x[3 * half] = (b - d) * parent;
      }
    }
  }
  if (half == period) return;
  const Complex twiddle = twiddles_[2];
  for (size_t j = 0; j < half; j++) {
    const Complex x = work[j], y = work[j + half];
    work[j] = x + y;
    work[j + half] = (x - y) * twiddle;
  }
}

void Encoder::interpolate(Interpolation& job, double scale, std::span<Complex> work) const {
  const size_t period = job.values.size();
  const int runBits = std::countr_zero(places_.size() / period);
  const double overPeriod = 1 / double(period);
  bool isInRange = true;
  for (size_t slot = 0; slot < period; slot++) {
    const double scaled = job.values[slot] * scale;
    isInRange &= std::abs(scaled) < double(kMaxCoefficient);
    work[places_[slot] >> runBits] = {scaled * overPeriod, 0};
  }
  job.isInRange = isInRange;
  if (!isInRange) return;
  inverseFft(work.first(period));
  uint64_t largest = 0;
  size_t wideCount = 0;
  for (size_t j = 0; j < period; j++) {
    const int64_t coefficient = int64_t(work[j].real + std::copysign(0.5, work[j].real));
    job.coefficients[j] = coefficient;
    largest = std::max(largest, uint64_t(std::abs(coefficient)));
    wideCount += isWide(coefficient);
  }
  job.largest = largest;
  job.wideCount = wideCount;
}

bool Encoder::fitsCompactForm(const Interpolation& job, size_t primes) const {
  const auto holds = [&](const Prime& prime) { return job.largest < prime.value; };
  const size_t period = job.values.size();
  return primes > 1 && period * kMaxCompactRun >= places_.size() &&
         period / 4 * 3 + 2 * job.wideCount < primes * period &&
         std::ranges::all_of(context_.ring.chain().first(primes), holds);
}

Plaintext Encoder::pack(const Interpolation& job, size_t primes) {
  const size_t period = job.values.size(), quarter = period / 4;
  const int64_t* const coefficients = job.coefficients.data();
  Plaintext plaintext(Plaintext::Form::kCompact, primes, period, 3 * quarter + 2 * job.wideCount);
  uint32_t* word = plaintext.memory->data();
  for (size_t k = 0; k < 3; k++) {
    for (size_t j = 0; j < quarter; j++) {
      *word++ = uint32_t(coefficients[k * quarter + j]) << 8 |
                (uint32_t(coefficients[3 * quarter + j]) >> 8 * k & 0xff);
    }
  }
  for (size_t j = 0, left = job.wideCount; left > 0; j++) {
    if (!isWide(coefficients[j])) continue;
    *word++ = uint32_t(j);
    *word++ = uint32_t(coefficients[j]);
    left--;
  }
  return plaintext;
}

size_t Encoder::columnsFor(size_t period) const {
  const size_t run = places_.size() / period;
  return run >= context_.kernels.lanes ? run : 1;
}

template <class Coefficient>
void Encoder::transform(std::span<const Plaintext> plaintexts, const Coefficient& coefficient) {
  const size_t degree = context_.ring.degree(), period = plaintexts[0].period, run = degree / (2 * period);
  const std::vector<Row> halves = context_.rows.take(2);
  uint32_t *const high = halves[0].data(), *const low = halves[1].data();
  if (plaintexts.size() < run) {
    std::fill_n(high, degree, uint32_t(kBias >> 32));
    std::fill_n(low, degree, 0);
  }
  for (size_t j = 0; j < 2 * period; j++) {
    for (size_t k = 0; k < plaintexts.size(); k++) {
      const uint64_t biased = uint64_t(coefficient(k, j)) + kBias;
      high[j * run + k] = uint32_t(biased >> 32);
      low[j * run + k] = uint32_t(biased);
    }
  }

  const size_t primes = plaintexts[0].primes, length = plaintexts[0].wordCount / primes;
  context_.threads.forEach(primes, [&](size_t i, size_t thread) {
    const Prime& prime = context_.ring.prime(i);
    uint32_t* const row = context_.scratch(thread);
    context_.kernels.reduceWords(prime, high, low, negateMod(kBias, prime.value), row);
    if (length == degree) return context_.kernels.forward(prime, row, plaintexts[0].storedRow(i));
    if (columnsFor(period) > 1) {
      context_.kernels.forwardColumns(prime, run, row);
    } else {
      context_.kernels.forward(prime, row, row);
    }
    for (size_t k = 0; k < plaintexts.size(); k++) {
      uint32_t* const out = plaintexts[k].storedRow(i);
      for (size_t j = 0; j < length; j++) out[j] = row[j * run + k];
    }
  });
}

std::vector<Plaintext> Encoder::encode(std::span<const double> values, std::span<const uint32_t> periods,
                                       double scale, size_t primes, bool compact) {
  context_.requirePrimeCount(primes);
  require(scale > 0, "The scale is not positive.");
  require(std::accumulate(periods.begin(), periods.end(), size_t{0}) == values.size(),
          "The periods do not add up to the ", values.size(), " values.");
  std::vector<Plaintext> plaintexts;
  while (plaintexts.size() < periods.size()) {
    const std::span jobs =
        std::span(batch_).first(std::min(batch_.size(), periods.size() - plaintexts.size()));
    for (size_t k = 0; k < jobs.size(); k++) {
      const size_t period = periods[plaintexts.size() + k];
      require(std::has_single_bit(period) && period <= places_.size(), "There are ", period,
              " values, not a power of two up to ", places_.size(), ".");
      jobs[k].values = values.first(period);
      jobs[k].coefficients.resize(period);
      values = values.subspan(period);
    }
    context_.threads.forEach(jobs.size(),
                             [&](size_t k, size_t thread) { interpolate(jobs[k], scale, work_[thread]); });

    for (const Interpolation& job : jobs)
      require(job.isInRange, "A value times its scale is not a number under 2^62.");
    for (size_t first = 0; first < jobs.size();) {
      if (compact && fitsCompactForm(jobs[first], primes)) {
        plaintexts.push_back(pack(jobs[first++], primes));
        continue;
      }
      const size_t period = jobs[first].values.size(),
                   end = std::min(jobs.size(), first + columnsFor(period));
      const Interpolation* const together = &jobs[first];
      size_t count = 0;
      for (; first < end && jobs[first].values.size() == period; first++, count++)
        plaintexts.emplace_back(Plaintext::Form::kMirroredRows, primes, period, primes * period);
      transform(std::span(plaintexts).last(count), [&](size_t k, size_t j) {
        const std::vector<int64_t>& half = together[k].coefficients;
        return j < period ? half[j] : j == period ? 0 : -half[2 * period - j];
      });
    }
  }
  return plaintexts;
}

Plaintext Encoder::encodeCoefficients(std::span<const int64_t> coefficients, size_t primes) {
  const size_t degree = context_.ring.degree();
  context_.requirePrimeCount(primes);
  require(coefficients.size() == degree, "There are ", coefficients.size(), " coefficients, not ", degree,
          ".");
  const auto checked = [&](size_t, size_t j) {
    const int64_t coefficient = coefficients[j];
    require(coefficient > -kMaxCoefficient && coefficient < kMaxCoefficient,
            "A coefficient is not under 2^62.");
    return coefficient;
  };
  const Plaintext plaintext(Plaintext::Form::kRows, primes, degree / 2, primes * degree);
  transform({&plaintext, 1}, checked);
  return plaintext;
}

}  // namespace veil
