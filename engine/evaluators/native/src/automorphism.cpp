#include "automorphism.h"

#include "modular.h"

namespace veil {

GaloisElement GaloisElement::rotation(const Context& context, int64_t step) {
  const size_t slots = context.ring.degree() / 2;
  require(step != 0 && std::abs(step) < int64_t(slots), "A rotation moves by 1 to ", slots - 1,
          " slots, either way.");
  return {powerMod(3, uint64_t(step) % slots, uint32_t(4 * slots))};
}

GaloisElement GaloisElement::conjugation(const Context& context) {
  return {uint32_t(2 * context.ring.degree() - 1)};
}

GaloisElement GaloisElement::inverse(const Context& context) const {
  // The elements form a group whose order is the ring degree.
  const size_t degree = context.ring.degree();
  return {powerMod(value, degree - 1, uint32_t(2 * degree))};
}

Automorphism::Automorphism(const Context& context, GaloisElement galois) {
  const Ring& ring = context.ring;
  const size_t degree = ring.degree(), lanes = context.kernels.lanes, element = galois.value;
  // Position i holds the value at the root to the power 2 · reversed(i) + 1, which is multiplied by the
  // element. A lane's number is that power's top bits, so a vector stays whole, and where its first lane
  // comes from decides the rest.
  targets_.resize(degree / lanes);
  for (size_t v = 0; v < targets_.size(); v++) {
    const size_t power = (2 * ring.reversed(v * lanes) + 1) * element;
    const size_t source = ring.reversed(power / 2 & (degree - 1));
    targets_[source / lanes] = uint32_t(v * lanes + source % lanes);
  }
  patterns_.resize(lanes * lanes);
  for (size_t first = 0; first < lanes; first++) {
    for (size_t lane = 0; lane < lanes; lane++) {
      const size_t source = ring.reversed(first) + ring.reversed(lane) * element;
      patterns_[first * lanes + lane] = uint32_t(ring.reversed(source & (degree - 1)));
    }
  }
}

}  // namespace veil
