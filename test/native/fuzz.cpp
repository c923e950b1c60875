// Damages valid ciphertexts and key digits. A parser must accept exactly those that a bit-by-bit reading
// accepts.
#include "key.h"
#include "support.h"
#include "wire.h"

namespace veil::test {
namespace {

constexpr size_t kFuzzDegree = Ring::kMinDegree;

struct Damaged {
  Bytes bytes;
  bool valid;
};

/** Valid bytes: a row of `length` residues for each prime, from `start` on. */
struct Sample {
  Bytes bytes;
  size_t start, length;
  std::vector<uint32_t> primes;
};

Sample makeSample(Random& random, size_t start, size_t length, const std::vector<uint32_t>& primes) {
  const Bytes seeded = seededRows(random, length, primes);
  return {Bytes(seeded.begin() + ptrdiff_t(kSeedBytes - start), seeded.end()), start, length, primes};
}

Damaged damage(Random& random, const Sample& sample) {
  const Bytes& original = sample.bytes;
  if (random() % 8 == 0) {
    const size_t length =
        random() % 2 ? random() % (2 * original.size()) : original.size() - 8 + random() % 17;
    // A vector of exactly this length, so that the sanitizer sees any read past it.
    Bytes bytes(length);
    std::copy_n(original.begin(), std::min(length, original.size()), bytes.begin());
    return {std::move(bytes), length == original.size()};
  }
  Damaged damaged{original, true};
  if (sample.start > 0) damaged.bytes[random() % sample.start] = uint8_t(random());
  size_t rowStart = 8 * sample.start;
  for (const uint32_t q : sample.primes) {
    const unsigned bits = unsigned(std::bit_width(q));
    const size_t indices[] = {0, sample.length - 1, random() % sample.length, random() % sample.length};
    const size_t position = rowStart + indices[random() % std::size(indices)] * bits;
    const uint32_t flipped = readBits(original, position, bits) ^ uint32_t { 1 } << random() % bits;
    const uint32_t residues[] = {0, q - 1, q, q + 1, UINT32_MAX, uint32_t(random()), flipped};
    writeBits(damaged.bytes, position, bits, residues[random() % std::size(residues)]);
    damaged.valid &= readBits(damaged.bytes, position, bits) < q;
    rowStart += sample.length * bits;
  }
  return damaged;
}

template <class Parse>
bool accepts(const Parse& parse) {
  try {
    parse();
    return true;
  } catch (const std::invalid_argument&) {
    return false;
  }
}

void fuzzRing(Random& random, size_t count) {
  const auto anyBits = [&] { return unsigned(17 + random() % 14); };
  const std::vector<uint32_t> chain =
      insecureChain(kFuzzDegree, {anyBits(), anyBits(), anyBits(), anyBits()});
  const std::vector<const Kernels*> paths = supportedKernels();
  Context context(kFuzzDegree, chain, *paths[random() % paths.size()], 1);
  const FreshShape shape{2, 2 + random() % 2, kFuzzDegree / 2 >> random() % 5};
  const Sample fresh = makeSample(random, kSeedBytes, 2 * shape.period, {chain[0], chain[1]});
  const Sample computed = makeSample(random, 0, kFuzzDegree, {chain[0], chain[0]});
  const Sample digit = makeSample(random, kSeedBytes, kFuzzDegree, {chain[0], chain[2], chain[3]});

  const auto exported = [&](const Ciphertext& ciphertext) {
    Bytes bytes(exportedBytes(context, ciphertext));
    exportCiphertext(context, ciphertext, bytes);
    return bytes;
  };
  const auto parseFresh = [&](const Bytes& bytes) {
    const Ciphertext ciphertext = importFresh(context, bytes, shape);
    const unsigned bits = unsigned(std::bit_width(chain[0]));
    const size_t place = random() % kFuzzDegree, sent = place * fresh.length / kFuzzDegree;
    EXPECT(ciphertext.row(0, 0)[place] == readBits(bytes, 8 * kSeedBytes + sent * bits, bits));
  };
  const auto parseComputed = [&](const Bytes& bytes) {
    EXPECT(exported(importCiphertext(context, bytes, 1)) == bytes);
  };
  const auto parseDigit = [&](const Bytes& bytes) {
    Key key(context, 1, 2, GaloisElement::rotation(context, 1));
    key.importDigit(context, bytes);
    EXPECT(!accepts([&] { key.importDigit(context, digit.bytes); }));
  };
  const auto fuzz = [&](const Sample& sample, const auto& parse) {
    const Damaged damaged = damage(random, sample);
    EXPECT(accepts([&] { parse(damaged.bytes); }) == damaged.valid);
  };
  for (size_t i = 0; i < count; i++) {
    if (i % 3 == 0) fuzz(fresh, parseFresh);
    if (i % 3 == 1) fuzz(computed, parseComputed);
    if (i % 3 == 2) fuzz(digit, parseDigit);
  }
}

}  // namespace

void fuzzParsers(size_t count, uint64_t seed) {
  constexpr size_t kInputsPerRing = 500;
  Random random(seed);
  for (size_t done = 0; done < count; done += kInputsPerRing)
    fuzzRing(random, std::min(kInputsPerRing, count - done));
}

}  // namespace veil::test
