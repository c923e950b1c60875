// The kernels that treat each position of a row alone. `kernels.h` says what they compute.

VEIL_INLINE Vector loadPlain(PlainRow row, size_t position) {
  const Vector residues = load(row.residues + (position >> row.runBits));
  if (row.runBits == 0) return residues;
  static constexpr uint32_t kLaneNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return pick(residues, load(kLaneNumbers) >> row.runBits);
}

void addPlain(const Prime& prime, const uint32_t* left, PlainRow right, uint32_t* out) {
  const Modulus modulus(prime);
  for (size_t i = 0, end = prime.degree; i < end; i += kLanes) {
    store(out + i, reduceOnce(load(left + i) + loadPlain(right, i), modulus.q));
  }
}

void add(const Prime& prime, const uint32_t* left, const uint32_t* right, uint32_t* out) {
  addPlain(prime, left, {right, 0}, out);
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

void multiplyPlainSum(const Prime& prime, std::span<const PlainTerm> terms, uint32_t* const out[2]) {
  constexpr size_t kTermsPerFold = 8;  // each product is under q²
  constexpr size_t kVectors = 2;
  const SumReducer reduce(prime);
  for (size_t start = 0, end = prime.degree; start < end; start += kVectors * kLanes) {
    ProductSum sums[kVectors][2] = {};
    size_t count = 0;
    for (const auto& [ciphertext, plaintext] : terms) {
      VEIL_UNROLL for (size_t i = 0; i < kVectors; i++) {
        const size_t at = start + i * kLanes, later = at + kStreamLead;
        const bool startsLine = i * kLanes % kLineResidues == 0;
        const Vector weights = loadPlain(plaintext, at);
        if (startsLine) prefetch(plaintext.residues + (later >> plaintext.runBits));
        VEIL_UNROLL for (size_t p = 0; p < 2; p++) {
          if (startsLine) prefetch(ciphertext[p] + later);
          sums[i][p].add(load(ciphertext[p] + at), weights);
        }
      }
      if (++count % kTermsPerFold != 0 && count != terms.size()) continue;
      VEIL_UNROLL for (size_t i = 0; i < 2 * kVectors; i++) sums[i / 2][i % 2].fold(reduce.divide.modulus);
    }
    VEIL_UNROLL for (size_t i = 0; i < 2 * kVectors; i++) {
      store(out[i % 2] + start + i / 2 * kLanes, reduce(sums[i / 2][i % 2]));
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
