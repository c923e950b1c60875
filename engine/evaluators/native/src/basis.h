#pragma once

#include "context.h"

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

  /** From a polynomial's row for prime j, under 2q, to what `conversion` reads. `out` may be `row`. */
  void prepare(const Context&, size_t thread, size_t j, const uint32_t* row, uint32_t* out) const;

  /** Takes a prepared row for each prime. The result points to `terms`, which has as many. */
  Conversion conversion(const Prime& target, const Row* prepared, Conversion::Term* terms) const;

  /**
   * One row of (x − r) / D + addend, where r is x converted from these primes. With one prime that rounds as
   * SEAL does. `addend` may be null, and `out` may be `dividend` or the thread's first scratch row.
   */
  void divide(const Context&, size_t thread, const Prime&, const uint32_t* dividend, const Row* prepared,
              const uint32_t* addend, uint32_t* out) const;

  /**
   * `divide` with an addend, and then `next.divide`, in one transform, since that is linear. `nextPrepared`
   * is of the first quotient.
   */
  void divideTwice(const Context&, size_t thread, const Prime&, const uint32_t* dividend, const Row* prepared,
                   const uint32_t* addend, const Basis& next, const Row* nextPrepared, uint32_t* out) const;
};

}  // namespace veil
