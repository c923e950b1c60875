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
  // Each term is read a stretch at a time, because the processor follows only a few streams at once.
  constexpr size_t kStretch = 512;
  constexpr size_t kTermsPerFold = 8;  // each product is under q²
  const SumReducer reduce(prime);
  for (size_t start = 0; start < prime.degree; start += kStretch) {
    ProductSum sums[kStretch / kLanes][2] = {};
    for (size_t t = 0; t < terms.size(); t++) {
      const PlainTerm term = terms[t];
      const bool last = t + 1 == terms.size();
      const PlainTerm next = terms[last ? 0 : t + 1];
      const size_t nextStart = last ? start + kStretch : start;
      const bool fold = (t + 1) % kTermsPerFold == 0 || last;
      for (size_t i = 0; i < kStretch; i += kLanes) {
        const Vector weights = loadPlain(term.plaintext, start + i);
        VEIL_UNROLL for (size_t p = 0; p < 2; p++) {
          __builtin_prefetch(next.ciphertext[p] + nextStart + i);
          sums[i / kLanes][p].add(load(term.ciphertext[p] + start + i), weights);
          if (fold) sums[i / kLanes][p].fold(reduce.divide.modulus);
        }
      }
    }
    for (size_t p = 0; p < 2; p++) {
      for (size_t i = 0; i < kStretch; i += kLanes) store(out[p] + start + i, reduce(sums[i / kLanes][p]));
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
