// The loops of `loops.h` as functions for JavaScript. Slots and noise each take three arguments.
#pragma once

#include "../loops.h"
#include "../products.h"
#include "call.h"

namespace veil {

inline Slots slotsAt(const Call& call, size_t index) {
  return {call.numbers(index), call.number(index + 1), call.number(index + 2)};
}

template <class Fill>
napi_value fillTarget(const Call& call) {
  Fill()(call.numbers(0), slotsAt(call, 1), call);
  return nullptr;
}

/** A function whose first arguments are a target and a source. */
template <class Fill>
napi_property_descriptor filling(const char* name, Fill) {
  return property(name, guarded<fillTarget<Fill>>);
}

inline napi_value fillDots(const Call& call) {
  fourDots(call.numbers(0), call.numbers(1), call.numbers(2));
  return nullptr;
}

/**
 * One list holds the targets, their tables and the terms, since reading a second could take the first's
 * memory away.
 */
inline napi_value fillProducts(const Call& call) {
  const size_t count = call.count(0);
  const auto lists = call.numberLists(1);
  require(2 * count <= lists.size(), "The operands differ in length.");
  const Lists all(lists);
  sumProducts(all.first(count), all.subspan(2 * count), all.subspan(count, count));
  return nullptr;
}

inline napi_value fillBlock(const Call& call) {
  blockDots(call.floats(0), call.floats(1), call.floats(2), call.words(3), call.words(4));
  return nullptr;
}

inline void defineLoops(napi_env env, napi_value exports) {
  using T = std::span<double>;
  using C = const Call&;
  const napi_property_descriptor functions[] = {
      filling("addParts", [](T t, Slots s, C c) { addParts(t, s, slotsAt(c, 4)); }),
      filling("addProduct", [](T t, Slots s, C c) { addProduct(t, s, c.numbers(4)); }),
      filling("multiplySlots", [](T t, Slots s, C c) { multiplySlots(t, s, slotsAt(c, 4)); }),
      filling("moveWithNoise",
              [](T t, Slots s, C c) {
                moveWithNoise(t, s, size_t(c.integer(4)), {c.numbers(5), c.numbers(6), c.number(7)});
              }),
      property("fourDots", guarded<fillDots>),
      property("sumProducts", guarded<fillProducts>),
      property("blockDots", guarded<fillBlock>),
  };
  Call::check(napi_define_properties(env, exports, std::size(functions), functions));
}

}  // namespace veil
