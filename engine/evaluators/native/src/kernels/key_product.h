// The heart of a key switch, where a prediction spends most of its time: bring every digit to one output
// prime, transform it, and sum its products with each key. All the digits descend the NTT's tree together.
// Twiddles are thus read once, a finished tile meets the keys while in the first cache, and the sums never
// leave registers. A key is stored in the order of reading: by tile, then digit, vector and polynomial.

constexpr size_t kKeyTileSize = 2 * kTileSize;

void arrangeKey(const Prime& prime, const uint32_t* const rows[2], size_t digit, size_t keyDigits,
                uint32_t* key) {
  const Modulus modulus(prime);
  // The factor that Montgomery's reduction takes out of the sums.
  const Factors twoTo32 = broadcast(prime.twoTo32);
  for (size_t t = 0; t < prime.degree / kTileSize; t++) {
    for (size_t p = 0; p < 2; p++) {
      Block tile;
      loadBlock(tile, rows[p] + t * kTileSize);
      for (Vector& vector : tile) vector = reduceOnce(modulus.multiply(vector, twoTo32), modulus.q);
      storeBlock<1>(key + (t * keyDigits + digit) * kKeyTileSize + p * kLanes, tile, 2 * kLanes);
    }
  }
}

VEIL_INLINE const uint32_t* keyTile(const KeyProduct::Key& key, size_t start) {
  return key.residues + start / kTileSize * key.digits * kKeyTileSize;
}

/**
 * Transforms one digit's tile. Not inlined: its twiddles would be hoisted out of the loop over digits, and
 * spilled.
 */
VEIL_NOINLINE void finishDigit(const Prime& prime, Node node, uint32_t* residues, const uint32_t* laterKey) {
  Block tile;
  loadBlock(tile, residues);
  forwardTile(tile, Modulus(prime), prime.forward, node, laterKey);
  transposeSquares(tile);
  storeBlock(residues, tile);
}

/** The digits' tiles are under 2q, so each product is under 2q². */
VEIL_NOINLINE void multiplyTiles(const Prime& prime, const KeyProduct& job, const KeyProduct::Key& key,
                                 const uint32_t* const tiles[], size_t start, const uint32_t* laterKey) {
  constexpr size_t kVectors = kSumsInRegisters / 2;
  const Montgomery divide(prime);
  const Modulus& modulus = divide.modulus;
  const Vector addendWeight = broadcast(job.addendWeight);
  const uint32_t* const factors = keyTile(key, start);
  // A permutation takes a tile to a tile.
  const size_t nextTarget =
      key.permutation.targets[((start + kTileSize) & (prime.degree - 1)) / kLanes] & -kTileSize;
  for (size_t first = 0; first < kTileSize; first += kVectors * kLanes) {
    ProductSums<kSumsInRegisters> sums;
    for (size_t digit = 0; digit < job.digits.size(); digit++) {
      const size_t at = digit * kKeyTileSize + 2 * first;
      sums.reserve(2, modulus);
      VEIL_UNROLL for (size_t i = 0; i < kSumsInRegisters; i++) {
        sums[i].add(load(tiles[digit] + first + i / 2 * kLanes), load(factors + at + i * kLanes));
        if (i * kLanes % kLineResidues == 0) prefetch(laterKey + at + i * kLanes);
      }
    }
    sums.reserve(1, modulus);
    VEIL_UNROLL for (size_t p = 0; p < 2; p++) {
      VEIL_UNROLL for (size_t line = 0; line < kVectors * kLanes; line += kLineResidues)
          prefetch(key.sums[p] + nextTarget + first + line);
      if (!job.addends[p]) continue;
      VEIL_UNROLL for (size_t i = 0; i < kVectors; i++) sums[2 * i + p].addScaled(
          load(job.addends[p] + start + first + i * kLanes), addendWeight);
    }
    sums.finish(modulus);
    VEIL_UNROLL for (size_t i = 0; i < kSumsInRegisters; i++) {
      storePermuted(key.sums[i % 2], start + first + i / 2 * kLanes, modulus.reduce(divide(sums[i])),
                    key.permutation);
    }
  }
}

void keyProductTile(const Prime& prime, const KeyProduct& job, Node node) {
  const uint32_t* const nextTwiddles = LaneTwiddles(prime.forward, node.start + kTileSize).pairs;
  // Keys come from main memory. The first one's next tile arrives during these butterflies, and each of the
  // others during the products with the one before.
  const uint32_t* const nextTile = keyTile(job.keys[0], node.start + kTileSize);
  const uint32_t* tiles[kMaxDigits];
  for (size_t digit = 0; digit < job.digits.size(); digit++) {
    uint32_t* const residues = job.scratch + digit * job.scratchStride + node.start;
    tiles[digit] = digit == job.ownDigit ? job.ownRow + node.start : residues;
    if (digit == job.ownDigit) continue;
    prefetchTile(nextTwiddles + digit % 2 * kTileSize);
    finishDigit(prime, node, residues, nextTile + digit * kKeyTileSize);
  }
  for (size_t k = 0; k < job.keys.size(); k++) {
    const uint32_t* const laterKey =
        k + 1 < job.keys.size() ? keyTile(job.keys[k + 1], node.start) : nextTile;
    multiplyTiles(prime, job, job.keys[k], tiles, node.start, laterKey);
  }
}

void keyProductNode(const Prime& prime, const KeyProduct& job, Node node) {
  if (node.size == kTileSize) return keyProductTile(prime, job, node);
  const auto scratch = [&](size_t digit) { return job.scratch + digit * job.scratchStride; };
  const auto skippingOwn = [&](size_t digit) { return digit == job.ownDigit ? digit + 1 : digit; };
  const unsigned layers = node.passLayers();
  for (size_t digit = skippingOwn(0), next; digit < job.digits.size(); digit = next) {
    next = skippingOwn(digit + 1);
    if (node.size == prime.degree) {
      convert(prime, job.digits[digit], scratch(digit));
    } else {
      const RowSource source{scratch(digit), scratch(next < job.digits.size() ? next : digit)};
      pass<Direction::kForward>(prime, node, layers, source, RowSink{scratch(digit)});
    }
  }
  for (size_t i = 0; i < size_t{1} << layers; i++) keyProductNode(prime, job, node.descendant(layers, i));
}

void keyProduct(const Prime& prime, const KeyProduct& job) { keyProductNode(prime, job, Node::root(prime)); }
