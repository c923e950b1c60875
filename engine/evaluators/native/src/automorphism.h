#pragma once

#include "context.h"

namespace veil {

/** The exponent of an automorphism X → X^element: an odd number modulo twice the ring degree. */
struct GaloisElement {
  uint32_t value;

  /** Moves the slots `step` to the left. A step may be negative. */
  static GaloisElement rotation(const Context&, int64_t step);
  static GaloisElement conjugation(const Context&);
  GaloisElement inverse(const Context&) const;
};

/** An automorphism on rows in NTT form. */
class Automorphism {
 public:
  Automorphism(const Context&, GaloisElement);

  Permutation permutation() const { return {targets_.data(), patterns_.data()}; }

 private:
  std::vector<uint32_t> targets_, patterns_;
};

}  // namespace veil
