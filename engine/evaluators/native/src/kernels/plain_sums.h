// Sums of ciphertexts times plaintexts: a linear map's products with its diagonals. The sums of one map read
// the same ciphertexts, so all of them take a short stretch of the rows before any goes on to the next.

/**
 * The residues taken at a time from each half of a row. Those of a few dozen ciphertexts fit the first cache.
 */
constexpr size_t kStretch = 32;

VEIL_INLINE void storeSum(uint32_t* to, Vector sum, bool accumulates, const Modulus& modulus) {
  store(to, accumulates ? reduceOnce(sum + load(to), modulus.q) : sum);
}

/** In NTT form, i = X^(degree / 2) is this number in a row's first half, and its negative in the second. */
VEIL_INLINE Factors rootOfMinusOne(const Prime& prime) { return broadcast(prime.forward.nodes[1]); }

/** Prefetches what follows a stretch in both halves of a row. */
VEIL_INLINE void prefetchAfter(const Prime& prime, const uint32_t* row, size_t start) {
  VEIL_UNROLL for (size_t line = 0; line < kStretch; line += kLineResidues) {
    prefetch(row + start + kStretch + line);
    prefetch(row + prime.degree - start - 2 * kStretch + line);
  }
}

/** For any plaintexts, term by term. */
VEIL_NOINLINE void sumTermByTerm(const Prime& prime, const PlainSums& job) {
  const SumReducer reduce(prime);
  const Modulus& modulus = reduce.divide.modulus;
  const Factors root = rootOfMinusOne(prime);
  for (size_t start = 0, end = prime.degree / 2; start < end; start += kStretch) {
    for (size_t s = 0; s < job.sums.size(); s++) {
      const PlainSum& sum = job.sums[s];
      for (size_t p = 0; p < 2; p++) {
        // Each sum prefetches its share, so that memory is kept busy evenly.
        for (size_t i = s; i < job.operandCount; i += job.sums.size())
          prefetchAfter(prime, job.operands[p][i], start);
        prefetchAfter(prime, sum.out[p], start);
      }
      for (size_t at = start; at < start + kStretch; at += kLanes) {
        const VectorPair pair(prime, at);
        ProductSums<4> totals;
        for (const auto& [operand, plaintext] : sum.terms) {
          Vector weights[2];
          pair.read(plaintext, weights);
          prefetch(plaintext.residues + ((at + 2 * kStretch) >> plaintext.runBits));
          totals.reserve(1, modulus);
          VEIL_UNROLL for (size_t i = 0; i < 4; i++) totals[i].add(
              load(job.operands[i % 2][operand] + pair.at[i / 2]), weights[i / 2]);
        }
        totals.finish(modulus);
        VEIL_UNROLL for (size_t i = 0; i < 4; i++) {
          Vector total = reduce(totals[i]);
          if (sum.isImaginary)
            total = reduceOnce(modulus.multiply(i < 2 ? total : modulus.q - total, root), modulus.q);
          storeSum(sum.out[i % 2] + pair.at[i / 2], total, sum.accumulates, modulus);
        }
      }
    }
  }
}

/**
 * Where every plaintext has one residue for a run of whole vectors, the sums over a run are a matrix of
 * weights times the operands. A panel of results then shares each vector that is loaded. A result's real and
 * imaginary sums become one, since u · x + i · v · x = (u + i · v) · x.
 */
class RunMatrices {
 public:
  /** The weights of one run, by panel, operand and result. */
  static constexpr size_t kMaxWeights = 4096;

  VEIL_INLINE static size_t weightsOf(const PlainSums& job) {
    size_t results = 0;
    for (size_t s = 0; s < job.sums.size(); s++) results += startsResult(job, s);
    return (results + kPanel - 1) / kPanel * kPanel * job.operandCount;
  }

  VEIL_INLINE RunMatrices(const Prime& prime, const PlainSums& job, unsigned runBits)
      : prime_(prime),
        job_(job),
        runBits_(runBits),
        span_(std::min(kRuns << runBits, prime.degree / 2)),
        stride_(weightsOf(job) + kLineResidues) {
    // This is too large for the stacks that some systems give a thread.
    alignas(64) static thread_local uint32_t room[2][kRuns * (kMaxWeights + kLineResidues)];
    for (size_t half = 0; half < 2; half++) weights_[half] = room[half];
    for (size_t s = 0; s < job.sums.size(); s++)
      if (startsResult(job, s)) results_[resultCount_++] = &job.sums[s];
  }

  VEIL_INLINE void multiply() {
    for (size_t start = 0; start < prime_.degree / 2; start += span_) {
      gatherWeights(start);
      for (size_t p = 0; p < 2; p++) {
        multiplySpan<false>(p, start);
        multiplySpan<true>(p, start);
      }
    }
  }

