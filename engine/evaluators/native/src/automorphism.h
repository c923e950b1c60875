#pragma once

#include "context.h"

namespace veil {

/** The map X → X^(3^step) on rows in NTT form, which moves the slots `step` to the left. */
class Automorphism {
 public:
  Automorphism(const Context&, int64_t step);

  /** `out` is another row than `in`. */
  void apply(const uint32_t* in, uint32_t* out) const;

 private:
  const Context& context_;
  /** As `Kernels::permute` takes them. */
  std::vector<uint32_t> firstSources_, patterns_;
};

}  // namespace veil
