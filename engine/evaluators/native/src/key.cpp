#include "key.h"

#include "wire.h"

namespace veil {
namespace {

size_t checkedPrimes(const Context& context, size_t primes, size_t specialPrimes) {
  const size_t chain = context.ring.chain().size();
  require(primes >= 1 && specialPrimes >= 1 && primes + specialPrimes <= chain, "A key has ", primes,
          " primes and ", specialPrimes, " special ones, in a chain of ", chain, ".");
  return primes;
}

}  // namespace

Key::Key(const Context& context, size_t primeCount, size_t specialCount, std::optional<GaloisElement> galois)
    : primes(checkedPrimes(context, primeCount, specialCount)),
      specialPrimes(specialCount),
      element(galois),
      automorphism(context, galois.value_or(GaloisElement{1})),
      rowLength_(2 * context.ring.degree() * digitsAt(primes)),
      residues_((primes + specialPrimes) * rowLength_) {}

void Key::importDigit(Context& context, std::span<const uint8_t> bytes) {
  const size_t digits = digitsAt(primes);
  require(digitsRead_ < digits, "The key has more than its ", digits, " digits.");
  const std::vector<const Prime*> rowPrimes = context.ring.keyPrimes(primes, specialPrimes);
  const Ciphertext digit = importDigitRows(context, bytes, rowPrimes);
  std::optional<Automorphism> backwards;
  if (element && centresDigits()) backwards.emplace(context, element->inverse(context));
  context.threads.forEach(rowPrimes.size(), [&](size_t i, size_t thread) {
    const uint32_t* rows[] = {digit.row(0, i), digit.row(1, i)};
    for (size_t p = 0; backwards && p < 2; p++) {
      context.kernels.permute(*rowPrimes[i], rows[p], backwards->permutation(), context.scratch(thread, p));
      rows[p] = context.scratch(thread, p);
    }
    context.kernels.arrangeKey(*rowPrimes[i], rows, digitsRead_, digits, row(i));
  });
  digitsRead_++;
}

void Key::requireServes(const Ciphertext& ciphertext) const {
  require(digitsRead_ == digitsAt(primes), "The key has ", digitsRead_, " of its ", digitsAt(primes),
          " digits.");
  require(ciphertext.primes <= primes, "A key for ", primes, " primes cannot serve a ciphertext at ",
          ciphertext.primes, ".");
}

}  // namespace veil
