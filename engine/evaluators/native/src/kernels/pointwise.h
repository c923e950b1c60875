// The kernels that treat each position of a row alone. `kernels.h` says what they compute.

VEIL_INLINE Vector laneNumbers() {
  static constexpr uint32_t kLaneNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(kLaneNumbers);
}

VEIL_INLINE Vector reversed(Vector value) { return pick(value, uint32_t{kLanes - 1} - laneNumbers()); }

/** The position is in the stored part of the row. */
VEIL_INLINE Vector loadPlain(PlainRow row, size_t position) {
  const Vector residues = load(row.residues + (position >> row.runBits));
  return row.runBits == 0 ? residues : pick(residues, laneNumbers() >> row.runBits);
}

/** A vector of a row's first half, and the one that is as far from its end. A mirrored row is read once for
 * both. */
struct VectorPair {
  size_t at[2];

  VEIL_INLINE VectorPair(const Prime& prime, size_t start) : at{start, prime.degree - kLanes - start} {}

  VEIL_INLINE void read(PlainRow row, Vector (&to)[2]) const {
    to[0] = loadPlain(row, at[0]);
    to[1] = row.mirrored ? reversed(to[0]) : loadPlain(row, at[1]);
  }
};

void addPlain(const Prime& prime, const uint32_t* left, PlainRow right, uint32_t* out) {
  const Modulus modulus(prime);
  for (size_t start = 0, end = prime.degree / 2; start < end; start += kLanes) {
    const VectorPair pair(prime, start);
    Vector addends[2];
    pair.read(right, addends);
    VEIL_UNROLL for (size_t i = 0; i < 2; i++) {
      store(out + pair.at[i], reduceOnce(load(left + pair.at[i]) + addends[i], modulus.q));
    }
  }
}

void add(const Prime& prime, const uint32_t* left, const uint32_t* right, uint32_t* out) {
  const Modulus modulus(prime);
  for (size_t i = 0, end = prime.degree; i < end; i += kLanes) {
    store(out + i, reduceOnce(load(left + i) + load(right + i), modulus.q));
  }
}

void multiplyAdd(const Prime& prime, const uint32_t* in, Factor factor, uint32_t addend, uint32_t* out) {
  const Modulus modulus(prime);
  const Factors factors = broadcast(factor);
  for (size_t i = 0, end = prime.degree; i < end; i += kLanes) {
    store(out + i, modulus.reduce(modulus.multiply(load(in + i), factors) + addend));
  }
}

void reduceWords(const Prime& prime, const uint32_t* high, const uint32_t* low, uint32_t addend,
                 uint32_t* out) {
  const Modulus modulus(prime);
  const Factors one = broadcast(prime.one), twoTo32 = broadcast(prime.twoTo32);
  for (size_t i = 0, end = prime.degree; i < end; i += kLanes) {
    const Vector sum = modulus.multiply(load(high + i), twoTo32) + modulus.multiply(load(low + i), one);
    store(out + i, modulus.reduce(reduceOnce(sum, modulus.twoQ) + addend));
  }
}

void multiplyPlainSum(const Prime& prime, std::span<const PlainTerm> terms, bool accumulates,
                      uint32_t* const out[2]) {
  constexpr size_t kTermsPerFold = 8;  // each product is under q²
  const SumReducer reduce(prime);
  for (size_t start = 0, end = prime.degree / 2; start < end; start += kLanes) {
    const VectorPair pair(prime, start);
    const bool startsLine = kLanes == kLineResidues || start % kLineResidues == 0;
    ProductSum sums[2][2] = {};
    size_t count = 0;
    for (const auto& [ciphertext, plaintext] : terms) {
      Vector weights[2];
      pair.read(plaintext, weights);
      if (startsLine) prefetch(plaintext.residues + ((start + kStreamLead) >> plaintext.runBits));
      VEIL_UNROLL for (size_t p = 0; p < 2; p++) {
        if (startsLine) prefetch(ciphertext[p] + pair.at[0] + kStreamLead);
        if (startsLine) prefetch(ciphertext[p] + pair.at[1] - kStreamLead);
        VEIL_UNROLL for (size_t i = 0; i < 2; i++) sums[i][p].add(load(ciphertext[p] + pair.at[i]),
                                                                  weights[i]);
      }
      if (++count % kTermsPerFold != 0 && count != terms.size()) continue;
      VEIL_UNROLL for (size_t i = 0; i < 4; i++) sums[i / 2][i % 2].fold(reduce.divide.modulus);
    }
    VEIL_UNROLL for (size_t i = 0; i < 4; i++) {
      uint32_t* const to = out[i % 2] + pair.at[i / 2];
      const Vector sum = reduce(sums[i / 2][i % 2]);
      store(to, accumulates ? reduceOnce(sum + load(to), reduce.divide.modulus.q) : sum);
    }
  }
}

void tensor(const Prime& prime, const uint32_t* const left[2], const uint32_t* const right[2],
            uint32_t* const out[3]) {
  const SumReducer reduce(prime);
  for (size_t i = 0, end = prime.degree; i < end; i += kLanes) {
    ProductSum sums[3] = {};
    VEIL_UNROLL for (size_t a = 0; a < 2; a++) {
      VEIL_UNROLL for (size_t b = 0; b < 2; b++) sums[a + b].add(load(left[a] + i), load(right[b] + i));
    }
    VEIL_UNROLL for (size_t p = 0; p < 3; p++) store(out[p] + i, reduce(sums[p]));
  }
}

void permute(const uint32_t* in, std::span<const uint32_t> firstSources, const uint32_t* patterns,
             uint32_t* out) {
  for (const uint32_t source : firstSources) {
    store(out, pick(load(in + source / kLanes * kLanes), load(patterns + source % kLanes * kLanes)));
    out += kLanes;
  }
}
