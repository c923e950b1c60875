#include "key_switch.h"

#include "arithmetic.h"
#include "automorphism.h"
#include "basis.h"

namespace veil {
namespace {

/**
 * Switches a ciphertext's last polynomial by each of some keys, adds the earlier ones, and rotates as a key
 * says. It is three loops over the primes: prepare the digits, sum the products, divide.
 */
class KeySwitch {
 public:
  KeySwitch(Context& context, const Ciphertext& ciphertext, std::span<const Key* const> keys)
      : context_(context),
        ciphertext_(ciphertext),
        keys_(keys),
        primes_(ciphertext.primes),
        width_(keys[0]->specialPrimes),
        special_{context.ring.chain().last(width_)},
        rotatesFirst_(keys[0]->element && !keys[0]->centresDigits()),
        rotated_(context.rows.take(rotatesFirst_ ? primes_ : 0)),
        digits_(context.rows.take(primes_)),
        remainders_(context.rows.take(keys.size() * 2 * width_)) {
    for (const Key* key : keys) {
      results_.push_back(Ciphertext::allocate(context, 2, primes_));
      if (key->element) rotations_.emplace_back(context, *key->element);
    }
    for (size_t row = 0; row < primes_ + width_; row++) {
      for (size_t k = 0; k < keys.size(); k++) {
        const Key& key = *keys[k];
        products_.push_back({key.row(row < primes_ ? row : key.primes + row - primes_),
                             key.digitsAt(key.primes),
                             {sum(k, 0, row), sum(k, 1, row)}});
      }
    }
  }

  std::vector<Ciphertext> run() && {
    multiplyByKeys();
    context_.threads.forEach(2 * keys_.size(), primes_, [&](size_t part, size_t i, size_t thread) {
      divide(part / 2, part % 2, i, thread);
    });
    return std::move(results_);
  }

  /** For a relinearisation. Only the last prime's rows are divided on their own. */
  Ciphertext runAndRescale() && {
    multiplyByKeys();
    const size_t last = primes_ - 1;
    const Basis top{context_.ring.chain().subspan(last, 1)};
    const std::vector<Row> topRows = context_.rows.take(2);
    context_.threads.forEach(2, [&](size_t p, size_t thread) {
      divide(0, p, last, thread);
      top.prepare(context_, thread, 0, sum(0, p, last), topRows[p].data());
    });
    context_.threads.forEach(2, last, [&](size_t p, size_t i, size_t thread) {
      special_.divideTwice(context_, thread, context_.ring.prime(i), sum(0, p, i), remainder(0, p),
                           ciphertext_.row(p, i), top, &topRows[p], sum(0, p, i));
    });
    return dropTo(results_[0], last);
  }

 private:
  void multiplyByKeys() const {
    context_.threads.forEach(primes_, [&](size_t i, size_t thread) {
      if (rotatesFirst_) rotations_[0].apply(ciphertext_.row(1, i), rotated_[i].data());
      digit(i / width_).prepare(context_, thread, i % width_, target(i), digits_[i].data());
    });
    // The special primes have the most work, and go first.
    context_.threads.forEach(primes_ + width_, [&](size_t row, size_t thread) { sumProducts(row, thread); });
  }

  const uint32_t* target(size_t i) const {
    return rotatesFirst_ ? rotated_[i].data() : ciphertext_.row(ciphertext_.size - 1, i);
  }

  Basis digit(size_t index) const {
    const size_t start = index * width_;
    return {context_.ring.chain().subspan(start, std::min(width_, primes_ - start)),
            keys_[0]->centresDigits()};
  }

  const Row* remainder(size_t k, size_t p) const { return &remainders_[(2 * k + p) * width_]; }

  uint32_t* sum(size_t k, size_t p, size_t row) const {
    return row < primes_ ? results_[k].row(p, row) : remainder(k, p)[row - primes_].data();
  }

