// Sixteen lanes. `portable.cpp` says what each primitive does.
#if defined(__x86_64__)
#include "prelude.h"

VEIL_BEGIN_TARGET("avx512f")
namespace veil::avx512 {

constexpr size_t kLanes = 16;
using Vector = uint32_t __attribute__((vector_size(64)));
using Wide = uint64_t __attribute__((vector_size(64)));

VEIL_INLINE Vector minimum(Vector a, Vector b) { return Vector(_mm512_min_epu32(__m512i(a), __m512i(b))); }

VEIL_INLINE Wide multiplyEven(Vector a, Vector b) { return Wide(_mm512_mul_epu32(__m512i(a), __m512i(b))); }

VEIL_INLINE Vector oddLanes(Vector a) { return Vector(_mm512_shuffle_epi32(__m512i(a), _MM_PERM_DDBB)); }

VEIL_INLINE Vector highHalves(Wide even, Wide odd) {
  return Vector(_mm512_mask_shuffle_epi32(__m512i(odd), 0x5555, __m512i(even), _MM_PERM_DDBB));
}

VEIL_INLINE Vector pick(Vector a, Vector lanes) {
  return Vector(_mm512_permutexvar_epi32(__m512i(lanes), __m512i(a)));
}

VEIL_INLINE void transpose(Vector rows[kLanes]) {
  __m512i a[kLanes], b[kLanes];
  VEIL_UNROLL for (size_t i = 0; i < kLanes; i += 2) {
    a[i] = _mm512_unpacklo_epi32(__m512i(rows[i]), __m512i(rows[i + 1]));
    a[i + 1] = _mm512_unpackhi_epi32(__m512i(rows[i]), __m512i(rows[i + 1]));
  }
  VEIL_UNROLL for (size_t i = 0; i < kLanes; i += 4) {
    b[i] = _mm512_unpacklo_epi64(a[i], a[i + 2]);
    b[i + 1] = _mm512_unpackhi_epi64(a[i], a[i + 2]);
    b[i + 2] = _mm512_unpacklo_epi64(a[i + 1], a[i + 3]);
    b[i + 3] = _mm512_unpackhi_epi64(a[i + 1], a[i + 3]);
  }
  VEIL_UNROLL for (size_t i = 0; i < 4; i++) {
    const __m512i topEven = _mm512_shuffle_i32x4(b[i], b[i + 4], 0x88);
    const __m512i topOdd = _mm512_shuffle_i32x4(b[i], b[i + 4], 0xdd);
    const __m512i bottomEven = _mm512_shuffle_i32x4(b[i + 8], b[i + 12], 0x88);
    const __m512i bottomOdd = _mm512_shuffle_i32x4(b[i + 8], b[i + 12], 0xdd);
    rows[i] = Vector(_mm512_shuffle_i32x4(topEven, bottomEven, 0x88));
    rows[i + 4] = Vector(_mm512_shuffle_i32x4(topOdd, bottomOdd, 0x88));
    rows[i + 8] = Vector(_mm512_shuffle_i32x4(topEven, bottomEven, 0xdd));
    rows[i + 12] = Vector(_mm512_shuffle_i32x4(topOdd, bottomOdd, 0xdd));
  }
}

#include "table.h"

}  // namespace veil::avx512
VEIL_END_TARGET

constinit const veil::Kernels veil::kAvx512Kernels = avx512::table("avx512");
#endif
