#include "division.h"

#include "basis.h"

namespace veil {

void dividePolynomials(Context& context, const Ciphertext& dividend, size_t first,
                       const Ciphertext& quotient) {
  const size_t kept = quotient.primes, topRows = dividend.primes - kept,
               dropped = dividend.rowsOfEach() - kept;
  const Basis top{context.ring.chain().subspan(kept, topRows)}, special = Basis::specialOf(context, dividend);
  const bool isTwice = topRows > 0 && dividend.specialPrimes > 0;
  // For each polynomial, the top prime's row if there is one, and then the special ones.
  const std::vector<Row> remainders = context.rows.take(quotient.size * dropped);

  context.threads.forEach(dropped, quotient.size, [&](size_t j, size_t p, size_t thread) {
    uint32_t *const from = dividend.row(first + p, kept + j), *const to = remainders[p * dropped + j].data();
    if (j < topRows) return top.prepare(context, thread, j, from, to);
    special.prepare(context, thread, j - topRows, from, to);
  });
  context.threads.forEach(isTwice ? quotient.size : 0, [&](size_t p, size_t) {
    const Row* const remainder = &remainders[p * dropped];
    special.dividePrepared(context, top.primes[0], remainder->data(), remainder + 1);
  });
  context.threads.forEach(kept, quotient.size, [&](size_t i, size_t p, size_t thread) {
    const Prime& prime = context.ring.prime(i);
    const Row* const remainder = &remainders[p * dropped];
    uint32_t *const from = dividend.row(first + p, i), *const to = quotient.row(p, i);
    if (isTwice) return special.divideTwice(context, thread, prime, from, remainder + 1, top, remainder, to);
    (topRows > 0 ? top : special).divide(context, thread, prime, from, remainder, to);
  });
}

Ciphertext divide(Context& context, const Ciphertext& ciphertext, bool rescales) {
  require(!rescales || ciphertext.primes > 1, "A ciphertext at one prime cannot be rescaled.");
  if (!rescales && ciphertext.specialPrimes == 0) return ciphertext;
  return makeLater(context, {ciphertext.maker}, {ciphertext.size, ciphertext.primes - rescales},
                   [&context, ciphertext](const Ciphertext& result) {
                     dividePolynomials(context, ciphertext, 0, result);
                   });
}

}  // namespace veil
