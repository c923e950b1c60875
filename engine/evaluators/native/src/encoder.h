#pragma once

#include "values.h"

namespace veil {

/** CKKS encoding of real slots, in SEAL's order: slot k is the polynomial's value at ζ^(3^k). */
class Encoder {
 public:
  explicit Encoder(Context& context);

  /**
   * `values` has one period of each plaintext in turn. A period is a power of two, and repeats to fill the
   * slots. If `compact`, those that gain by it take the compact form.
   */
  std::vector<Plaintext> encode(std::span<const double> values, std::span<const uint32_t> periods,
                                double scale, size_t primes, bool compact);
  /** Takes one coefficient for each degree of the ring. */
  Plaintext encodeCoefficients(std::span<const int64_t> coefficients, size_t primes);

 private:
  struct Complex {
    double real, imaginary;

    Complex operator+(Complex other) const { return {real + other.real, imaginary + other.imaginary}; }
    Complex operator-(Complex other) const { return {real - other.real, imaginary - other.imaginary}; }
    Complex operator*(Complex other) const {
      return {real * other.real - imaginary * other.imaginary,
              real * other.imaginary + imaginary * other.real};
    }
  };

  /** One plaintext's slots, and then its coefficients. */
  struct Interpolation {
    std::span<const double> values;
    /** The first half. The second follows from it. */
    std::vector<int64_t> coefficients;
    bool isInRange;
    /** The largest absolute value of a coefficient. */
    uint64_t largest;
    /** How many coefficients do not fit in 24 bits. */
    size_t wideCount;
  };

  void inverseFft(std::span<Complex> work) const;
  void interpolate(Interpolation& job, double scale, std::span<Complex> work) const;
  bool fitsCompactForm(const Interpolation& job, size_t primes) const;
  static Plaintext pack(const Interpolation& job, size_t primes);
  /** How many plaintexts of this period fit side by side in one transform. */
  size_t columnsFor(size_t period) const;
  /**
   * Fills plaintexts of one period. Number k is the polynomial in X^(degree / 2 period) of `coefficient(k,
   * j)`.
   */
  template <class Coefficient>
  void transform(std::span<const Plaintext>, const Coefficient& coefficient);

  Context& context_;
  /** By node of the same tree as an NTT's: ζ to the power −reversed(node). */
  std::vector<Complex> twiddles_;
  /** Where each slot starts in the FFT of a full period. */
  std::vector<uint32_t> places_;
  /** Scratch for the FFT, one for each thread. */
  std::vector<std::vector<Complex>> work_;
  std::vector<Interpolation> batch_;
};

}  // namespace veil
