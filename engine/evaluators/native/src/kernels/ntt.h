// The negacyclic NTT with Harvey's lazy butterflies ("Faster arithmetic for number-theoretic transforms",
// 2014). It walks the tree of `Twiddles` depth first, so that the data soon fits the first cache. Each pass
// does up to four layers on sixteen vectors at a time: fewer would leave the multipliers waiting for one
// another's results. The last pass takes a tile and transposes it halfway, so no butterfly ever crosses
// lanes.

constexpr unsigned kBlockLayers = std::countr_zero(kTileVectors);
constexpr unsigned kFirstLaneLayer = kBlockLayers - std::countr_zero(kLanes);
/** Far enough to cover the wait for main memory, and near enough to stay in the first cache. */
constexpr size_t kPrefetchResidues = 2048;
constexpr size_t kTileSize = kTileVectors * kLanes;
constexpr size_t kButterflies = kTileVectors / 2;
using Block = Vector[kTileVectors];

/** The twiddles of the subtree at `root`, the same in every lane. */
struct NodeTwiddles {
  const Factor* nodes;
  size_t root;

  VEIL_INLINE Factors at(size_t layer, size_t index) const {
    return broadcast(nodes[(root << layer) + index]);
  }
};

/** The twiddles of a transposed tile, in whose squares every lane is a subtree. */
struct LaneTwiddles {
  static constexpr size_t kSquares = kTileVectors / kLanes;
  const uint32_t* pairs;

  VEIL_INLINE LaneTwiddles(const Twiddles& twiddles, size_t tileStart)
      : pairs(twiddles.tiles + tileStart / kTileSize * (kTileVectors - kSquares) * 2 * kLanes) {}

  VEIL_INLINE const uint32_t* later() const { return pairs + kPrefetchResidues; }

  VEIL_INLINE Factors at(size_t layer, size_t index) const {
    const uint32_t* pair = pairs + ((size_t{1} << layer) - kSquares + index) * 2 * kLanes;
    return {load(pair), load(pair + kLanes), load(pair + kLanes + 1)};
  }
};

/** Reads runs of `Run` adjacent vectors, which start `stride` residues apart. */
template <size_t Run = kTileVectors>
VEIL_INLINE void loadBlock(Block& block, const uint32_t* from, size_t stride = 0) {
  VEIL_UNROLL for (size_t i = 0; i < kTileVectors; i++) block[i] =
      load(from + i / Run * stride + i % Run * kLanes);
}

template <size_t Run = kTileVectors>
VEIL_INLINE void storeBlock(uint32_t* to, const Block& block, size_t stride = 0) {
  VEIL_UNROLL for (size_t i = 0; i < kTileVectors; i++)
      store(to + i / Run * stride + i % Run * kLanes, block[i]);
}

VEIL_INLINE void transposeSquares(Block& block) {
  VEIL_UNROLL for (size_t i = 0; i < kTileVectors; i += kLanes) transpose(block + i);
}

/** Prefetches the lines of a tile that fall to one of `steps` equal steps. */
VEIL_INLINE void prefetchShare(const uint32_t* tile, size_t step, size_t steps) {
  constexpr size_t kLines = kTileSize / kLineResidues;
  VEIL_UNROLL for (size_t line = step * kLines / steps; line < (step + 1) * kLines / steps; line++) {
    prefetch(tile + line * kLineResidues);
  }
}

VEIL_INLINE void prefetchTile(const uint32_t* tile) { prefetchShare(tile, 0, 1); }

/** Which two vectors of a block meet in a layer's butterfly, and in which of the layer's nodes. */
struct Butterfly {
  size_t layer, node, top, bottom;

  VEIL_INLINE Butterfly(size_t inLayer, size_t index) : layer(inLayer) {
    const size_t distance = kButterflies >> layer;
    node = index / distance;
    top = index + node * distance;
    bottom = top + distance;
  }
};

/**
 * Cooley–Tukey layers from `First` up to `End`. Values enter and leave under 4q. Between butterflies it
 * prefetches a tile's worth of `upcoming`, so that memory is kept busy as evenly as the multipliers.
 */
template <size_t First, size_t End>
VEIL_INLINE void forwardLayers(Block& v, const Modulus& modulus, const auto& twiddles,
                               const uint32_t* upcoming) {
  VEIL_UNROLL for (size_t step = 0; step < (End - First) * kButterflies; step++) {
    const Butterfly at(First + step / kButterflies, step % kButterflies);
    const Vector x = reduceOnce(v[at.top], modulus.twoQ);
    const Vector y = modulus.multiply(v[at.bottom], twiddles.at(at.layer, at.node));
    v[at.top] = x + y;
    v[at.bottom] = x + modulus.twoQ - y;
    prefetchShare(upcoming, step, (End - First) * kButterflies);
  }
}

