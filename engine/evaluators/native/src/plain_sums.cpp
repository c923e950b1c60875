#include "plain_sums.h"

#include <functional>
#include <numeric>

namespace veil {
namespace {

/**
 * Gathers terms for one prime, and calls the kernel whenever its arrays or the scratch for compact plaintexts
 * are full.
 */
class Batch {
 public:
  /** The calling thread's batch, emptied. It is too large for the stacks that some systems give a thread. */
  static Batch& start(const Context& context, size_t prime, size_t thread) {
    static thread_local Batch batch;
    batch.context_ = &context;
    batch.prime_ = prime;
    batch.scratch_ = context.scratch(thread);
    batch.clear();
    return batch;
  }

  /** A result's real terms come before its imaginary ones. */
  void add(const Ciphertext& ciphertext, const Plaintext& plaintext, const Ciphertext& result, bool isFirst,
           bool isImaginary) {
    if (termCount_ == kMaxTerms || sumCount_ == PlainSums::kMaxSums || compactCount_ == kMaxCompact) run();
    if (isFirst || sumCount_ == 0 || sums_[sumCount_ - 1].isImaginary != isImaginary) {
      sums_[sumCount_++] = {
          {terms_ + termCount_, 0}, !isFirst, isImaginary, {result.row(0, prime_), result.row(1, prime_)}};
    }
    // A transformed plaintext is half a row, and what follows it is free again for the next one.
    uint32_t* const half = scratch_ + compactCount_ * rowStride(context_->ring.degree() / 2);
    compactCount_ += plaintext.form == Plaintext::Form::kCompact;
    const size_t operand = numberOf(ciphertext);
    terms_[termCount_++] = {operand, plaintext.row(*context_, prime_, half)};
    std::span<const PlainTerm>& terms = sums_[sumCount_ - 1].terms;
    terms = {terms.data(), terms.size() + 1};
  }

  void run() {
    context_->kernels.multiplyPlainSums(context_->ring.prime(prime_),
                                        {{sums_, sumCount_}, {operands_[0], operands_[1]}, operandCount_});
    clear();
  }

 private:
  static constexpr size_t kMaxTerms = 4096, kMaxCompact = Context::kScratchRows - 2;

  void clear() { termCount_ = sumCount_ = operandCount_ = compactCount_ = 0; }

  /** The number of an operand that the last sum has not read yet, or else a new one. */
  size_t numberOf(const Ciphertext& ciphertext) {
    const uint32_t *const first = ciphertext.row(0, prime_), *const second = ciphertext.row(1, prime_);
    const auto fits = [&](size_t number) {
      return operands_[0][number] == first && operands_[1][number] == second &&
             lastReader_[number] != sumCount_;
    };
    // Sums mostly read their operands in the same order.
    size_t number = termCount_ > 0 ? terms_[termCount_ - 1].operand + 1 : 0;
    if (number >= operandCount_ || !fits(number))
      for (number = 0; number < operandCount_ && !fits(number);) number++;
    operandCount_ = std::max(operandCount_, number + 1);
    operands_[0][number] = first;
    operands_[1][number] = second;
    lastReader_[number] = sumCount_;
    return number;
  }

  const Context* context_;
  size_t prime_;
  uint32_t* scratch_;
  PlainTerm terms_[kMaxTerms];
  PlainSum sums_[PlainSums::kMaxSums];
  const uint32_t* operands_[2][kMaxTerms];
  size_t lastReader_[kMaxTerms];
  size_t termCount_ = 0, sumCount_ = 0, operandCount_ = 0, compactCount_ = 0;
};

}  // namespace

std::vector<Ciphertext> multiplyPlainSums(Context& context, std::vector<Ciphertext> ciphertexts,
                                          std::vector<Plaintext> plaintexts, std::vector<uint32_t> lengths,
                                          std::vector<uint32_t> imaginary) {
  const size_t count = ciphertexts.size(), sumCount = lengths.size();
  require(count > 0 && count == plaintexts.size(), "A sum of products needs one or more pairs, and got ",
          count, " ciphertexts and ", plaintexts.size(), " plaintexts.");
  require(std::accumulate(lengths.begin(), lengths.end(), size_t{0}) == count &&
              std::ranges::min(lengths) > 0 && std::ranges::equal(lengths, imaginary, std::greater_equal{}),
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
               lengths = std::move(lengths),
               imaginary = std::move(imaginary)](std::span<const Ciphertext> sums) {
    // Transforms are worth sharing out evenly, and a few primes do not divide among the threads.
    const bool transforms = std::ranges::count(plaintexts, Plaintext::Form::kCompact, &Plaintext::form) > 0;
    const size_t parts = transforms ? std::min(sums.size(), context.threadCount()) : 1;
    context.threads.forEach(parts, sums[0].primes, [&](size_t part, size_t prime, size_t thread) {
      Batch& batch = Batch::start(context, prime, thread);
      for (size_t s = 0, first = 0; s < sums.size(); first += lengths[s++]) {
        for (size_t t = first; s % parts == part && t < first + lengths[s]; t++)
          batch.add(ciphertexts[t], plaintexts[t], sums[s], t == first,
                    t + imaginary[s] >= first + lengths[s]);
      }
      batch.run();
    });
  };
  return makeLater(context, std::move(operands), {2, primes}, sumCount, std::move(fill));
}

}  // namespace veil
