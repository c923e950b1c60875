// Four lanes in the vector extension of GCC and Clang, which becomes NEON, SSE2 or scalar code.
#include "prelude.h"

namespace veil::portable {

constexpr size_t kLanes = 4;
using Vector = uint32_t __attribute__((vector_size(16)));
using Wide = uint64_t __attribute__((vector_size(16)));

VEIL_INLINE Vector minimum(Vector a, Vector b) { return a < b ? a : b; }

/** The 64-bit products of the even lanes. Compilers do not find the one instruction that does it. */
VEIL_INLINE Wide multiplyEven(Vector a, Vector b) {
#if defined(__x86_64__)
  return Wide(_mm_mul_epu32(__m128i(a), __m128i(b)));
#elif defined(__aarch64__)
  return Wide(vmull_u32(vmovn_u64(uint64x2_t(a)), vmovn_u64(uint64x2_t(b))));
#else
  return Wide{uint64_t{a[0]} * b[0], uint64_t{a[2]} * b[2]};
#endif
}

/** Moves the odd lanes to where `multiplyEven` reads. */
VEIL_INLINE Vector oddLanes(Vector a) { return Vector(Wide(a) >> 32); }

/** The upper 32 bits of the even and the odd lanes' products, back in their lanes. */
VEIL_INLINE Vector highHalves(Wide even, Wide odd) { return Vector(even >> 32 | (odd & 0xffffffff00000000)); }

/** Lane i of the result is lane `lanes[i]`, modulo their number, of `a`. */
VEIL_INLINE Vector pick(Vector a, Vector lanes) {
  lanes &= 3;
  return Vector{a[lanes[0]], a[lanes[1]], a[lanes[2]], a[lanes[3]]};
}

VEIL_INLINE void transpose(Vector rows[kLanes]) {
  const Vector a = rows[0], b = rows[1], c = rows[2], d = rows[3];
  VEIL_UNROLL for (size_t i = 0; i < kLanes; i++) rows[i] = Vector{a[i], b[i], c[i], d[i]};
}

#include "table.h"

}  // namespace veil::portable

constinit const veil::Kernels veil::kPortableKernels = portable::table("portable");
