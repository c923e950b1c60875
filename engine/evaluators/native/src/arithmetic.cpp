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

/** Calls `fill(polynomial, prime, row, thread)` for new rows of the first `count` polynomials, and shares the
 * others. */
template <class Fill>
Ciphertext rewrite(Context& context, const Ciphertext& original, size_t count, const Fill& fill) {
  Ciphertext result = original;
  const std::vector<Row> fresh = context.rows.take(count * original.primes);
  std::copy(fresh.begin(), fresh.end(), result.rows.begin());
  context.threads.forEach(count, original.primes,
                          [&](size_t p, size_t i, size_t thread) { fill(p, i, result.row(p, i), thread); });
  return result;
}

/** Fills one prime's rows of `sum`. It takes the terms in batches whose transformed plaintexts stay in the
 * cache. */
void sumProducts(const Context& context, std::span<const Ciphertext* const> ciphertexts,
                 std::span<const Plaintext* const> plaintexts, size_t prime, size_t thread,
                 const Ciphertext& sum) {
  constexpr size_t kMaxBatch = 64;
  uint32_t* const out[] = {sum.row(0, prime), sum.row(1, prime)};
  for (size_t t = 0; t < plaintexts.size();) {
    const bool accumulates = t > 0;
    PlainTerm terms[kMaxBatch];
    size_t count = 0;
    for (size_t used = 0; t < plaintexts.size() && count < kMaxBatch && used < Context::kMinScratchRows;
         t++) {
      terms[count++] = {{ciphertexts[t]->row(0, prime), ciphertexts[t]->row(1, prime)},
                        plaintexts[t]->row(context, prime, context.scratch(thread, used))};
      used += plaintexts[t]->form == Plaintext::Form::kCompact;
    }
    context.kernels.multiplyPlainSum(context.ring.prime(prime), {terms, count}, accumulates, out);
  }
}

}  // namespace

void requireSize(const Ciphertext& ciphertext, size_t size) {
  require(ciphertext.size == size, "The ciphertext has ", ciphertext.size, " polynomials, not ", size, ".");
}

Ciphertext add(Context& context, const Ciphertext& left, const Ciphertext& right) {
  if (left.size < right.size) return add(context, right, left);
  requireSamePrimes(left.primes, right.primes);
  return rewrite(context, left, right.size, [&](size_t p, size_t i, uint32_t* out, size_t) {
    context.kernels.add(context.ring.prime(i), left.row(p, i), right.row(p, i), out);
  });
}

Ciphertext addPlain(Context& context, const Ciphertext& ciphertext, const Plaintext& plaintext) {
  requireSamePrimes(ciphertext.primes, plaintext.primes);
  return rewrite(context, ciphertext, 1, [&](size_t p, size_t i, uint32_t* out, size_t thread) {
    const PlainRow addend = plaintext.row(context, i, context.scratch(thread));
    context.kernels.addPlain(context.ring.prime(i), ciphertext.row(p, i), addend, out);
  });
}

Ciphertext addInteger(Context& context, const Ciphertext& ciphertext, std::span<const uint32_t> integer) {
  requireInteger(context, ciphertext, integer);
  return rewrite(context, ciphertext, 1, [&](size_t p, size_t i, uint32_t* out, size_t) {
    const Prime& prime = context.ring.prime(i);
    context.kernels.multiplyAdd(prime, ciphertext.row(p, i), prime.one, integer[i], out);
  });
}

Ciphertext multiplyInteger(Context& context, const Ciphertext& ciphertext,
                           std::span<const uint32_t> integer) {
  requireInteger(context, ciphertext, integer);
  return rewrite(context, ciphertext, ciphertext.size, [&](size_t p, size_t i, uint32_t* out, size_t) {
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
  size_t compact = 0;
  for (size_t t = 0; t < count; t++) {
    requireSize(*ciphertexts[t], 2);
    requireSamePrimes(primes, ciphertexts[t]->primes);
    requireSamePrimes(primes, plaintexts[t]->primes);
    compact += plaintexts[t]->form == Plaintext::Form::kCompact;
  }
  // Transforms are worth sharing out evenly, and a few primes do not divide among the threads.
  const size_t threads = context.threadCount();
  const size_t parts = compact >= 2 * threads && primes % threads != 0 && primes < 4 * threads ? threads : 1;
  std::vector<Ciphertext> sums;
  while (sums.size() < parts) sums.push_back(Ciphertext::allocate(context, 2, primes));
  context.threads.forEach(parts, primes, [&](size_t part, size_t i, size_t thread) {
    const size_t first = count * part / parts, length = count * (part + 1) / parts - first;
    sumProducts(context, ciphertexts.subspan(first, length), plaintexts.subspan(first, length), i, thread,
                sums[part]);
  });
  for (size_t part = 1; part < parts; part++) sums[0] = add(context, sums[0], sums[part]);
  return sums[0];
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
