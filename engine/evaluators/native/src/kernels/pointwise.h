// The kernels that treat each position of a row alone. `kernels.h` says what they compute.

VEIL_INLINE Vector laneNumbers() {
  static constexpr uint32_t kLaneNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(kLaneNumbers);
}

VEIL_INLINE Vector reversed(Vector value) { return pick(value, uint32_t{kLanes - 1} - laneNumbers()); }

/** Loads the vector at `position`, which is in the stored part of the row. */
VEIL_INLINE Vector loadPlain(PlainRow row, size_t position) {
  const Vector residues = load(row.residues + (position >> row.runBits));
  return row.runBits == 0 ? residues : pick(residues, laneNumbers() >> row.runBits);
}

/**
 * A vector of a row's first half, and the one that is as far from its end. A mirrored row is read once for
 * both.
 */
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

VEIL_INLINE void addWeighted(ProductSums<kSumsInRegisters>& sums, const uint32_t* from, uint32_t weight,
                             const Modulus& modulus) {
  sums.reserve(1, modulus);
  VEIL_UNROLL for (size_t i = 0; i < kSumsInRegisters; i++) {
    sums[i].addScaled(load(from + i * kLanes), broadcast(weight));
    if (i * kLanes % kLineResidues == 0) prefetch(from + i * kLanes + kStreamLead);
  }
}

void sumRows(const Prime& prime, const RowSum& job, uint32_t* out) {
  const Montgomery divide(prime);
  for (size_t start = 0, end = prime.degree; start < end; start += kSumsInRegisters * kLanes) {
    ProductSums<kSumsInRegisters> sums(job.offset);
    for (const auto& [left, right, factor] : job.products) {
      sums.reserve(2, divide.modulus);
      const Factors factors = broadcast(factor);
      VEIL_UNROLL for (size_t i = 0; i < kSumsInRegisters; i++) {
        const size_t at = start + i * kLanes;
        sums[i].add(divide.modulus.multiply(load(left + at), factors), load(right + at));
      }
    }
    for (const auto& [row, weight] : job.terms) addWeighted(sums, row + start, weight, divide.modulus);
    sums.finish(divide.modulus);
    VEIL_UNROLL for (size_t i = 0; i < kSumsInRegisters; i++)
        store(out + start + i * kLanes, divide.modulus.reduce(divide(sums[i])));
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

/** Stores the vector from `position` where a permutation puts it, with its lanes reordered. */
VEIL_INLINE void storePermuted(uint32_t* row, size_t position, Vector value, Permutation permutation) {
  const size_t target = permutation.targets[position / kLanes];
  store(row + target / kLanes * kLanes, pick(value, load(permutation.patterns + target % kLanes * kLanes)));
}

void permute(const Prime& prime, const uint32_t* in, Permutation permutation, uint32_t* out) {
  for (size_t i = 0, end = prime.degree; i < end; i += kLanes)
    storePermuted(out, i, load(in + i), permutation);
}
