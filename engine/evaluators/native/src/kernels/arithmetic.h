// Modular arithmetic on vectors. Every prime q is under 2³⁰, so a lane holds any value under 4q, and values
// are reduced only as far as the next step needs.

/** Unlike a `memcpy`, a store through this type tells the compiler that no pointer or size has changed. */
typedef Vector Unaligned __attribute__((aligned(4)));

VEIL_INLINE Vector load(const uint32_t* from) { return *reinterpret_cast<const Unaligned*>(from); }

VEIL_INLINE void store(uint32_t* to, Vector value) { *reinterpret_cast<Unaligned*>(to) = value; }

VEIL_INLINE Vector broadcast(uint32_t value) { return Vector{} + value; }

/** Keeps the compiler from regrouping a sum that is used twice, which costs a butterfly an instruction. */
VEIL_INLINE Vector settled(Vector value) {
#if defined(__x86_64__) && !defined(VEIL_SANITIZED)
  asm("" : "+v"(value));
#endif
  return value;
}

constexpr size_t kLineResidues = 64 / sizeof(uint32_t);
/** How far ahead a loop prefetches when it reads more rows at once than the processor follows by itself. */
constexpr size_t kStreamLead = 256;

/** The barrier keeps the compiler from gathering prefetches into a burst, which stalls the arithmetic. */
VEIL_INLINE void prefetch(const uint32_t* line) {
  __builtin_prefetch(line);
  asm volatile("");
}

/**
 * Reduces a value under 2 · bound to under `bound`. If it is already under, the difference wraps around and
 * is larger.
 */
VEIL_INLINE Vector reduceOnce(Vector value, Vector bound) { return minimum(value, value - bound); }

/** A `Factor` in each lane. */
struct Factors {
  Vector value, quotient, oddQuotient;
};

VEIL_INLINE Factors broadcast(const Factor& factor) {
  const Vector quotient = broadcast(factor.quotient);
  return {broadcast(factor.value), quotient, quotient};
}

struct Modulus {
  Vector q, twoQ;

  VEIL_INLINE explicit Modulus(const Prime& prime) : q(broadcast(prime.value)), twoQ(q + q) {}

  /** Shoup's product: from any 32-bit value to under 2q. */
  VEIL_INLINE Vector multiply(Vector x, const Factors& w) const {
    const Vector estimate = highHalves(multiplyEven(x, w.quotient), multiplyEven(oddLanes(x), w.oddQuotient));
    return settled(x * w.value - estimate * q);
  }

  /** Reduces a value under 4q to under q. */
  VEIL_INLINE Vector reduce(Vector x) const { return reduceOnce(reduceOnce(x, twoQ), q); }
};

/**
 * A sum of products in 64 bits a lane. `fold` brings it from under 4q · 2³² to under 2q · 2³², which leaves
 * room for products that total 8q², since 4q < 2³².
 */
struct ProductSum {
  Wide even, odd;

  VEIL_INLINE void add(Vector a, Vector b) {
    even += multiplyEven(a, b);
    odd += multiplyEven(oddLanes(a), oddLanes(b));
  }

  /** `factor` is the same in every lane. */
  VEIL_INLINE void addScaled(Vector a, Vector factor) {
    even += multiplyEven(a, factor);
    odd += multiplyEven(oddLanes(a), factor);
  }

  VEIL_INLINE void fold(const Modulus& modulus) {
    const Vector bound = Vector(Wide(modulus.twoQ) << 32);
    even = Wide(reduceOnce(Vector(even), bound));
    odd = Wide(reduceOnce(Vector(odd), bound));
  }
};

/** Sums that grow in step, and are folded only when they must be. Sizes are in units of 2³⁰ · q. */
template <size_t Count>
class ProductSums {
 public:
  /** `offset` is under q. */
  VEIL_INLINE explicit ProductSums(uint32_t offset = 0) {
    VEIL_UNROLL for (ProductSum& sum : sums_) sum = {Wide{} + offset, Wide{} + offset};
  }

  VEIL_INLINE ProductSum& operator[](size_t index) { return sums_[index]; }

  /** Makes room in each sum for a product of `units`, by folding them if it must. */
  VEIL_INLINE void reserve(size_t units, const Modulus& modulus) {
    if (used_ + units > 2 * kFolded) [[unlikely]]
      finish(modulus);
    used_ += units;
  }

  /** Folds the sums if it must, so that each is small enough for Montgomery's division. */
  VEIL_INLINE void finish(const Modulus& modulus) {
    if (used_ <= kFolded) return;
    VEIL_UNROLL for (ProductSum& sum : sums_) sum.fold(modulus);
    used_ = kFolded;
  }

 private:
  static constexpr size_t kFolded = 8;
  ProductSum sums_[Count];
  size_t used_ = 0;
};

/** Half the registers: AVX-512 has 32, and the others 16 or more. */
constexpr size_t kSumsInRegisters = kLanes == 16 ? 8 : 4;

/** Montgomery's division by 2³², from a `ProductSum` under 2q · 2³² to under 3q. */
struct Montgomery {
  Modulus modulus;
  Vector wordInverse;

  VEIL_INLINE explicit Montgomery(const Prime& prime)
      : modulus(prime), wordInverse(broadcast(prime.wordInverse)) {}

  VEIL_INLINE Vector operator()(const ProductSum& sum) const {
    const Wide even = sum.even - multiplyEven(Vector(multiplyEven(Vector(sum.even), wordInverse)), modulus.q);
    const Wide odd = sum.odd - multiplyEven(Vector(multiplyEven(Vector(sum.odd), wordInverse)), modulus.q);
    // The halves lie between −q and 2q.
    return highHalves(even, odd) + modulus.q;
  }
};

/** Takes a `ProductSum` under 2q · 2³² to under q: Montgomery's division, then a product that undoes it. */
struct SumReducer {
  Montgomery divide;
  Factors twoTo32;

  VEIL_INLINE explicit SumReducer(const Prime& prime) : divide(prime), twoTo32(broadcast(prime.twoTo32)) {}

  VEIL_INLINE Vector operator()(const ProductSum& sum) const {
    return reduceOnce(divide.modulus.multiply(divide(sum), twoTo32), divide.modulus.q);
  }
};
