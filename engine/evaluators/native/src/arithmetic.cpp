#include "arithmetic.h"

#include "basis.h"
#include "modular.h"

namespace veil {
namespace {

Shape shapeOfSum(const Context& context, std::span<const Summand> terms, std::span<const uint32_t> integers) {
  require(!terms.empty(), "A sum needs one or more terms.");
  Shape shape{2, terms[0].left.primes};
  for (const auto& [left, right] : terms) {
    requireSamePrimes(shape.primes, left.primes);
    shape.size = std::max(shape.size, right ? 3 : left.size);
    shape.specialPrimes = std::max(shape.specialPrimes, left.specialPrimes);
    if (!right) continue;
    requireSamePrimes(shape.primes, right->primes);
    for (const Ciphertext* factor : {&left, &*right}) {
      requireSize(*factor, 2);
      requireDivided(*factor);
    }
  }
  if (shape.specialPrimes > 0) requireSize(shape, 2);
  require(integers.size() == (terms.size() + 1) * shape.primes, "The integers do not match the terms.");
  for (size_t at = 0; at < integers.size(); at++) {
    const size_t t = at / shape.primes;
    require(integers[at] < context.ring.prime(at % shape.primes).value,
            "An integer's residue is past its prime.");
    if (t < terms.size() && (integers[at] != 1 || terms[t].left.specialPrimes != shape.specialPrimes))
      requireDivided(terms[t].left);
  }
  return shape;
}

/** What one row of a sum is made of. */
struct RowTerms {
  std::vector<RowSum::Product> products;
  std::vector<WeightedRow> rows;
  uint32_t offset = 0;
  /** The row that it equals, if it is just one. */
  const Row* same = nullptr;
};

RowTerms termsOfRow(const Context& context, std::span<const Summand> terms,
                    std::span<const uint32_t> integers, const Shape& shape, size_t p, size_t i) {
  const Prime& prime = shape.primeOf(context, i);
  const uint32_t q = prime.value, word = prime.twoTo32.value;
  // In a sum that is not divided, all that is divided is multiplied by the special primes.
  const uint32_t raised = multiplyMod(Basis::specialOf(context, shape).product(q), word, q);
  const auto weightAt = [&](size_t t) { return multiplyMod(integers[t * shape.primes + i], raised, q); };
  RowTerms found;
  if (p == 0 && i < shape.primes) found.offset = weightAt(terms.size());
  for (size_t t = 0; t < terms.size(); t++) {
    const auto& [left, right] = terms[t];
    if (right) {
      // A square's two cross terms are equal.
      const bool isDoubled = p == 1 && left.rows == right->rows;
      const Factor factor = factorOf(multiplyMod(weightAt(t), 1 + isDoubled, q), q);
      for (size_t a = isDoubled ? 1 : p / 2; a <= std::min<size_t>(p, 1); a++)
        found.products.push_back({left.row(a, i), right->row(p - a, i), factor});
    } else if (p < left.size && i < left.rowsOfEach()) {
      found.rows.push_back({left.row(p, i), left.specialPrimes > 0 ? word : weightAt(t)});
      found.same = &left.at(p, i);
    }
  }
  if (found.rows.size() != 1 || found.rows[0].weight != word || !found.products.empty() || found.offset != 0)
    found.same = nullptr;
  return found;
}

}  // namespace

Ciphertext sumTerms(Context& context, std::vector<Summand> terms, std::vector<uint32_t> integers) {
  const Shape shape = shapeOfSum(context, terms, integers);
  std::vector<ThreadPool::Pending> operands;
  for (const auto& [left, right] : terms)
    operands.insert(operands.end(), {left.maker, right ? right->maker : nullptr});
  auto fill = [&context, terms = std::move(terms), integers = std::move(integers)](const Ciphertext& sum) {
    std::vector<RowTerms> rows;
    for (size_t i = 0; i < sum.rowsOfEach(); i++) {
      for (size_t p = 0; p < sum.size; p++) rows.push_back(termsOfRow(context, terms, integers, sum, p, i));
    }
    context.threads.forEach(sum.size, sum.rowsOfEach(), [&](size_t p, size_t i, size_t) {
      const RowTerms& row = rows[i * sum.size + p];
      if (row.same) return void(sum.at(p, i) = *row.same);
      context.kernels.sumRows(sum.primeOf(context, i), {row.products, row.rows, row.offset}, sum.row(p, i));
    });
  };
  return makeLater(context, std::move(operands), shape, std::move(fill));
}

Ciphertext addPlain(Context& context, const Ciphertext& ciphertext, const Plaintext& plaintext) {
  requireDivided(ciphertext);
  requireSamePrimes(ciphertext.primes, plaintext.primes);
  return makeLater(
      context, {ciphertext.maker}, ciphertext, [&context, ciphertext, plaintext](const Ciphertext& sum) {
        context.threads.forEach(sum.primes, [&](size_t i, size_t thread) {
          const PlainRow addend = plaintext.row(context, i, context.scratch(thread));
          context.kernels.addPlain(context.ring.prime(i), ciphertext.row(0, i), addend, sum.row(0, i));
          for (size_t p = 1; p < sum.size; p++) sum.at(p, i) = ciphertext.at(p, i);
        });
      });
}

Ciphertext dropTo(Context& context, const Ciphertext& ciphertext, size_t primes) {
  requireDivided(ciphertext);
  require(primes >= 1 && primes <= ciphertext.primes, "A ciphertext at ", ciphertext.primes,
          " primes cannot drop to ", primes, ".");
  return makeLater(context, {ciphertext.maker}, {ciphertext.size, primes},
                   [ciphertext](const Ciphertext& result) {
                     for (size_t p = 0; p < result.size; p++)
                       std::copy_n(&ciphertext.at(p, 0), result.primes, &result.at(p, 0));
                   });
}

}  // namespace veil
