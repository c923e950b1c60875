#include "rescale.h"

#include "basis.h"

namespace veil {

Ciphertext rescale(Context& context, const Ciphertext& ciphertext) {
  require(ciphertext.primes > 1, "A ciphertext at one prime cannot be rescaled.");
  const size_t last = ciphertext.primes - 1;
  const Basis divisor{context.ring.chain().subspan(last, 1)};
  const std::vector<Row> remainders = context.rows.take(ciphertext.size);
  Ciphertext result = Ciphertext::allocate(context, ciphertext.size, last);
  context.threads.forEach(ciphertext.size, [&](size_t p, size_t thread) {
    divisor.prepare(context, thread, 0, ciphertext.row(p, last), remainders[p].data());
  });
  context.threads.forEach(ciphertext.size, last, [&](size_t p, size_t i, size_t thread) {
    divisor.divide(context, thread, context.ring.prime(i), ciphertext.row(p, i), &remainders[p], nullptr,
                   result.row(p, i));
  });
  return result;
}

}  // namespace veil
