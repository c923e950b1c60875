// Every row is in NTT form, in SEAL's order, with each residue under its prime.
#pragma once

#include <bit>

#include "context.h"

namespace veil {

/** No row changes once its ciphertext is made, so ciphertexts share the rows that they have in common. */
struct Ciphertext {
  size_t size, primes;
  /** By polynomial, then prime. */
  std::vector<Row> rows;

  static Ciphertext allocate(Context& context, size_t size, size_t primes) {
    return {size, primes, context.rows.take(size * primes)};
  }

  uint32_t* row(size_t polynomial, size_t prime) const { return rows[polynomial * primes + prime].data(); }
};

/**
 * Slots of period p are a polynomial with 2p coefficients c, and a row of 2p runs of equal residues. Where the slots
 * are real, c[2p − j] = −c[j] and the row reads the same backwards.
 */
struct Plaintext {
  enum class Form {
    /** For each prime, one residue of each run. */
    kRows,
    /** The first half of each of those rows. */
    kMirroredRows,
    /** The signed coefficients c[0] to c[p], the last of them 0. They are transformed at each use. */
    kCompact,
  };

  Form form;
  size_t primes, period;
  Buffer words;

  static Plaintext allocate(Form form, size_t primes, size_t period) {
    return {form, primes, period, Buffer(wordCount(form, primes, period))};
  }

  static size_t wordCount(Form form, size_t primes, size_t period) {
    return form == Form::kCompact ? period + 1 : primes * period * (form == Form::kRows ? 2 : 1);
  }

  size_t bytes() const { return wordCount(form, primes, period) * sizeof(uint32_t); }
  /** Of either form that has rows. */
  uint32_t* storedRow(size_t prime) const { return words.data() + wordCount(form, prime, period); }

  /** A compact one is transformed into `scratch`, which has room for half a row. */
  PlainRow row(const Context& context, size_t prime, uint32_t* scratch) const {
    if (form != Form::kCompact) {
      const size_t run = context.ring.degree() / (2 * period);
      return {storedRow(prime), unsigned(std::countr_zero(run)), form == Form::kMirroredRows};
    }
    context.kernels.forwardReal(context.ring.prime(prime), words.data(), period, scratch);
    return {scratch, 0, true};
  }
};

}  // namespace veil