  void sumProducts(size_t row, size_t thread) const {
    const bool special = row >= primes_;
    const Prime& prime = special ? special_.primes[row - primes_] : context_.ring.prime(row);
    const size_t digitCount = keys_[0]->digitsAt(primes_);
    Conversion::Term terms[Ring::kMaxPrimes];
    Conversion digits[Ring::kMaxPrimes];
    for (size_t d = 0; d < digitCount; d++) {
      digits[d] = digit(d).conversion(prime, &digits_[d * width_], &terms[d * width_]);
    }
    context_.kernels.keyProduct(prime, {.digits = {digits, digitCount},
                                        .ownDigit = special ? digitCount : row / width_,
                                        .ownRow = special ? nullptr : target(row),
                                        .keys = {&products_[row * keys_.size()], keys_.size()},
                                        .scratch = context_.scratch(thread),
                                        .scratchStride = rowStride(prime.degree)});
    for (size_t k = 0; special && k < keys_.size(); k++) {
      for (size_t p = 0; p < 2; p++) {
        special_.prepare(context_, thread, row - primes_, sum(k, p, row), sum(k, p, row));
      }
    }
  }

  void divide(size_t k, size_t p, size_t i, size_t thread) const {
    const bool rotatesLast = !rotations_.empty() && !rotatesFirst_;
    const uint32_t* addend = p + 1 < ciphertext_.size ? ciphertext_.row(p, i) : nullptr;
    if (addend && rotatesFirst_) {
      rotations_[k].apply(addend, context_.scratch(thread, 1));
      addend = context_.scratch(thread, 1);
    }
    uint32_t *const row = sum(k, p, i), *const quotient = rotatesLast ? context_.scratch(thread) : row;
    special_.divide(context_, thread, context_.ring.prime(i), row, remainder(k, p), addend, quotient);
    if (rotatesLast) rotations_[k].apply(quotient, row);
  }

  Context& context_;
  const Ciphertext& ciphertext_;
  std::span<const Key* const> keys_;
  /** A digit's width is the number of special primes. */
  size_t primes_, width_;
  Basis special_;
  /** SEAL's digits are those of the rotated polynomial, so they serve only one key. */
  bool rotatesFirst_;
  std::vector<Row> rotated_, digits_, remainders_;
  std::vector<Ciphertext> results_;
  std::vector<Automorphism> rotations_;
  /** By row, then key. */
  std::vector<KeyProduct::Key> products_;
};

Ciphertext switchKey(Context& context, const Ciphertext& ciphertext, const Key* key) {
  return std::move(KeySwitch(context, ciphertext, {&key, 1}).run()[0]);
}

void requireRelinearizes(const Key& key, const Ciphertext& ciphertext) {
  requireSize(ciphertext, 3);
  require(!key.element, "A rotation key cannot relinearise.");
  key.requireServes(ciphertext);
}

}  // namespace

Ciphertext relinearize(Context& context, const Ciphertext& ciphertext, const Key& key) {
  requireRelinearizes(key, ciphertext);
  return switchKey(context, ciphertext, &key);
}

Ciphertext relinearizeAndRescale(Context& context, const Ciphertext& ciphertext, const Key& key) {
  requireRelinearizes(key, ciphertext);
  require(ciphertext.primes > 1, "A ciphertext at one prime cannot be rescaled.");
  const Key* const keys[] = {&key};
  return KeySwitch(context, ciphertext, keys).runAndRescale();
}

std::vector<Ciphertext> rotate(Context& context, const Ciphertext& ciphertext,
                               std::span<const Key* const> keys) {
  requireSize(ciphertext, 2);
  for (const Key* key : keys) {
    require(key->element.has_value(), "A relinearisation key cannot rotate.");
    require(key->specialPrimes == keys[0]->specialPrimes, "One key has ", keys[0]->specialPrimes,
            " special primes and another ", key->specialPrimes, ".");
    key->requireServes(ciphertext);
  }
  if (!keys.empty() && keys[0]->centresDigits()) return KeySwitch(context, ciphertext, keys).run();
  std::vector<Ciphertext> results;
  for (const Key* key : keys) results.push_back(switchKey(context, ciphertext, key));
  return results;
}

}  // namespace veil