/** Gentleman–Sande layers, each of which undoes one of those and doubles. Values enter and leave under 2q. */
template <size_t First, size_t End>
VEIL_INLINE void inverseLayers(Block& v, const Modulus& modulus, const auto& twiddles,
                               const uint32_t* upcoming) {
  VEIL_UNROLL for (size_t step = 0; step < (End - First) * kButterflies; step++) {
    const Butterfly at(End - 1 - step / kButterflies, step % kButterflies);
    const Vector x = v[at.top], y = v[at.bottom];
    v[at.top] = reduceOnce(x + y, modulus.twoQ);
    v[at.bottom] = modulus.multiply(x + modulus.twoQ - y, twiddles.at(at.layer, at.node));
    prefetchShare(upcoming, step, (End - First) * kButterflies);
  }
}

/** A subtree: its number, and the stretch of the row that it covers. */
struct Node {
  size_t number, start, size;

  VEIL_INLINE static Node root(const Prime& prime) { return {1, 0, prime.degree}; }

  /** Shares the layers above the tiles evenly among the fewest passes. */
  VEIL_INLINE unsigned passLayers() const {
    const unsigned layers = unsigned(std::countr_zero(size / kTileSize));
    const unsigned share = layers / ((layers + kBlockLayers - 1) / kBlockLayers);
    // Vectors that are a multiple of 4 KB apart fall in one set of the first cache, which cannot hold
    // sixteen.
    return size >> share >= 1024 ? std::min(share, 3u) : share;
  }

  VEIL_INLINE Node descendant(unsigned layers, size_t index) const {
    return {(number << layers) + index, start + index * (size >> layers), size >> layers};
  }
};

enum class Direction { kForward, kInverse };

/** Where a pass finds a block in a row, and where it would be if each block's vectors lay together. */
struct Place {
  size_t start, stride, gathered;
};

struct RowSource {
  const uint32_t* row;
  /** The pass prefetches its node's stretch of this row. */
  const uint32_t* upcoming;

  template <size_t Run>
  VEIL_INLINE void read(Block& block, Place place) const {
    loadBlock<Run>(block, row + place.start, place.stride);
  }
};

struct RowSink {
  uint32_t* row;

  template <size_t Run>
  VEIL_INLINE void write(Block& block, Place place) const {
    storeBlock<Run>(row + place.start, block, place.stride);
  }
};

/** Does the top `layers` layers of a node's butterflies, reading from `source` and writing to `sink`. */
template <Direction Way, unsigned Layers = kBlockLayers, class Source, class Sink>
VEIL_NOINLINE void pass(const Prime& prime, Node node, unsigned layers, const Source source,
                        const Sink sink) {
  if constexpr (Layers > 1) {
    if (layers < Layers) return pass<Way, Layers - 1>(prime, node, layers, source, sink);
  }
  constexpr size_t kRun = kTileVectors >> Layers;
  const Modulus modulus(prime);
  const NodeTwiddles twiddles{(Way == Direction::kForward ? prime.forward : prime.inverse).nodes,
                              node.number};
  for (Place place{node.start, node.size >> Layers, node.start}; place.gathered < node.start + node.size;
       place.start += kRun * kLanes, place.gathered += kTileSize) {
    Block block;
    source.template read<kRun>(block, place);
    if constexpr (Way == Direction::kForward) {
      forwardLayers<0, Layers>(block, modulus, twiddles, source.upcoming + place.gathered);
    } else {
      inverseLayers<0, Layers>(block, modulus, twiddles, source.upcoming + place.gathered);
    }
    sink.template write<kRun>(block, place);
  }
}

/** Finishes one tile, and leaves it transposed and under 2q. Prefetches two tiles' worth of `upcoming`. */
VEIL_INLINE void forwardTile(Block& tile, const Modulus& modulus, const Twiddles& twiddles, Node node,
                             const uint32_t* upcoming) {
  forwardLayers<0, kBlockLayers>(tile, modulus, NodeTwiddles{twiddles.nodes, node.number}, upcoming);
  transposeSquares(tile);
  forwardLayers<kFirstLaneLayer, kBlockLayers>(tile, modulus, LaneTwiddles(twiddles, node.start),
                                               upcoming + kTileSize);
  VEIL_UNROLL for (Vector& vector : tile) vector = reduceOnce(vector, modulus.twoQ);
}

