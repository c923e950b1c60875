#include "kernels.h"

namespace veil {

std::vector<const Kernels*> supportedKernels() {
  std::vector<const Kernels*> supported;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) supported.push_back(&kAvx512Kernels);
  if (__builtin_cpu_supports("avx2")) supported.push_back(&kAvx2Kernels);
#endif
  supported.push_back(&kPortableKernels);
  return supported;
}

}  // namespace veil
