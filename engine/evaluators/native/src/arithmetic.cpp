#include "arithmetic.h"

#include "modular.h"

namespace veil {
namespace {

void requireSamePrimes(size_t left, size_t right) {
  require(left == right, "One operand is at ", left, " primes and another at ", right, ".");
}

void requireInteger(const Context& context, const Ciphertext& ciphertext, std::span<const uint32_t> integer) {
  requireSamePrimes(ciphertext.primes, integer.size());
  for (size_t i = 0; i < integer.size(); i++) {
    require(integer[i] < context.ring.prime(i).value, "An integer's residue is past its prime.");
  }
}

/** Calls `fill(polynomial, prime, row)` for new rows of the first `count` polynomials, and shares the others.
 */
template <class Fill>
Ciphertext rewrite(Context& context, const Ciphertext& original, size_t count, const Fill& fill) {
  Ciphertext result = original;
  const std::vector<Row> fresh = context.rows.take(count * original.primes);
  std::copy(fresh.begin(), fresh.end(), result.rows.begin());
  context.threads.forEach(count, original.primes,
                          [&](size_t p, size_t i, size_t) { fill(p, i, result.row(p, i)); });
  return result;
}

}  // namespace

void requireSize(const Ciphertext& ciphertext, size_t size) {
  require(ciphertext.size == size, "The ciphertext has ", ciphertext.size, " polynomials, not ", size, ".");
}

Ciphertext add(Context& context, const Ciphertext& left, const Ciphertext& right) {
  if (left.size < right.size) return add(context, right, left);
  requireSamePrimes(left.primes, right.primes);
  return rewrite(context, left, right.size, [&](size_t p, size_t i, uint32_t* out) {
    context.kernels.add(context.ring.prime(i), left.row(p, i), right.row(p, i), out);
  });
}

Ciphertext addPlain(Context& context, const Ciphertext& ciphertext, const Plaintext& plaintext) {
  requireSamePrimes(ciphertext.primes, plaintext.primes);
  return rewrite(context, ciphertext, 1, [&](size_t p, size_t i, uint32_t* out) {
    context.kernels.addPlain(context.ring.prime(i), ciphertext.row(p, i), plaintext.row(i), out);
  });
}

Ciphertext addInteger(Context& context, const Ciphertext& ciphertext, std::span<const uint32_t> integer) {
  requireInteger(context, ciphertext, integer);
  return rewrite(context, ciphertext, 1, [&](size_t p, size_t i, uint32_t* out) {
    const Prime& prime = context.ring.prime(i);
    context.kernels.multiplyAdd(prime, ciphertext.row(p, i), prime.one, integer[i], out);
  });
}

Ciphertext multiplyInteger(Context& context, const Ciphertext& ciphertext,
                           std::span<const uint32_t> integer) {
  requireInteger(context, ciphertext, integer);
  return rewrite(context, ciphertext, ciphertext.size, [&](size_t p, size_t i, uint32_t* out) {
    const Prime& prime = context.ring.prime(i);
    context.kernels.multiplyAdd(prime, ciphertext.row(p, i), factorOf(integer[i], prime.value), 0, out);
  });
}

Ciphertext multiplyPlainSum(Context& context, std::span<const Ciphertext* const> ciphertexts,
                            std::span<const Plaintext* const> plaintexts) {
  const size_t count = ciphertexts.size();
  require(count > 0 && count == plaintexts.size(), "A sum of products needs one or more pairs, and got ",
          count, " ciphertexts and ", plaintexts.size(), " plaintexts.");
  const size_t primes = ciphertexts[0]->primes;
  std::vector<PlainTerm> terms(primes * count);
  for (size_t t = 0; t < count; t++) {
    const Ciphertext& ciphertext = *ciphertexts[t];
    requireSize(ciphertext, 2);
    requireSamePrimes(primes, ciphertext.primes);
    requireSamePrimes(primes, plaintexts[t]->primes);
    for (size_t i = 0; i < primes; i++) {
      terms[i * count + t] = {{ciphertext.row(0, i), ciphertext.row(1, i)}, plaintexts[t]->row(i)};
    }
  }
  Ciphertext sum = Ciphertext::allocate(context, 2, primes);
  context.threads.forEach(primes, [&](size_t i, size_t) {
    uint32_t* const out[] = {sum.row(0, i), sum.row(1, i)};
    context.kernels.multiplyPlainSum(context.ring.prime(i), {&terms[i * count], count}, out);
  });
  return sum;
}

Ciphertext multiply(Context& context, const Ciphertext& left, const Ciphertext& right) {
  requireSize(left, 2);
  requireSize(right, 2);
  requireSamePrimes(left.primes, right.primes);
  Ciphertext product = Ciphertext::allocate(context, 3, left.primes);
  context.threads.forEach(left.primes, [&](size_t i, size_t) {
    const uint32_t* const a[] = {left.row(0, i), left.row(1, i)};
    const uint32_t* const b[] = {right.row(0, i), right.row(1, i)};
    uint32_t* const out[] = {product.row(0, i), product.row(1, i), product.row(2, i)};
    context.kernels.tensor(context.ring.prime(i), a, b, out);
  });
  return product;
}

Ciphertext dropTo(const Ciphertext& ciphertext, size_t primes) {
  require(primes >= 1 && primes <= ciphertext.primes, "A ciphertext at ", ciphertext.primes,
          " primes cannot drop to ", primes, ".");
  Ciphertext result{ciphertext.size, primes, {}};
  result.rows.reserve(ciphertext.size * primes);
  for (size_t index = 0; index < ciphertext.rows.size(); index++) {
    if (index % ciphertext.primes < primes) result.rows.push_back(ciphertext.rows[index]);
  }
  return result;
}

}  // namespace veil
