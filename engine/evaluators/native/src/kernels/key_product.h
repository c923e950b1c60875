// The heart of a key switch, where a prediction spends most of its time: bring every digit to one output
// prime, transform it, and sum its products with each key. All the digits descend the NTT's tree together.
// Twiddles are thus read once, a finished tile meets the keys while in the first cache, and the sums never
// leave registers. A key is stored in the order of reading: by tile, then digit, then polynomial, and
// transposed as the tiles are.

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
      transposeSquares(tile);
      storeBlock<1>(key + (t * keyDigits + digit) * kKeyTileSize + p * kLanes, tile, 2 * kLanes);
    }
  }
}

VEIL_INLINE const uint32_t* keyTile(const KeyProduct::Key& key, size_t start) {
  return key.residues + start / kTileSize * key.digits * kKeyTileSize;
}

/** Inlined, its twiddles would be hoisted out of the loop over digits, only to be spilled. */
VEIL_NOINLINE void finishDigit(const Prime& prime, Node node, uint32_t* residues, const uint32_t* laterKey) {
  Block tile;
  loadBlock(tile, residues);
  forwardTile(tile, Modulus(prime), prime.forward, node, laterKey);
  storeBlock(residues, tile);
}

/** The digits' tiles are transposed and under 2q, so each product is under 2q². */
VEIL_NOINLINE void multiplyTiles(const Prime& prime, const KeyProduct& job, const KeyProduct::Key& key,
                                 size_t start, const uint32_t* const addends[2], const uint32_t* laterKey) {
  constexpr size_t kVectors = kSumsInRegisters / 2;
  const Montgomery divide(prime);
  const Modulus& modulus = divide.modulus;
  const uint32_t* const factors = keyTile(key, start);
  Block tiles[2];
  for (size_t first = 0; first < kTileVectors; first += kVectors) {
    ProductSums<kSumsInRegisters> sums;
    for (size_t digit = 0; digit < job.digits.size(); digit++) {
      const uint32_t* const from = job.scratch + digit * job.scratchStride + start + first * kLanes;
      const size_t at = digit * kKeyTileSize + 2 * first * kLanes;
      sums.reserve(2, modulus);
      VEIL_UNROLL for (size_t i = 0; i < kSumsInRegisters; i++) {
        sums[i].add(load(from + i / 2 * kLanes), load(factors + at + i * kLanes));
        if (i * kLanes % kLineResidues == 0) prefetch(laterKey + at + i * kLanes);
      }
    }
    sums.finish(modulus);
    VEIL_UNROLL for (size_t i = 0; i < kSumsInRegisters; i++) tiles[i % 2][first + i / 2] = divide(sums[i]);
  }
  const size_t nextTarget = key.permutation.targets[((start + kTileSize) & (prime.degree - 1)) / kLanes];
  for (size_t p = 0; p < 2; p++) {
    // A permutation takes a tile to a tile.
    prefetchTile(key.sums[p] + nextTarget / kTileSize * kTileSize);
    transposeSquares(tiles[p]);
    VEIL_UNROLL for (size_t i = 0; i < kTileVectors; i++) {
      const Vector sum = addends[p] ? tiles[p][i] + load(addends[p] + i * kLanes) : tiles[p][i];
      storePermuted(key.sums[p], start + i * kLanes, modulus.reduce(sum), key.permutation);
    }
  }
}

/** A tile of an addend times its factor, under q. Null if there is no addend. */
VEIL_INLINE const uint32_t* addendTile(const Prime& prime, const KeyProduct& job, size_t p, size_t start,
                                       uint32_t* scaled) {
  if (!job.addends[p]) return nullptr;
  const uint32_t* const tile = job.addends[p] + start;
  prefetchTile(tile + kTileSize);
  if (job.addendFactor.value == 1) return tile;
  const Modulus modulus(prime);
  const Factors factors = broadcast(job.addendFactor);
  for (size_t i = 0; i < kTileSize; i += kLanes)
    store(scaled + i, reduceOnce(modulus.multiply(load(tile + i), factors), modulus.q));
  return scaled;
}

void keyProductTile(const Prime& prime, const KeyProduct& job, Node node) {
  const uint32_t* const nextTwiddles = LaneTwiddles(prime.forward, node.start + kTileSize).pairs;
  prefetchTile(nextTwiddles);
  prefetchTile(nextTwiddles + kTileSize);
  // Keys come from main memory. The first one's next tile arrives during these butterflies, and each of the
  // others during the products with the one before.
  const uint32_t* const nextTile = keyTile(job.keys[0], node.start + kTileSize);
  const uint32_t* laterKey = nextTile;
  for (size_t digit = 0; digit < job.digits.size(); digit++, laterKey += kKeyTileSize) {
    uint32_t* const residues = job.scratch + digit * job.scratchStride + node.start;
    if (digit != job.ownDigit) {
      finishDigit(prime, node, residues, laterKey);
      continue;
    }
    Block tile;
    loadBlock(tile, job.ownRow + node.start);
    prefetchTile(job.ownRow + node.start + kTileSize);
    transposeSquares(tile);
    prefetchTile(laterKey);
    storeBlock(residues, tile);
    prefetchTile(laterKey + kTileSize);
  }
  alignas(64) uint32_t scaled[2][kTileSize];
  const uint32_t* const addends[] = {addendTile(prime, job, 0, node.start, scaled[0]),
                                     addendTile(prime, job, 1, node.start, scaled[1])};
  for (size_t k = 0; k < job.keys.size(); k++) {
    laterKey = k + 1 < job.keys.size() ? keyTile(job.keys[k + 1], node.start) : nextTile;
    multiplyTiles(prime, job, job.keys[k], node.start, addends, laterKey);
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