 private:
  static constexpr size_t kPanel = kSumsInRegisters;
  /** How many runs' weights are gathered at once. */
  static constexpr size_t kRuns = 8;

  VEIL_INLINE static bool startsResult(const PlainSums& job, size_t s) {
    return s == 0 || job.sums[s].out[0] != job.sums[s - 1].out[0];
  }

  /** Gathers the real weights and the imaginary ones, and turns them into those of each half of the rows. */
  VEIL_NOINLINE void gatherWeights(size_t start) {
    for (uint32_t* const part : weights_) std::fill_n(part, kRuns * stride_, 0);
    for (size_t s = 0, result = 0; s < job_.sums.size(); s++) {
      result += s > 0 && startsResult(job_, s);
      uint32_t* const column =
          weights_[job_.sums[s].isImaginary] + result / kPanel * job_.operandCount * kPanel + result % kPanel;
      for (const auto [operand, plaintext] : job_.sums[s].terms) {
        uint32_t* to = column + operand * kPanel;
        prefetch(plaintext.residues + ((start + 2 * span_) >> plaintext.runBits));
        for (size_t at = start; at < start + span_; at += size_t{1} << runBits_, to += stride_)
          *to = plaintext.residues[at >> plaintext.runBits];
      }
    }
    const Modulus modulus(prime_);
    // 2³² is the factor that Montgomery's division takes out of the sums.
    const Factors root = rootOfMinusOne(prime_), twoTo32 = broadcast(prime_.twoTo32);
    for (size_t at = 0; at < kRuns * stride_; at += kLanes) {
      const Vector real = load(weights_[0] + at), turned = modulus.multiply(load(weights_[1] + at), root);
      store(weights_[0] + at, reduceOnce(modulus.multiply(real + turned, twoTo32), modulus.q));
      store(weights_[1] + at, reduceOnce(modulus.multiply(real + modulus.twoQ - turned, twoTo32), modulus.q));
    }
  }

  /** In the first half of the rows, or at the mirror image of that span. */
  template <bool Mirrored>
  VEIL_NOINLINE void multiplySpan(size_t p, size_t start) const {
    constexpr size_t kTermsPerFold = 8;
    constexpr ptrdiff_t kAhead = (Mirrored ? -3 : 3) * ptrdiff_t{kLineResidues};
    const Montgomery divide(prime_);
    const uint32_t* const* const rows = job_.operands[p];
    const size_t count = job_.operandCount;
    for (size_t offset = 0; offset < span_; offset += kLanes) {
      const size_t at = VectorPair(prime_, start + offset).at[Mirrored];
      const uint32_t* weights = weights_[Mirrored] + (offset >> runBits_) * stride_;
      for (size_t first = 0; first < resultCount_; first += kPanel) {
        ProductSums<kPanel> totals;
        for (size_t operand = 0; operand < count;) {
          const size_t end = std::min(count, operand + kTermsPerFold);
          totals.reserve(end - operand, divide.modulus);
          for (; operand < end; operand++, weights += kPanel) {
            const Vector value = load(rows[operand] + at);
            __builtin_prefetch(rows[operand] + at + kAhead);
            VEIL_UNROLL for (size_t i = 0; i < kPanel; i++) totals[i].addScaled(value, broadcast(weights[i]));
          }
        }
        totals.finish(divide.modulus);
        VEIL_UNROLL for (size_t i = 0; i < kPanel; i++) {
          if (first + i == resultCount_) break;
          const PlainSum& sum = *results_[first + i];
          __builtin_prefetch(sum.out[p] + at + kAhead);
          storeSum(sum.out[p] + at, divide.modulus.reduce(divide(totals[i])), sum.accumulates,
                   divide.modulus);
        }
      }
    }
  }

  const Prime& prime_;
  const PlainSums& job_;
  unsigned runBits_;
  size_t span_, stride_;
  uint32_t* weights_[2];
  /** The first sum of each result. */
  const PlainSum* results_[PlainSums::kMaxSums];
  size_t resultCount_ = 0;
};

void multiplyPlainSums(const Prime& prime, const PlainSums& job) {
  size_t terms = 0;
  unsigned runBits = unsigned(std::countr_zero(prime.degree / 2));
  for (const PlainSum& sum : job.sums) {
    terms += sum.terms.size();
    for (const auto& [_, plaintext] : sum.terms)
      runBits = std::min(runBits, plaintext.mirrored ? plaintext.runBits : 0);
  }
  // A matrix pays for its zeros, at about half the price of a term.
  if (size_t{1} << runBits < kLanes ||
      RunMatrices::weightsOf(job) > std::min(2 * terms, RunMatrices::kMaxWeights))
    return sumTermByTerm(prime, job);
  RunMatrices(prime, job, runBits).multiply();
}
