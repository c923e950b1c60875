#include "key_switch.h"

#include "basis.h"
#include "division.h"
#include "modular.h"

namespace veil {
namespace {

/** Switches a ciphertext's last polynomial by each key, and adds the earlier ones. */
class KeySwitch {
 public:
  KeySwitch(Context& context, const Ciphertext& ciphertext, const Shape& shape, bool centred)
      : context_(context),
        ciphertext_(ciphertext),
        shape_(shape),
        centred_(centred),
        switched_(lastPolynomial(context, ciphertext)),
        digits_(context.rows.take(shape.primes)) {}

  /** `products` is by row, then key. */
  void run(std::span<const KeyProduct::Key> products) const {
    const size_t width = shape_.specialPrimes, keys = products.size() / shape_.rowsOfEach();
    context_.threads.forEach(shape_.primes, [&](size_t i, size_t thread) {
      digit(i / width).prepare(context_, thread, i % width, switched_[i].data(), digits_[i].data());
    });
    // The special primes have the most work, and go first.
    context_.threads.forEach(shape_.rowsOfEach(), [&](size_t row, size_t thread) {
      sumProducts(row, products.subspan(row * keys, keys), thread);
    });
  }

 private:
  /**
   * The polynomial to switch. If the ciphertext is undivided, it is divided here, since digits are taken from
   * it.
   */
  static std::vector<Row> lastPolynomial(Context& context, const Ciphertext& ciphertext) {
    if (ciphertext.specialPrimes == 0)
      return {ciphertext.rows->end() - ptrdiff_t(ciphertext.primes), ciphertext.rows->end()};
    const Ciphertext quotient = Ciphertext::allocate(context, {1, ciphertext.primes});
    dividePolynomials(context, ciphertext, 1, quotient);
    return *quotient.rows;
  }

  /** A digit has as many primes as there are special ones. */
  Basis digit(size_t index) const {
    const size_t width = shape_.specialPrimes, start = index * width;
    return {context_.ring.chain().subspan(start, std::min(width, shape_.primes - start)), centred_};
  }

  void sumProducts(size_t row, std::span<const KeyProduct::Key> keys, size_t thread) const {
    const bool isSpecial = row >= shape_.primes;
    const Prime& prime = shape_.primeOf(context_, row);
    const size_t width = shape_.specialPrimes, digitCount = (shape_.primes + width - 1) / width;
    WeightedRow terms[Ring::kMaxPrimes];
    Conversion digits[Ring::kMaxPrimes];
    for (size_t d = 0; d < digitCount; d++)
      digits[d] = digit(d).conversion(prime, &digits_[d * width], &terms[d * width]);
    // An addend that is divided is multiplied by the special primes again, which makes their rows 0.
    const auto addend = [&](size_t p) {
      return p + 1 < ciphertext_.size && row < ciphertext_.rowsOfEach() ? ciphertext_.row(p, row) : nullptr;
    };
    const uint32_t factor =
        ciphertext_.specialPrimes > 0 ? 1 : Basis::specialOf(context_, shape_).product(prime.value);
    context_.kernels.keyProduct(prime, {.digits = {digits, digitCount},
                                        .ownDigit = isSpecial ? digitCount : row / width,
                                        .ownRow = isSpecial ? nullptr : switched_[row].data(),
                                        .addends = {addend(0), addend(1)},
                                        .addendWeight = multiplyMod(factor, prime.twoTo32.value, prime.value),
                                        .keys = keys,
                                        .scratch = context_.scratch(thread),
                                        .scratchStride = rowStride(prime.degree)});
  }

  Context& context_;
  const Ciphertext& ciphertext_;
  Shape shape_;
  bool centred_;
  std::vector<Row> switched_, digits_;
};

using Keys = std::span<const std::shared_ptr<Key>>;

/**
 * Switches by all the keys from one set of digits. Each result is moved by its key's automorphism, or by
 * `instead`.
 */
void switchTogether(Context& context, const Ciphertext& ciphertext, Keys keys,
                    std::span<const Ciphertext> results, const Automorphism* instead = nullptr) {
  const Shape& shape = results[0];
  std::vector<KeyProduct::Key> products;
  for (size_t row = 0; row < shape.rowsOfEach(); row++) {
    for (size_t k = 0; k < keys.size(); k++) {
      const Key& key = *keys[k];
      products.push_back({key.row(row < shape.primes ? row : key.primes + row - shape.primes),
                          key.digitsAt(key.primes),
                          (instead ? *instead : key.automorphism).permutation(),
                          {results[k].row(0, row), results[k].row(1, row)}});
    }
  }
  KeySwitch(context, ciphertext, shape, keys[0]->centresDigits()).run(products);
}

/** SEAL's digits are those of the rotated polynomial, so they serve only one key. */
void rotateThenSwitch(Context& context, const Ciphertext& ciphertext, Keys keys,
                      std::span<const Ciphertext> results) {
  const Automorphism identity(context, {1});
  const Ciphertext rotated = Ciphertext::allocate(context, ciphertext);
  for (size_t k = 0; k < keys.size(); k++) {
    context.threads.forEach(2, ciphertext.rowsOfEach(), [&](size_t p, size_t i, size_t) {
      context.kernels.permute(ciphertext.primeOf(context, i), ciphertext.row(p, i),
                              keys[k]->automorphism.permutation(), rotated.row(p, i));
    });
    switchTogether(context, rotated, keys.subspan(k, 1), results.subspan(k, 1), &identity);
  }
}

}  // namespace

std::vector<Ciphertext> switchKeys(Context& context, const Ciphertext& ciphertext,
                                   std::vector<std::shared_ptr<Key>> keys) {
  if (keys.empty()) return {};
  const size_t width = keys[0]->specialPrimes, count = keys.size();
  for (const auto& key : keys) {
    requireSize(ciphertext, key->element ? 2 : 3);
    require(key->specialPrimes == width, "One key has ", width, " special primes and another ",
            key->specialPrimes, ".");
    key->requireServes(ciphertext);
  }
  if (ciphertext.specialPrimes != width) requireDivided(ciphertext);
  return makeLater(context, {ciphertext.maker}, {2, ciphertext.primes, width}, count,
                   [&context, ciphertext, keys = std::move(keys)](std::span<const Ciphertext> results) {
                     if (keys[0]->element && !keys[0]->centresDigits())
                       return rotateThenSwitch(context, ciphertext, keys, results);
                     switchTogether(context, ciphertext, keys, results);
                   });
}

}  // namespace veil
