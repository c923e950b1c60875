#include "plain_sums.h"

#include <numeric>

namespace veil {
namespace {

/**
 * Gathers terms for one prime, and calls the kernel whenever its arrays or the scratch for compact plaintexts
 * are full.
 */
class Batch {
 public:
  Batch(const Context& context, size_t prime, size_t thread)
      : context_(context), prime_(prime), scratch_(context.scratch(thread)) {}

  void add(const Ciphertext& ciphertext, const Plaintext& plaintext, const Ciphertext& sum, bool isFirst) {
    if (termCount_ == kMaxTerms || sumCount_ == kMaxSums || compactCount_ == kMaxCompact) run();
    if (isFirst || sumCount_ == 0)
      sums_[sumCount_++] = {{terms_ + termCount_, 0}, !isFirst, {sum.row(0, prime_), sum.row(1, prime_)}};
    // A transformed plaintext is half a row, and what follows it is free again for the next one.
    uint32_t* const half = scratch_ + compactCount_ * rowStride(context_.ring.degree() / 2);
    compactCount_ += plaintext.form == Plaintext::Form::kCompact;
    terms_[termCount_++] = {numberOf(ciphertext), plaintext.row(context_, prime_, half)};
    std::span<const PlainTerm>& terms = sums_[sumCount_ - 1].terms;
    terms = {terms.data(), terms.size() + 1};
  }

  void run() {
    context_.kernels.multiplyPlainSums(context_.ring.prime(prime_),
                                       {{sums_, sumCount_}, {operands_[0], operands_[1]}, operandCount_});
    termCount_ = sumCount_ = operandCount_ = compactCount_ = 0;
  }

 private:
  static constexpr size_t kMaxTerms = 1024, kMaxSums = 16, kMaxCompact = Context::kScratchRows - 2;

  /** An operand's that the last sum has not read yet, or else a new one. */
  size_t numberOf(const Ciphertext& ciphertext) {
    const uint32_t *const first = ciphertext.row(0, prime_), *const second = ciphertext.row(1, prime_);
    size_t number = 0;
    while (number < operandCount_ && (operands_[0][number] != first || operands_[1][number] != second ||
                                      lastReader_[number] == sumCount_))
      number++;
    operandCount_ = std::max(operandCount_, number + 1);
    operands_[0][number] = first;
    operands_[1][number] = second;
    lastReader_[number] = sumCount_;
    return number;
  }

  const Context& context_;
  size_t prime_;
  uint32_t* scratch_;
  PlainTerm terms_[kMaxTerms];
  PlainSum sums_[kMaxSums];
  const uint32_t* operands_[2][kMaxTerms];
  size_t lastReader_[kMaxTerms];
  size_t termCount_ = 0, sumCount_ = 0, operandCount_ = 0, compactCount_ = 0;
};

}  // namespace

std::vector<Ciphertext> multiplyPlainSums(Context& context, std::vector<Ciphertext> ciphertexts,
                                          std::vector<Plaintext> plaintexts, std::vector<uint32_t> lengths) {
  const size_t count = ciphertexts.size(), sumCount = lengths.size();
  require(count > 0 && count == plaintexts.size(), "A sum of products needs one or more pairs, and got ",
          count, " ciphertexts and ", plaintexts.size(), " plaintexts.");
  require(
      std::accumulate(lengths.begin(), lengths.end(), size_t{0}) == count && std::ranges::min(lengths) > 0,
      "The sums do not share out the ", count, " pairs.");
  const size_t primes = ciphertexts[0].primes;
  std::vector<ThreadPool::Pending> operands;
  for (size_t t = 0; t < count; t++) {
    requireSize(ciphertexts[t], 2);
    requireDivided(ciphertexts[t]);
    requireSamePrimes(primes, ciphertexts[t].primes);
    requireSamePrimes(primes, plaintexts[t].primes);
    operands.push_back(ciphertexts[t].maker);
  }
  auto fill = [&context, ciphertexts = std::move(ciphertexts), plaintexts = std::move(plaintexts),
               lengths = std::move(lengths)](std::span<const Ciphertext> sums) {
    // Transforms are worth sharing out evenly, and a few primes do not divide among the threads.
    const bool transforms = std::ranges::count(plaintexts, Plaintext::Form::kCompact, &Plaintext::form) > 0;
    const size_t parts = transforms ? std::min(sums.size(), context.threadCount()) : 1;
    context.threads.forEach(parts, sums[0].primes, [&](size_t part, size_t prime, size_t thread) {
      Batch batch(context, prime, thread);
      for (size_t s = 0, first = 0; s < sums.size(); first += lengths[s++]) {
        for (size_t t = first; s % parts == part && t < first + lengths[s]; t++)
          batch.add(ciphertexts[t], plaintexts[t], sums[s], t == first);
      }
      batch.run();
    });
  };
  return makeLater(context, std::move(operands), {2, primes}, sumCount, std::move(fill));
}

}  // namespace veil
