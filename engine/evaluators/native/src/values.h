// Every row is in NTT form, in SEAL's order, with each residue under its prime.
#pragma once

#include <bit>

#include "context.h"

namespace veil {

struct Shape {
  size_t size, primes;
  /**
   * The special primes of a key switch that is not divided yet. Each has a row, and the value is times their
   * product.
   */
  size_t specialPrimes = 0;

  size_t rowsOfEach() const { return primes + specialPrimes; }

  const Prime& primeOf(const Context& context, size_t row) const {
    return row < primes ? context.ring.prime(row) : context.ring.chain().last(specialPrimes)[row - primes];
  }
};

/**
 * A ciphertext's shape is known at once, and its rows once the operation that makes it is done. They never
 * change after that, so ciphertexts share the rows that they have in common.
 */
struct Ciphertext : Shape {
  explicit Ciphertext(Shape shape) : Shape(shape) {}

  /** Makes a ciphertext whose rows the caller fills at once. */
  static Ciphertext allocate(Context& context, Shape shape) {
    Ciphertext ciphertext(shape);
    ciphertext.takeRows(context);
    return ciphertext;
  }

  void takeRows(Context& context) const { *rows = context.rows.take(size * rowsOfEach()); }
  Row& at(size_t polynomial, size_t prime) const { return (*rows)[polynomial * rowsOfEach() + prime]; }
  uint32_t* row(size_t polynomial, size_t prime) const { return at(polynomial, prime).data(); }

  /** By polynomial, then prime. */
  std::shared_ptr<std::vector<Row>> rows = std::make_shared<std::vector<Row>>();
  ThreadPool::Pending maker;
};

/** Queues `fill(results)`, for `count` results of one shape. It must hold a copy of each operand. */
template <class Fill>
std::vector<Ciphertext> makeLater(Context& context, std::vector<ThreadPool::Pending> operands, Shape shape,
                                  size_t count, Fill fill) {
  std::vector<Ciphertext> results;
  while (results.size() < count) results.emplace_back(shape);
  const ThreadPool::Pending maker =
      context.threads.submit(std::move(operands), count * shape.size * shape.rowsOfEach(),
                             [&context, results, fill = std::move(fill)] {
                               for (const Ciphertext& result : results) result.takeRows(context);
                               fill(std::span(results));
                             });
  for (Ciphertext& result : results) result.maker = maker;
  return results;
}

/** The same for one result, `fill(result)`. */
template <class Fill>
Ciphertext makeLater(Context& context, std::vector<ThreadPool::Pending> operands, Shape shape, Fill fill) {
  return makeLater(context, std::move(operands), shape, 1,
                   [fill = std::move(fill)](std::span<const Ciphertext> results) { fill(results[0]); })[0];
}

inline void requireDivided(const Shape& shape) {
  require(shape.specialPrimes == 0, "The ciphertext is not divided by its special primes yet.");
}

inline void requireSize(const Shape& shape, size_t size) {
  require(shape.size == size, "The ciphertext has ", shape.size, " polynomials, not ", size, ".");
}

inline void requireSamePrimes(size_t left, size_t right) {
  require(left == right, "One operand is at ", left, " primes and another at ", right, ".");
}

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
      : form(chosen),
        primes(primeCount),
        period(slots),
        wordCount(words),
        memory(std::make_shared<Buffer>(words)) {}

  /** A prime's row, for either of the forms that store rows. */
  uint32_t* storedRow(size_t prime) const { return memory->data() + prime * (wordCount / primes); }

  /**
   * A prime's row in NTT form. A compact plaintext is transformed into `scratch`, one of the context's
   * scratch rows.
   */
  PlainRow row(const Context& context, size_t prime, uint32_t* scratch) const {
    if (form != Form::kCompact) {
      const size_t run = context.ring.degree() / (2 * period);
      return {storedRow(prime), unsigned(std::countr_zero(run)), form == Form::kMirroredRows};
    }
    const std::span<const uint32_t> wide = std::span(memory->data(), wordCount).subspan(period / 4 * 3);
    context.kernels.forwardCompact(context.ring.prime(prime), {memory->data(), period, wide}, scratch);
    return {scratch, 0, true};
  }

  Form form;
  size_t primes, period, wordCount;
  /** Shared with the queued operations that read it. */
  std::shared_ptr<const Buffer> memory;
};

}  // namespace veil
