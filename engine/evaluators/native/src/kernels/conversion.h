// Moving a polynomial from one set of primes to another. It leaves through the last pass of an inverse NTT
// and enters through the first pass of a forward one. Both visit the same blocks in the same order, so in
// between each block's sixteen vectors lie together, and a conversion reads one stream for each prime.

/** Ends an inverse NTT. */
struct ScalingSink {
  Modulus modulus;
  Factors factor;
  uint32_t addend;
  uint32_t* out;

  template <size_t Run>
  VEIL_INLINE void write(Block& block, Place place) const {
    VEIL_UNROLL for (Vector& vector : block) vector =
        modulus.reduce(modulus.multiply(vector, factor) + addend);
    storeBlock(out + place.gathered, block);
  }
};

void toCoefficients(const Prime& prime, const uint32_t* in, Factor factor, uint32_t addend, uint32_t* scratch,
                    uint32_t* out) {
  const Node root = Node::root(prime);
  const unsigned layers = root.passLayers();
  for (size_t i = 0; i < size_t{1} << layers; i++)
    inverseNode(prime, root.descendant(layers, i), in, scratch);
  pass<Direction::kInverse>(prime, root, layers, RowSource{scratch, out},
                            ScalingSink{Modulus(prime), broadcast(factor), addend, out});
}

/** Computes one block of a weighted conversion. The values are under 3q. */
VEIL_NOINLINE void weighBlock(Block& block, const Prime& prime, const Conversion& conversion, size_t start) {
  const Montgomery divide(prime);
  for (size_t first = 0; first < kTileVectors; first += kSumsInRegisters) {
    ProductSums<kSumsInRegisters> sums(conversion.offset);
    for (const auto& [row, weight] : conversion.terms)
      addWeighted(sums, row + start + first * kLanes, weight, divide.modulus);
    sums.finish(divide.modulus);
    VEIL_UNROLL for (size_t i = 0; i < kSumsInRegisters; i++) block[first + i] = divide(sums[i]);
  }
}

/** Starts a forward NTT. */
struct ConvertingSource {
  const Prime& prime;
  const Conversion& conversion;
  const uint32_t* upcoming;

  template <size_t Run>
  VEIL_INLINE void read(Block& block, Place place) const {
    if (conversion.weighted) {
      Block weighed;
      weighBlock(weighed, prime, conversion, place.gathered);
      VEIL_UNROLL for (size_t i = 0; i < kTileVectors; i++) block[i] = weighed[i];
    } else {
      loadBlock(block, conversion.terms[0].row + place.gathered);
      VEIL_UNROLL for (Vector& vector : block) vector += conversion.offset;
    }
  }
};

/** Converts, and does the root's pass of the forward NTT. */
void convert(const Prime& prime, const Conversion& conversion, uint32_t* out) {
  const Node root = Node::root(prime);
  pass<Direction::kForward>(prime, root, root.passLayers(),
                            ConvertingSource{prime, conversion, conversion.terms[0].row + kPrefetchResidues},
                            RowSink{out});
}

void divide(const Prime& prime, const Division& job) {
  const auto [dividend, remainder, inverse, scratch, out] = job;
  const Modulus modulus(prime);
  const Factors factors = broadcast(inverse);
  const Node root = Node::root(prime);
  const unsigned layers = root.passLayers();
  convert(prime, remainder, scratch);
  for (size_t index = 0; index < size_t{1} << layers; index++) {
    const Node node = root.descendant(layers, index);
    forwardNode(prime, node, scratch, scratch, dividend);
    for (size_t i = node.start; i < node.start + node.size; i += kLanes) {
      const Vector quotient = modulus.multiply(load(dividend + i) + modulus.q - load(scratch + i), factors);
      store(out + i, reduceOnce(quotient, modulus.q));
    }
  }
}
