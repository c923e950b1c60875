#pragma once

#include "values.h"

namespace veil {

/**
 * A few adjacent primes qⱼ of product D, from which polynomials are converted to other primes (Bajard,
 * Eynard, Hasan and Zucca, SAC 2016). A coefficient x becomes Σ yⱼ · D/qⱼ, where yⱼ = x · (D/qⱼ)⁻¹ modulo qⱼ.
 * That is x plus a small multiple of D.
 */
struct Basis {
  std::span<const Prime> primes;
  /** Whether yⱼ is taken from −⌊qⱼ/2⌋ up, and not from 0. Conversion then commutes with rotation. */
  bool centred = true;

  static Basis specialOf(const Context& context, const Shape& shape) {
    return {context.ring.chain().last(shape.specialPrimes)};
  }

  /** D modulo q. */
  uint32_t product(uint32_t q) const;

  /**
   * Takes a polynomial's NTT row for prime j to the coefficients that `conversion` reads. `out` may be `row`.
   */
  void prepare(const Context&, size_t thread, size_t j, const uint32_t* row, uint32_t* out) const;

  /**
   * The conversion to `target`, from a prepared row for each prime. It points into `terms`, which has one for
   * each too.
   */
  Conversion conversion(const Prime& target, const Row* prepared, WeightedRow* terms) const;

  /**
   * One row of (x − r) / D, where r is x converted from these primes. With one prime that rounds as SEAL
   * does.
   */
  void divide(const Context&, size_t thread, const Prime&, const uint32_t* dividend, const Row* prepared,
              uint32_t* out) const;

  /**
   * `divide`, and then `prepare` of the quotient for a basis of this one prime, with no transform. `dividend`
   * is prepared for that basis, and is overwritten.
   */
  void dividePrepared(const Context&, const Prime&, uint32_t* dividend, const Row* prepared) const;

  /**
   * `divide` and then `next.divide` in one transform, since that is linear. `nextPrepared` is of the first
   * quotient.
   */
  void divideTwice(const Context&, size_t thread, const Prime&, const uint32_t* dividend, const Row* prepared,
                   const Basis& next, const Row* nextPrepared, uint32_t* out) const;
};

}  // namespace veil
