// The inner loops, each over one row: a polynomial's residues for one prime. They are written once, in the
// headers beside this one, and compiled for each instruction set. Rows are aligned to 64 bytes and hold
// residues under their prime unless a comment says otherwise. An output may be one of the inputs, except for
// `permute`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace veil {

/** A constant w with Shoup's quotient ⌊w · 2³² / q⌋, which makes multiplying by it cheap. */
struct Factor {
  uint32_t value;
  uint32_t quotient;
};

/** A tile is this many adjacent vectors, which make one or more squares of lanes × lanes residues. */
constexpr size_t kTileVectors = 16;

/**
 * An NTT is a binary tree: node 1 is the whole row, and node n splits into nodes 2n and 2n + 1 by butterflies
 * with twiddle n.
 */
struct Twiddles {
  /** By node, for the nodes that are longer than a vector. */
  const Factor* nodes;
  /**
   * For the rest, by tile, layer, square and node: a vector of values and one of quotients, with a lane for
   * each vector of the square.
   */
  const uint32_t* tiles;
};

struct Prime {
  uint32_t value;
  size_t degree;
  /** q⁻¹ modulo 2³². */
  uint32_t wordInverse;
  Factor one, twoTo32;
  Twiddles forward, inverse;
};

/** A row in which each residue stands for 2^runBits equal ones. A vector's worth past its end may be read. */
struct PlainRow {
  const uint32_t* residues;
  unsigned runBits;
  /** Only the first half is stored, and the second is its reverse, as for any plaintext of real slots. */
  bool mirrored;
};

/**
 * The signed coefficients c[0] to c[period − 1] of real slots, each under q in size. The period is at least
 * four vectors. Nearly all of a model's fit in 24 bits, so four share three words: word j has c[j] in its
 * upper 24 bits, and byte k of a coefficient of the last quarter is the low byte of the word at the same
 * place in quarter k.
 */
struct CompactPlain {
  const uint32_t* words;
  size_t period;
  /** For each coefficient that does not fit: its index, and then its value. */
  std::span<const uint32_t> wide;
};

struct PlainTerm {
  /** The number of its ciphertext. No two terms of a sum have the same. */
  size_t operand;
  PlainRow plaintext;
};

/**
 * out[p] = Σ ciphertext[p] · plaintext over the terms, times i if it `isImaginary`, plus what `out` holds if
 * it `accumulates`. Two sums have the same `out` only if a real one is followed by an imaginary one.
 */
struct PlainSum {
  std::span<const PlainTerm> terms;
  bool accumulates, isImaginary;
  uint32_t* out[2];
};

struct PlainSums {
  static constexpr size_t kMaxSums = 32;

  std::span<const PlainSum> sums;
  /** For each polynomial, its row in each ciphertext. */
  const uint32_t* const* operands[2];
  size_t operandCount;
};

/** The row's entries are under 2³⁰, and the weight is under the prime. */
struct WeightedRow {
  const uint32_t* row;
  uint32_t weight;
};

/** (Σ left · right · factor + Σ row · weight + offset) / 2³². */
struct RowSum {
  struct Product {
    const uint32_t *left, *right;
    Factor factor;
  };
  std::span<const Product> products;
  std::span<const WeightedRow> terms;
  uint32_t offset;
};

/**
 * A permutation that moves whole vectors. Vector v goes to the vector that holds position `targets[v]`, and
 * that position's lane chooses which of `patterns` reorders its lanes.
 */
struct Permutation {
  const uint32_t *targets, *patterns;
};

/** A polynomial's coefficients for one prime, as a sum over its coefficients for others. */
struct Conversion {
  /** Rows as `toCoefficients` left them. */
  std::span<const WeightedRow> terms;
  uint32_t offset;
  /**
   * If so, the result is (Σ row · weight + offset) / 2³². If not, it is the one term's row plus the offset,
   * which must be under 4q.
   */
  bool weighted;
};

/** out = (dividend − NTT(remainder)) · inverse. */
struct Division {
  const uint32_t* dividend;
  Conversion remainder;
  Factor inverse;
  /** These two may be the same row. */
  uint32_t *scratch, *out;
};

constexpr size_t kMaxDigits = 64;

/**
 * One output prime of a key switch. For each key, sums[p] = Σ NTT(digits[i]) · key[i][p] + addends[p] ·
 * addendWeight / 2³², moved by the key's permutation.
 */
struct KeyProduct {
  struct Key {
    /** As `arrangeKey` left them, for this many digits, of which the first are used. */
    const uint32_t* residues;
    size_t digits;
    Permutation permutation;
    uint32_t* sums[2];
  };
  std::span<const Conversion> digits;
  /** The digit that has the output prime, if any does. Its transform is `ownRow`. */
  size_t ownDigit;
  const uint32_t* ownRow;
  /** Either may be null. */
  const uint32_t* addends[2];
  uint32_t addendWeight;
  std::span<const Key> keys;
  /** A row for each digit, `scratchStride` apart. */
  uint32_t* scratch;
  size_t scratchStride;
};

/** SEAL's generator makes 4096 bytes from each value of its counter. */
constexpr size_t kRandomBlockWords = 512;

struct Kernels {
  std::string_view name;
  size_t lanes;

  /** Coefficients under 4q to SEAL's bit-reversed NTT form. */
  void (*forward)(const Prime&, const uint32_t* in, uint32_t* out);
  /**
   * The same in place for each column of a row that is read as a matrix, with a vector or more to a line. A
   * column is a polynomial in X^columns, and ends with one residue for each of its runs.
   */
  void (*forwardColumns)(const Prime&, size_t columns, uint32_t* row);
  /**
   * The first half of a plaintext's NTT form. The second half of `out`, and a vector past it, are scratch.
   */
  void (*forwardCompact)(const Prime&, const CompactPlain&, uint32_t* out);
  /**
   * From NTT form to coefficient · degree · factor + addend, in an order that only a `Conversion`
   * reads.
   */
  void (*toCoefficients)(const Prime&, const uint32_t* in, Factor factor, uint32_t addend, uint32_t* scratch,
                         uint32_t* out);
  void (*divide)(const Prime&, const Division&);

  void (*sumRows)(const Prime&, const RowSum&, uint32_t* out);
  void (*addPlain)(const Prime&, const uint32_t* left, PlainRow right, uint32_t* out);
  /** high · 2³² + low + addend, for any 32-bit halves. */
  void (*reduceWords)(const Prime&, const uint32_t* high, const uint32_t* low, uint32_t addend,
                      uint32_t* out);
  void (*multiplyPlainSums)(const Prime&, const PlainSums&);
  void (*permute)(const Prime&, const uint32_t* in, Permutation, uint32_t* out);

  /** Files one digit's two rows among the 2 · degree · keyDigits residues that a key has for this prime. */
  void (*arrangeKey)(const Prime&, const uint32_t* const rows[2], size_t digit, size_t keyDigits,
                     uint32_t* key);
  void (*keyProduct)(const Prime&, const KeyProduct&);

  /** The halves of the 64-bit words that SEAL's Blake2xb generator gives for one value of its counter. */
  void (*randomBlock)(const uint64_t seed[8], uint64_t counter, uint32_t* high, uint32_t* low);
};

extern const Kernels kAvx512Kernels, kAvx2Kernels, kPortableKernels;

/** The kernels that this processor can run, fastest first. */
std::vector<const Kernels*> supportedKernels();

}  // namespace veil
