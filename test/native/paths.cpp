// Every vector path, on several threads, against the portable one on one.
#include "arithmetic.h"
#include "division.h"
#include "encoder.h"
#include "key_switch.h"
#include "plain_sums.h"
#include "support.h"
#include "wire.h"

namespace veil::test {
namespace {

std::vector<Bytes> transcript(size_t degree, const std::vector<uint32_t>& chain, size_t special,
                              const Kernels& kernels, size_t threads) {
  Context context(degree, chain, kernels, threads);
  Encoder encoder(context);
  Random random(degree);
  const size_t top = chain.size() - special;
  std::vector<Bytes> results;
  const auto record = [&](const Ciphertext& ciphertext) {
    exportCiphertext(context, ciphertext, results.emplace_back(exportedBytes(context, ciphertext)));
    return ciphertext;
  };
  const auto keyOf = [&](std::optional<GaloisElement> element) {
    const auto key = std::make_shared<Key>(context, top, special, element);
    for (size_t digit = 0; digit < key->digitsAt(top); digit++)
      key->importDigit(context, seededRows(random, degree, chain));
    return key;
  };
  const auto relinearization = keyOf({});
  const auto left = keyOf(GaloisElement::rotation(context, 1)),
             right = keyOf(GaloisElement::rotation(context, -3));
  const auto add = [&](const Ciphertext& first, const Ciphertext& second) {
    std::vector<uint32_t> integers(2 * first.primes, 1);
    integers.resize(3 * first.primes);
    return sumTerms(context, {{first, {}}, {second, {}}}, integers);
  };

  const FreshShape shape{top, chain.size() - 1, degree / 4};
  Ciphertext x = record(importFresh(context, seededRows(random, degree / 2, {chain.data(), top}), shape));
  std::vector<int64_t> coefficients(degree);
  for (int64_t& coefficient : coefficients) coefficient = int64_t(random()) / 4;
  x = record(addPlain(context, x, encoder.encodeCoefficients(coefficients, top)));
  for (size_t level = top;; level--) {
    const std::vector<Ciphertext> rotations = switchKeys(context, x, {left, right});
    const Ciphertext chained = switchKeys(context, add(rotations[0], x), {right})[0];
    const Ciphertext rotated = record(divide(context, add(chained, rotations[1]), false));
    const std::vector<uint32_t> integers(3 * level, uint32_t(random() % degree));
    std::vector<double> values(std::max<size_t>(degree >> (1 + (top - level) * 2), 1));
    for (double& value : values) value = std::uniform_real_distribution(-1.0, 1.0)(random);
    const std::vector periods(degree > 1024 ? 11 : 71, uint32_t(values.size()));
    const Plaintext plaintext =
        std::move(encoder.encode(values, {periods.data(), 1}, 0x1p61, level, true)[0]);
    std::vector<double> many(periods.size() * values.size());
    for (double& value : many) value = std::uniform_real_distribution(-1.0, 1.0)(random);
    const auto sumWith = [&](bool compact) {
      const std::vector<Plaintext> factors = encoder.encode(many, periods, 0x1p28, level, compact);
      std::vector<uint32_t> lengths(7, uint32_t(factors.size() / 7));
      lengths[0] += uint32_t(factors.size() % 7);
      std::vector<Ciphertext> operands(factors.size(), rotated);
      for (size_t t = 0; t < operands.size(); t += 3) operands[t] = x;
      Ciphertext total = x;
      const std::vector<uint32_t> imaginary{0, 1, lengths[2], lengths[3] / 2, 0, 0, 1};
      for (const Ciphertext& sum : multiplyPlainSums(context, operands, factors, lengths, imaginary))
        total = add(total, sum);
      record(addPlain(context, total, factors[0]));
      return results.back();
    };
    EXPECT(sumWith(true) == sumWith(false));
    context.rows.trim();
    const Ciphertext sum =
        record(multiplyPlainSums(context, {x, rotated}, {plaintext, plaintext}, {2}, {1})[0]);
    const Ciphertext product =
        record(sumTerms(context, {{addPlain(context, sum, plaintext), rotated}, {x, x}}, integers));
    const Ciphertext switched = switchKeys(context, add(x, product), {relinearization})[0];
    record(divide(context, switched, false));
    if (level == 1) return results;
    record(divide(context, dropTo(context, product, 2), true));
    x = record(divide(context, switched, true));
  }
}

void compareOn(size_t degree, const std::vector<unsigned>& bitLengths, size_t special) {
  const std::vector<uint32_t> chain = insecureChain(degree, bitLengths);
  const std::vector<Bytes> expected = transcript(degree, chain, special, kPortableKernels, 1);
  for (const Kernels* kernels : testedKernels())
    EXPECT(transcript(degree, chain, special, *kernels, 3) == expected);
}

}  // namespace

void comparePaths() {
  for (const size_t special : {1u, 2u, 4u, 9u}) compareOn(512, std::vector(10 + special, 30u), special);
  for (const size_t special : {1u, 2u, 3u}) compareOn(1024, {17, 30, 28, 29, 30, 20}, special);
  // Each degree shares its layers among the passes in its own way.
  for (size_t degree = 2048; degree <= Ring::kMaxDegree; degree *= 2) compareOn(degree, {29, 30, 30}, 2);
  compareOn(32768, {30, 30, 30}, 1);
}

}  // namespace veil::test
