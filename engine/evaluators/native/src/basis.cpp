#include "basis.h"

#include "modular.h"

namespace veil {
namespace {

/** The product of the primes modulo q, leaving out `skipped` if it is among them. */
uint32_t productWithout(std::span<const Prime> primes, const Prime* skipped, uint32_t q) {
  uint32_t product = 1;
  for (const Prime& prime : primes) {
    if (&prime != skipped) product = multiplyMod(product, prime.value, q);
  }
  return product;
}

/** Added to yⱼ to keep it unsigned, and taken off again by a conversion's offset. */
uint32_t biasOf(const Basis& basis, const Prime& prime) { return basis.centred ? prime.value / 2 : 0; }

/** Writes the terms of a conversion times `factor`, and gives what their biases add to it. */
uint64_t writeTerms(const Basis& basis, uint32_t q, uint32_t factor, const Row* prepared,
                    WeightedRow* terms) {
  uint64_t bias = 0;
  for (size_t j = 0; j < basis.primes.size(); j++) {
    const uint32_t weight = multiplyMod(productWithout(basis.primes, &basis.primes[j], q), factor, q);
    terms[j] = {prepared[j].data(), weight};
    bias += multiplyMod(weight, biasOf(basis, basis.primes[j]), q);
  }
  return bias;
}

}  // namespace

uint32_t Basis::product(uint32_t q) const { return productWithout(primes, nullptr, q); }

void Basis::prepare(const Context& context, size_t thread, size_t j, const uint32_t* row,
                    uint32_t* out) const {
  const Prime& prime = primes[j];
  const uint32_t q = prime.value;
  const uint32_t divisor = multiplyMod(productWithout(primes, &prime, q), uint32_t(prime.degree), q);
  context.kernels.toCoefficients(prime, row, factorOf(inverseMod(divisor, q), q), biasOf(*this, prime),
                                 context.scratch(thread), out);
}

Conversion Basis::conversion(const Prime& target, const Row* prepared, WeightedRow* terms) const {
  const uint32_t q = target.value;
  // The transform takes anything under 4q, so one prime that is not much larger needs no reduction.
  const bool weighted = primes.size() > 1 || primes[0].value > 3 * q;
  const uint64_t bias = writeTerms(*this, q, weighted ? target.twoTo32.value : 1, prepared, terms);
  return {{terms, primes.size()}, negateMod(bias, q), weighted};
}

void Basis::divide(const Context& context, size_t thread, const Prime& prime, const uint32_t* dividend,
                   const Row* prepared, uint32_t* out) const {
  const uint32_t q = prime.value;
  WeightedRow terms[Ring::kMaxPrimes];
  context.kernels.divide(prime, {.dividend = dividend,
                                 .remainder = conversion(prime, prepared, terms),
                                 .inverse = factorOf(inverseMod(product(q), q), q),
                                 .scratch = context.scratch(thread),
                                 .out = out});
}

void Basis::dividePrepared(const Context& context, const Prime& prime, uint32_t* dividend,
                           const Row* prepared) const {
  const uint32_t q = prime.value, word = prime.twoTo32.value;
  const uint32_t inverse = multiplyMod(inverseMod(product(q), q), word, q);
  WeightedRow terms[Ring::kMaxPrimes];
  const uint64_t bias = writeTerms(*this, q, q - inverse, prepared, terms) + multiplyMod(q / 2, inverse, q);
  terms[primes.size()] = {dividend, inverse};
  // The offset takes off the terms' biases, and adds the quotient's own.
  const uint32_t offset = (negateMod(bias, q) + multiplyMod(q / 2, word, q)) % q;
  context.kernels.sumRows(prime, {{}, {terms, primes.size() + 1}, offset}, dividend);
}

void Basis::divideTwice(const Context& context, size_t thread, const Prime& prime, const uint32_t* dividend,
                        const Row* prepared, const Basis& next, const Row* nextPrepared,
                        uint32_t* out) const {
  const uint32_t q = prime.value, word = prime.twoTo32.value, divisor = product(q);
  WeightedRow terms[Ring::kMaxPrimes];
  const uint64_t bias =
      writeTerms(*this, q, word, prepared, terms) +
      writeTerms(next, q, multiplyMod(divisor, word, q), nextPrepared, terms + primes.size());
  context.kernels.divide(
      prime, {.dividend = dividend,
              .remainder = {{terms, primes.size() + next.primes.size()}, negateMod(bias, q), true},
              .inverse = factorOf(inverseMod(multiplyMod(divisor, next.product(q), q), q), q),
              .scratch = context.scratch(thread),
              .out = out});
}

}  // namespace veil
