#pragma once

#include "values.h"

namespace veil {

/** CKKS encoding of real slots, in SEAL's order: slot k is the polynomial's value at ζ^(3^k). */
class Encoder {
 public:
  explicit Encoder(Context& context);

  /** `values` has a power-of-two length and repeats to fill the slots. */
  Plaintext encode(std::span<const double> values, double scale, size_t primes);
  /** Takes one for each degree of the ring. */
  Plaintext encodeCoefficients(std::span<const int64_t> coefficients, size_t primes);

 private:
  struct Complex {
    double real, imaginary;

    Complex operator*(Complex other) const {
      return {real * other.real - imaginary * other.imaginary,
              real * other.imaginary + imaginary * other.real};
    }
  };

  void interpolate(std::span<const double> values, double scale);
  /** Of the polynomial in X^(degree / length) whose coefficient j is `coefficient(j)`. */
  template <class Coefficient>
  Plaintext transform(size_t length, const Coefficient& coefficient, size_t primes);

  Context& context_;
  /** By node of the same tree as an NTT's: ζ to the power −reversed(node). */
  std::vector<Complex> twiddles_;
  std::vector<Complex> work_;
};

}  // namespace veil
