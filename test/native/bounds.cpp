// The lazy sums at their largest, against plain 64-bit arithmetic.
#include "automorphism.h"
#include "support.h"

namespace veil::test {
namespace {

constexpr size_t kDegree = 512;

void checkPlainSums(Context& context, const Prime& prime, bool inRuns) {
  constexpr size_t kSums = 9, kMostTerms = 70;
  const std::vector<Row> rows = context.rows.take(1 + 2 * kSums);
  uint32_t* const minusOne = rows[0].data();
  std::fill_n(minusOne, kDegree, prime.value - 1);
  const std::vector<const uint32_t*> operands(kMostTerms, minusOne);
  std::vector<PlainTerm> terms;
  while (terms.size() < kMostTerms) {
    terms.push_back({terms.size(), {minusOne, inRuns ? 4u : 0u, inRuns || terms.size() % 2 == 0}});
    std::vector<PlainSum> sums;
    for (size_t s = 0; s < kSums; s++)
      sums.push_back({terms, false, false, {rows[2 * s + 1].data(), rows[2 * s + 2].data()}});
    context.kernels.multiplyPlainSums(prime, {sums, {operands.data(), operands.data()}, terms.size()});
    for (const Row& row : std::span(rows).subspan(1))
      EXPECT(size_t(std::count(row.data(), row.data() + kDegree, terms.size())) == kDegree);
  }
}

void checkRowSum(Context& context, const Prime& prime, size_t productCount, size_t termCount) {
  const uint32_t q = prime.value;
  const std::vector<Row> rows = context.rows.take(2);
  uint32_t *const minusOne = rows[0].data(), *const out = rows[1].data();
  std::fill_n(minusOne, kDegree, q - 1);
  const std::vector<RowSum::Product> products(productCount, {minusOne, minusOne, prime.one});
  const std::vector<WeightedRow> terms(termCount, {minusOne, q - 1});
  context.kernels.sumRows(prime, {products, terms, q - 1}, out);
  const uint32_t sum = uint32_t(productCount + termCount + q - 1);
  EXPECT(size_t(std::count(out, out + kDegree, multiplyMod(sum, inverseMod(prime.twoTo32.value, q), q))) ==
         kDegree);
}

/** Every coefficient and weight is as large as it can be, and so is the offset. */
void checkConversion(Context& context, const Prime& prime, size_t termCount) {
  constexpr uint32_t kLargest = (uint32_t{1} << Ring::kMaxPrimeBits) - 1;
  const uint32_t q = prime.value;
  const std::vector<Row> rows = context.rows.take(3);
  uint32_t *const largest = rows[0].data(), *const expected = rows[1].data(), *const out = rows[2].data();
  std::fill_n(largest, kDegree, kLargest);
  const uint32_t sum = negateMod(uint64_t{kLargest} * termCount + 1, q);
  std::fill_n(expected, kDegree, multiplyMod(sum, inverseMod(prime.twoTo32.value, q), q));
  context.kernels.forward(prime, expected, expected);

  const std::vector<WeightedRow> terms(termCount, {largest, q - 1});
  context.kernels.divide(prime, {expected, {terms, q - 1, true}, prime.one, out, out});
  EXPECT(size_t(std::count(out, out + kDegree, 0)) == kDegree);
}

void checkKeyProduct(Context& context, const Prime& prime, size_t digitCount) {
  const uint32_t q = prime.value;
  const std::vector<Row> rows = context.rows.take(6);
  uint32_t *const work = rows[0].data(), *const transformed = rows[1].data(), *const keyRow = rows[2].data(),
                  *const coefficients = rows[3].data();
  Random random(digitCount);
  std::generate_n(transformed, kDegree, [&] { return q - 1 - uint32_t(random() % 2 * (random() % q)); });
  context.kernels.toCoefficients(prime, transformed, factorOf(inverseMod(kDegree, q), q), 0, work,
                                 coefficients);
  // Stored times 2³², this is q − 1.
  const uint32_t factor = negateMod(inverseMod(prime.twoTo32.value, q), q);
  std::fill_n(keyRow, kDegree, factor);
  const Buffer key(2 * kDegree * digitCount), scratch(rowStride(kDegree) * digitCount);
  const uint32_t* const keyRows[] = {keyRow, keyRow};
  for (size_t i = 0; i < digitCount; i++)
    context.kernels.arrangeKey(prime, keyRows, i, digitCount, key.data());

  // With all the digits alike, a position that is large in one is large in all.
  const WeightedRow term{coefficients, 1};
  const std::vector<Conversion> digits(digitCount, {{&term, 1}, 3 * q, false});
  const Automorphism identity(context, {1});
  const KeyProduct::Key product{
      key.data(), digitCount, identity.permutation(), {rows[4].data(), rows[5].data()}};
  context.kernels.keyProduct(
      prime, {digits, digitCount, nullptr, {}, 0, {&product, 1}, scratch.data(), rowStride(kDegree)});
  for (size_t i = 0; i < kDegree; i++) {
    const uint32_t expected = multiplyMod(multiplyMod(transformed[i], factor, q), uint32_t(digitCount), q);
    for (const uint32_t* sum : product.sums) EXPECT(sum[i] == expected);
  }
}

}  // namespace

void checkLazyBounds() {
  for (const Kernels* kernels : testedKernels()) {
    Context context(kDegree, insecureChain(kDegree, {30, 14}), *kernels, 1);
    for (const Prime& prime : context.ring.chain()) {
      for (const bool inRuns : {false, true}) checkPlainSums(context, prime, inRuns);
      for (size_t count = 1; count < Ring::kMaxPrimes; count++) {
        checkRowSum(context, prime, count / 8, count % 8 * 3);
        checkRowSum(context, prime, count, 1);
        checkConversion(context, prime, count);
        checkKeyProduct(context, prime, count);
      }
    }
  }
}

}  // namespace veil::test
