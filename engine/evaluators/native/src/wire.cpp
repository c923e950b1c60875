#include "wire.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "seed.h"

namespace veil {
namespace {

static_assert(std::endian::native == std::endian::little, "Packed rows and seeds are read as native words.");

unsigned bitLength(const Prime& prime) { return unsigned(std::bit_width(prime.value)); }

/** The fewest residues that fill whole words at any bit length. */
constexpr size_t kShortestRow = 32;

size_t rowBytes(const Prime& prime, size_t length) { return length * bitLength(prime) / 8; }

/** Unpacks one row, and returns false if a residue is not under its prime. */
bool unpackRow(const Prime& prime, const uint8_t* bytes, size_t length, uint32_t* out) {
  const size_t bits = bitLength(prime), lastWord = rowBytes(prime, length) - sizeof(uint64_t);
  const uint32_t mask = (uint32_t{1} << bits) - 1;
  uint32_t largest = 0;
  for (size_t i = 0; i < length; i++) {
    const size_t offset = std::min(i * bits / 8, lastWord);
    uint64_t word;
    std::memcpy(&word, bytes + offset, sizeof word);
    out[i] = uint32_t(word >> (i * bits - 8 * offset)) & mask;
    largest = std::max(largest, out[i]);
  }
  return largest < prime.value;
}

void packRow(const Prime& prime, const uint32_t* row, uint8_t* bytes) {
  const unsigned bits = bitLength(prime);
  uint64_t pending = 0;
  unsigned pendingBits = 0;
  for (size_t i = 0, end = prime.degree; i < end; i++) {
    pending |= uint64_t{row[i]} << pendingBits;
    pendingBits += bits;
    if (pendingBits < 32) continue;
    std::memcpy(bytes, &pending, 4);
    bytes += 4;
    pending >>= 32;
    pendingBits -= 32;
  }
}

/** Rows of `length` residues after `skipped` bytes. Each residue is repeated, so that they fill `rows`. */
struct PackedRows {
  std::string_view what;
  std::span<const uint8_t> bytes;
  size_t skipped;
  std::span<const Prime* const> primes;
  size_t length;
  /** Whether the residues fill only the first half of a row, and the second is its mirror image. */
  bool mirrored = false;

  void unpack(Context& context, const Row* rows) const {
    std::vector<size_t> offsets{skipped};
    for (const Prime* prime : primes) offsets.push_back(offsets.back() + rowBytes(*prime, length));
    require(bytes.size() == offsets.back(), what, " has ", bytes.size(), " bytes, not ", offsets.back(), ".");

    const size_t filled = context.ring.degree() / (mirrored ? 2 : 1), run = filled / length;
    bool inRange[2 * Ring::kMaxPrimes];
    context.threads.forEach(primes.size(), [&](size_t i, size_t thread) {
      uint32_t* const residues = run == 1 ? rows[i].data() : context.scratch(thread);
      inRange[i] = unpackRow(*primes[i], &bytes[offsets[i]], length, residues);
      for (size_t j = 0; run > 1 && j < length; j++) std::fill_n(rows[i].data() + j * run, run, residues[j]);
      if (mirrored) std::reverse_copy(rows[i].data(), rows[i].data() + filled, rows[i].data() + filled);
    });
    for (size_t i = 0; i < primes.size(); i++) {
      require(inRange[i], what, " has a residue that is not under its prime ", primes[i]->value, ".");
    }
  }
};

/**
 * Reads a seeded ciphertext: the seed, and then the rows of c₀. c₁ is the first rows of the seed's
 * `seedRows`.
 */
Ciphertext importSeeded(Context& context, std::string_view what, std::span<const uint8_t> bytes,
                        std::span<const Prime* const> primes, size_t seedRows, size_t length,
                        bool mirrored = false) {
  Ciphertext result = Ciphertext::allocate(context, {2, primes.size()});
  PackedRows{what, bytes, kSeedBytes, primes, length, mirrored}.unpack(context, &result.at(0, 0));
  expandSeed(context, bytes.first<kSeedBytes>(), primes, seedRows, &result.at(1, 0));
  return result;
}

}  // namespace

Ciphertext importFresh(Context& context, std::span<const uint8_t> bytes, FreshShape shape) {
  const size_t degree = context.ring.degree(), periodsInRow = shape.real ? 1 : 2;
  const size_t length = periodsInRow * shape.period;
  context.requirePrimeCount(shape.primes);
  context.requirePrimeCount(shape.seedPrimes);
  require(shape.primes <= shape.seedPrimes, "A seed for ", shape.seedPrimes, " primes cannot fill ",
          shape.primes, ".");
  require(std::has_single_bit(length) && length >= kShortestRow && shape.period <= degree / 2, "The period ",
          shape.period, " is not a power of two from ", kShortestRow / periodsInRow, " to ", degree / 2, ".");
  return importSeeded(context, "The ciphertext", bytes, context.ring.keyPrimes(shape.primes, 0),
                      shape.seedPrimes, length, shape.real);
}

Ciphertext importCiphertext(Context& context, std::span<const uint8_t> bytes, size_t primes) {
  context.requirePrimeCount(primes);
  Ciphertext result = Ciphertext::allocate(context, {2, primes});
  std::vector<const Prime*> rowPrimes;
  for (size_t row = 0; row < 2 * primes; row++) rowPrimes.push_back(&context.ring.prime(row % primes));
  PackedRows{"The ciphertext", bytes, 0, rowPrimes, context.ring.degree()}.unpack(context, &result.at(0, 0));
  return result;
}

Ciphertext importDigitRows(Context& context, std::span<const uint8_t> bytes,
                           std::span<const Prime* const> primes) {
  return importSeeded(context, "A key's digit", bytes, primes, primes.size(), context.ring.degree());
}

size_t exportedBytes(const Context& context, const Ciphertext& ciphertext) {
  size_t bytes = 0;
  for (size_t i = 0; i < ciphertext.primes; i++)
    bytes += rowBytes(context.ring.prime(i), context.ring.degree());
  return ciphertext.size * bytes;
}

void exportCiphertext(Context& context, const Ciphertext& ciphertext, std::span<uint8_t> bytes) {
  requireDivided(ciphertext);
  const size_t size = exportedBytes(context, ciphertext);
  require(bytes.size() == size, "The ciphertext takes ", size, " bytes, not ", bytes.size(), ".");
  context.threads.wait(ciphertext.maker);
  context.threads.forEach(ciphertext.size, [&](size_t p, size_t) {
    uint8_t* next = &bytes[p * size / ciphertext.size];
    for (size_t i = 0; i < ciphertext.primes; i++) {
      packRow(context.ring.prime(i), ciphertext.row(p, i), next);
      next += rowBytes(context.ring.prime(i), context.ring.degree());
    }
  });
}

}  // namespace veil
