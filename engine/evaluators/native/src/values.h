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
 * Slots of period p are a polynomial with 2p coefficients c, and a row of 2p runs of equal residues. Where
 * the slots are real, c[2p − j] = −c[j] and the row reads the same backwards.
 */
struct Plaintext {
  enum class Form {
    /** For each prime, one residue of each run. */
    kRows,
    /** The first half of each of those rows. */
    kMirroredRows,
    /** The words of a `CompactPlain`, and then its wide coefficients. It is transformed at each use. */
    kCompact,
  };

  Plaintext(Form chosen, size_t primeCount, size_t slots, size_t words)
      : form(chosen), primes(primeCount), period(slots), wordCount(words), memory(words) {}

  /** Of either form that has rows. */
  uint32_t* storedRow(size_t prime) const { return memory.data() + prime * (wordCount / primes); }

  /** A compact one is transformed into `scratch`, which is one of the context's scratch rows. */
  PlainRow row(const Context& context, size_t prime, uint32_t* scratch) const {
    if (form != Form::kCompact) {
      const size_t run = context.ring.degree() / (2 * period);
      return {storedRow(prime), unsigned(std::countr_zero(run)), form == Form::kMirroredRows};
    }
    const std::span<const uint32_t> wide = std::span(memory.data(), wordCount).subspan(period / 4 * 3);
    context.kernels.forwardCompact(context.ring.prime(prime), {memory.data(), period, wide}, scratch);
    return {scratch, 0, true};
  }

  Form form;
  size_t primes, period, wordCount;
  Buffer memory;
};

}  // namespace veil