void forwardNode(const Prime& prime, Node node, const uint32_t* in, uint32_t* out, const uint32_t* upcoming) {
  if (node.size == kTileSize) {
    const Modulus modulus(prime);
    Block tile;
    loadBlock(tile, in + node.start);
    forwardTile(tile, modulus, prime.forward, node, LaneTwiddles(prime.forward, node.start).later());
    VEIL_UNROLL for (Vector& vector : tile) vector = reduceOnce(vector, modulus.q);
    transposeSquares(tile);
    return storeBlock(out + node.start, tile);
  }
  const unsigned layers = node.passLayers();
  pass<Direction::kForward>(prime, node, layers, RowSource{in, upcoming}, RowSink{out});
  for (size_t i = 0; i < size_t{1} << layers; i++)
    forwardNode(prime, node.descendant(layers, i), out, out, upcoming);
}

void inverseNode(const Prime& prime, Node node, const uint32_t* in, uint32_t* out) {
  if (node.size == kTileSize) {
    const Modulus modulus(prime);
    const LaneTwiddles twiddles(prime.inverse, node.start);
    Block tile;
    loadBlock(tile, in + node.start);
    prefetchTile(in + node.start + 2 * kTileSize);
    transposeSquares(tile);
    inverseLayers<kFirstLaneLayer, kBlockLayers>(tile, modulus, twiddles, twiddles.later());
    transposeSquares(tile);
    inverseLayers<0, kBlockLayers>(tile, modulus, NodeTwiddles{prime.inverse.nodes, node.number},
                                   twiddles.later() + kTileSize);
    return storeBlock(out + node.start, tile);
  }
  const unsigned layers = node.passLayers();
  for (size_t i = 0; i < size_t{1} << layers; i++) inverseNode(prime, node.descendant(layers, i), in, out);
  pass<Direction::kInverse>(prime, node, layers, RowSource{out, out}, RowSink{out});
}

void forward(const Prime& prime, const uint32_t* in, uint32_t* out) {
  forwardNode(prime, Node::root(prime), in, out, out);
}

void forwardColumnsOf(const Prime& prime, Node node, size_t columns, uint32_t* row) {
  if (node.size == columns) {
    const Modulus modulus(prime);
    for (size_t i = node.start; i < node.start + columns; i += kLanes)
      store(row + i, modulus.reduce(load(row + i)));
    return;
  }
  const unsigned left = unsigned(std::countr_zero(node.size / columns));
  const unsigned layers = node.size > kTileSize ? std::min(left, node.passLayers()) : left;
  pass<Direction::kForward>(prime, node, layers, RowSource{row, row}, RowSink{row});
  for (size_t i = 0; i < size_t{1} << layers; i++)
    forwardColumnsOf(prime, node.descendant(layers, i), columns, row);
}

void forwardColumns(const Prime& prime, size_t columns, uint32_t* row) {
  forwardColumnsOf(prime, Node::root(prime), columns, row);
}

VEIL_INLINE Vector signed24(Vector low) { return (low ^ 0x800000u) - 0x800000u; }

/** Writes c[0] to c[period], the last of which is 0. */
VEIL_INLINE void unpackCoefficients(const CompactPlain& plain, uint32_t* out) {
  const size_t quarter = plain.period / 4;
  for (size_t j = 0; j < quarter; j += kLanes) {
    Vector last{};
    VEIL_UNROLL for (size_t k = 0; k < 3; k++) {
      const Vector word = load(plain.words + k * quarter + j);
      store(out + k * quarter + j, signed24(word >> 8));
      last |= (word & 0xffu) << uint32_t(8 * k);
    }
    store(out + 3 * quarter + j, signed24(last));
  }
  for (size_t i = 0; i < plain.wide.size(); i += 2) out[plain.wide[i]] = plain.wide[i + 1];
  out[plain.period] = 0;
}

void forwardCompact(const Prime& prime, const CompactPlain& plain, uint32_t* out) {
  const Modulus modulus(prime);
  const size_t period = plain.period, half = prime.degree / 2, run = half / period;
  uint32_t* const coefficients = out + half;
  unpackCoefficients(plain, coefficients);
  // The root's butterfly gives c[j] + w · c[j + period], and c[j + period] is −c[period − j].
  const Factors twiddle = broadcast(prime.forward.nodes[1]);
  uint32_t* const dense = out + half - period;
  for (size_t j = 0; j < period; j += kLanes) {
    const Vector mirror = reversed(load(coefficients + period - j - (kLanes - 1)));
    store(dense + j, load(coefficients + j) + modulus.q + modulus.multiply(modulus.q - mirror, twiddle));
  }
  if (run > 1) {
    // A shorter period has a coefficient only at each multiple of `run`. The writes never pass the reads.
    const PlainRow runs{dense, unsigned(std::countr_zero(run)), false};
    for (size_t j = 0; j < half; j += kLanes) {
      const Vector startsRun = Vector(((laneNumbers() + uint32_t(j)) & uint32_t(run - 1)) == 0);
      store(out + j, loadPlain(runs, j) & startsRun);
    }
  }
  forwardNode(prime, Node::root(prime).descendant(1, 0), out, out, out);
}
