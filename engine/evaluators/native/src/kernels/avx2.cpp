// Eight lanes. `portable.cpp` says what each primitive does.
#if defined(__x86_64__)
#include "prelude.h"

VEIL_BEGIN_TARGET("avx2")
namespace veil::avx2 {

constexpr size_t kLanes = 8;
using Vector = uint32_t __attribute__((vector_size(32)));
using Wide = uint64_t __attribute__((vector_size(32)));

VEIL_INLINE Vector minimum(Vector a, Vector b) { return Vector(_mm256_min_epu32(__m256i(a), __m256i(b))); }

VEIL_INLINE Wide multiplyEven(Vector a, Vector b) { return Wide(_mm256_mul_epu32(__m256i(a), __m256i(b))); }

VEIL_INLINE Vector oddLanes(Vector a) { return Vector(_mm256_shuffle_epi32(__m256i(a), 0xf5)); }

VEIL_INLINE Vector highHalves(Wide even, Wide odd) {
  return Vector(_mm256_blend_epi32(__m256i(oddLanes(Vector(even))), __m256i(odd), 0xaa));
}

VEIL_INLINE Vector pick(Vector a, Vector lanes) {
  return Vector(_mm256_permutevar8x32_epi32(__m256i(a), __m256i(lanes)));
}

VEIL_INLINE void transpose(Vector rows[kLanes]) {
  __m256i a[kLanes], b[kLanes];
  VEIL_UNROLL for (size_t i = 0; i < kLanes; i += 2) {
    a[i] = _mm256_unpacklo_epi32(__m256i(rows[i]), __m256i(rows[i + 1]));
    a[i + 1] = _mm256_unpackhi_epi32(__m256i(rows[i]), __m256i(rows[i + 1]));
  }
  VEIL_UNROLL for (size_t i = 0; i < kLanes; i += 4) {
    b[i] = _mm256_unpacklo_epi64(a[i], a[i + 2]);
    b[i + 1] = _mm256_unpackhi_epi64(a[i], a[i + 2]);
    b[i + 2] = _mm256_unpacklo_epi64(a[i + 1], a[i + 3]);
    b[i + 3] = _mm256_unpackhi_epi64(a[i + 1], a[i + 3]);
  }
  VEIL_UNROLL for (size_t i = 0; i < 4; i++) {
    rows[i] = Vector(_mm256_permute2x128_si256(b[i], b[i + 4], 0x20));
    rows[i + 4] = Vector(_mm256_permute2x128_si256(b[i], b[i + 4], 0x31));
  }
}

#include "table.h"

}  // namespace veil::avx2
VEIL_END_TARGET

constinit const veil::Kernels veil::kAvx2Kernels = avx2::table("avx2");
#endif
