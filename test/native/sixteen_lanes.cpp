// The kernels at AVX-512's width in plain C++, so that a processor without it tests their lanes and tiles
// too.
#include "kernels/prelude.h"
#include "support.h"

namespace veil::sixteen {

constexpr size_t kLanes = 16;
using Vector = uint32_t __attribute__((vector_size(64)));
using Wide = uint64_t __attribute__((vector_size(64)));

VEIL_NOINLINE Vector minimum(const Vector& a, const Vector& b) { return a < b ? a : b; }

VEIL_NOINLINE Wide multiplyEven(const Vector& a, const Vector& b) {
  return (Wide(a) & 0xffffffff) * (Wide(b) & 0xffffffff);
}

VEIL_NOINLINE Vector oddLanes(const Vector& a) { return Vector(Wide(a) >> 32); }

VEIL_NOINLINE Vector highHalves(const Wide& even, const Wide& odd) {
  return Vector(even >> 32 | (odd & 0xffffffff00000000));
}

VEIL_NOINLINE Vector pick(const Vector& a, const Vector& lanes) {
  Vector picked;
  for (size_t i = 0; i < kLanes; i++) picked[i] = a[lanes[i] % kLanes];
  return picked;
}

VEIL_NOINLINE void transpose(Vector rows[kLanes]) {
  for (size_t i = 0; i < kLanes; i++) {
    for (size_t j = 0; j < i; j++) {
      const uint32_t below = rows[i][j];
      rows[i][j] = rows[j][i];
      rows[j][i] = below;
    }
  }
}

#include "kernels/table.h"

}  // namespace veil::sixteen

std::vector<const veil::Kernels*> veil::test::testedKernels() {
  static constexpr Kernels kSixteenLanes = sixteen::table("sixteen lanes");
  std::vector<const Kernels*> kernels = supportedKernels();
  if (kernels[0]->lanes < sixteen::kLanes) kernels.push_back(&kSixteenLanes);
  return kernels;
}
