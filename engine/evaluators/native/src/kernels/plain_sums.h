// Sums of ciphertexts times plaintexts: a linear map's products with its diagonals. The sums of one map read
// the same ciphertexts, so all of them take a short stretch of the rows before any goes on to the next.

/** Of each half of a row. That of a few dozen ciphertexts fits the first cache. */
constexpr size_t kStretch = 32;

/** Prefetches what follows a stretch in both halves of a row. */
VEIL_INLINE void prefetchAfter(const Prime& prime, const uint32_t* row, size_t start) {
  VEIL_UNROLL for (size_t line = 0; line < kStretch; line += kLineResidues) {
    prefetch(row + start + kStretch + line);
    prefetch(row + prime.degree - start - 2 * kStretch + line);
  }
}

/** If `InRuns`, every plaintext is mirrored and has one residue for a whole vector. */
template <bool InRuns>
VEIL_INLINE void sumVectorPair(const Prime& prime, const SumReducer& reduce, const PlainSum& job,
                               size_t start) {
  const Modulus& modulus = reduce.divide.modulus;
  const VectorPair pair(prime, start);
  ProductSums<4> sums;
  for (const auto& [ciphertext, plaintext] : job.terms) {
    sums.reserve(1, modulus);
    if constexpr (InRuns) {
      const Vector weight = broadcast(plaintext.residues[start >> plaintext.runBits]);
      VEIL_UNROLL for (size_t i = 0; i < 4; i++) sums[i].addScaled(load(ciphertext[i % 2] + pair.at[i / 2]),
                                                                   weight);
    } else {
      Vector weights[2];
      pair.read(plaintext, weights);
      prefetch(plaintext.residues + ((start + 2 * kStretch) >> plaintext.runBits));
      VEIL_UNROLL for (size_t i = 0; i < 4; i++) sums[i].add(load(ciphertext[i % 2] + pair.at[i / 2]),
                                                             weights[i / 2]);
    }
  }
  sums.finish(modulus);
  VEIL_UNROLL for (size_t i = 0; i < 4; i++) {
    uint32_t* const to = job.out[i % 2] + pair.at[i / 2];
    const Vector sum = reduce(sums[i]);
    store(to, job.accumulates ? reduceOnce(sum + load(to), modulus.q) : sum);
  }
}

template <bool InRuns>
VEIL_NOINLINE void sumStretches(const Prime& prime, std::span<const PlainSum> sums,
                                std::span<const uint32_t* const> operands) {
  const SumReducer reduce(prime);
  for (size_t start = 0, end = prime.degree / 2; start < end; start += kStretch) {
    for (size_t s = 0; s < sums.size(); s++) {
      // Each sum prefetches its share, so that memory is kept busy evenly.
      for (size_t i = s; i < operands.size(); i += sums.size()) prefetchAfter(prime, operands[i], start);
      for (const uint32_t* out : sums[s].out) prefetchAfter(prime, out, start);
      for (size_t at = start; at < start + kStretch; at += kLanes)
        sumVectorPair<InRuns>(prime, reduce, sums[s], at);
    }
  }
}

void multiplyPlainSums(const Prime& prime, std::span<const PlainSum> sums,
                       std::span<const uint32_t* const> operands) {
  for (const PlainSum& sum : sums) {
    for (const PlainTerm& term : sum.terms) {
      if (!term.plaintext.mirrored || size_t{1} << term.plaintext.runBits < kLanes)
        return sumStretches<false>(prime, sums, operands);
    }
  }
  sumStretches<true>(prime, sums, operands);
}
