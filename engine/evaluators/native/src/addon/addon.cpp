// The add-on that `addon.ts` describes. Values stay here, and JavaScript holds their numbers, which are never
// reused. Nothing is global, so each worker thread has evaluators of its own, and frees them when it ends.
#include <optional>
#include <unordered_map>
#include <variant>

#include "../arithmetic.h"
#include "../division.h"
#include "../encoder.h"
#include "../key_switch.h"
#include "../plain_sums.h"
#include "../wire.h"
#include "call.h"
#include "loop_calls.h"

namespace veil {
namespace {

/** A key is shared with the queued operations that use it. */
using SharedKey = std::shared_ptr<Key>;
using Value = std::variant<Ciphertext, Plaintext, SharedKey>;

struct Evaluator {
  Evaluator(size_t degree, std::span<const uint32_t> chain, const Kernels& kernels, size_t threads)
      : context(degree, chain, kernels, threads), encoder(context) {}

  Context context;
  Encoder encoder;
  std::unordered_map<int64_t, Value> values;
  int64_t lastHandle = 0;
};

/** What a JavaScript object wraps: its evaluator, or nothing once that is closed. */
using Slot = std::optional<Evaluator>;

constexpr napi_type_tag kSlotTag = {0x5665696c4e617469, 0x7665536c6f740001};

Slot& slotOf(const Call& call) {
  bool tagged = false;
  napi_check_object_type_tag(call.env, call.self, &kSlotTag, &tagged);
  require(tagged, "The receiver is not a native evaluator.");
  void* slot;
  Call::check(napi_unwrap(call.env, call.self, &slot));
  return *static_cast<Slot*>(slot);
}

/** A call to a method of an open evaluator. */
struct Method : Call {
  explicit Method(const Call& call) : Call(call), evaluator(open(slotOf(call))), context(evaluator.context) {}

  static Evaluator& open(Slot& slot) {
    require(slot.has_value(), "The evaluator is closed.");
    return *slot;
  }

  template <class Kind>
  Kind& find(double handle) const {
    const auto entry = evaluator.values.find(toInteger(handle));
    Kind* value = entry == evaluator.values.end() ? nullptr : std::get_if<Kind>(&entry->second);
    require(value != nullptr, "An operand is released, or of the wrong kind.");
    return *value;
  }

  template <class Kind>
  std::vector<Kind> all(size_t index) const {
    std::vector<Kind> found;
    for (const double handle : numbers(index)) found.push_back(find<Kind>(handle));
    return found;
  }

  const Ciphertext& ciphertext(size_t index) const { return find<Ciphertext>(number(index)); }
  const Plaintext& plaintext(size_t index) const { return find<Plaintext>(number(index)); }
  Key& key(size_t index) const { return *find<SharedKey>(number(index)); }

  /** Reads a sum's terms. Each is two handles, of which the second is 0 unless the term is a product. */
  std::vector<Summand> terms(size_t index) const {
    const std::span<const double> handles = numbers(index);
    std::vector<Summand> found;
    for (size_t i = 0; i + 1 < handles.size(); i += 2) {
      found.push_back({find<Ciphertext>(handles[i]), {}});
      if (handles[i + 1] != 0) found.back().right = find<Ciphertext>(handles[i + 1]);
    }
    return found;
  }

  SharedKey emptyKey(std::optional<GaloisElement> element = {}) const {
    return std::make_shared<Key>(context, count(0), count(1), element);
  }

  /** Stores a value, and returns its handle. */
  double keep(Value value) const {
    evaluator.values.emplace(++evaluator.lastHandle, std::move(value));
    return double(evaluator.lastHandle);
  }

  template <class Kind>
  std::vector<double> keep(std::vector<Kind> values) const {
    std::vector<double> handles;
    for (Kind& value : values) handles.push_back(keep(std::move(value)));
    return handles;
  }

  Evaluator& evaluator;
  Context& context;
};

napi_value construct(const Call& call) {
  const std::string name = call.name(2);
  const Kernels* chosen = nullptr;
  for (const Kernels* kernels : supportedKernels()) {
    if (kernels->name == name) chosen = kernels;
  }
  require(chosen != nullptr, "This processor cannot run the instruction set '", name, "'.");
  auto slot = std::make_unique<Slot>(std::in_place, call.count(0), call.words(1), *chosen, call.count(3));
  const auto finalize = [](napi_env, void* data, void*) { delete static_cast<Slot*>(data); };
  Call::check(napi_wrap(call.env, call.self, slot.get(), finalize, nullptr, nullptr));
  static_cast<void>(slot.release());
  Call::check(napi_type_tag_object(call.env, call.self, &kSlotTag));
  return call.self;
}

napi_value close(const Call& call) {
  slotOf(call).reset();
  return nullptr;
}

napi_value release(const Call& call) {
  if (Slot& slot = slotOf(call)) slot->values.erase(call.integer(0));
  return nullptr;
}

napi_value readDigit(const Call& call) {
  const Method m(call);
  m.key(0).importDigit(m.context, m.bytes(1));
  return nullptr;
}

napi_value writeCiphertext(const Call& call) {
  const Method m(call);
  exportCiphertext(m.context, m.ciphertext(0), m.bytes(1));
  return nullptr;
}

napi_value plaintextBytes(const Call& call) {
  const Method m(call);
  return m.result(double(m.plaintext(0).wordCount * sizeof(uint32_t)));
}

napi_value finish(const Call& call) {
  Method(call).context.threads.finish();
  return nullptr;
}

napi_value trim(const Call& call) {
  Method(call).context.rows.trim();
  return nullptr;
}

template <class Make>
napi_value keepResult(const Call& call) {
  const Method method(call);
  return method.result(method.keep(Make()(method)));
}

/** A method that makes values and returns their handles. */
template <class Make>
napi_property_descriptor making(const char* name, Make) {
  return property(name, guarded<keepResult<Make>>);
}

napi_value defineEvaluator(napi_env env) {
  using M = const Method&;
  const napi_property_descriptor methods[] = {
      making("encode",
             [](M m) {
               return m.evaluator.encoder.encode(m.numbers(0), m.words(1), m.number(2), m.count(3),
                                                 m.count(4) != 0);
             }),
      making("encodeCoefficients",
             [](M m) { return m.evaluator.encoder.encodeCoefficients(m.integers(0), m.count(1)); }),
      making("sumTerms", [](M m) { return sumTerms(m.context, m.terms(0), m.words(1)); }),
      making("addPlain", [](M m) { return addPlain(m.context, m.ciphertext(0), m.plaintext(1)); }),
      making("multiplyPlainSums",
             [](M m) {
               return multiplyPlainSums(m.context, m.all<Ciphertext>(0), m.all<Plaintext>(1), m.words(2),
                                        m.words(3));
             }),
      making("switchKeys", [](M m) { return switchKeys(m.context, m.ciphertext(0), m.all<SharedKey>(1)); }),
      making("divide", [](M m) { return divide(m.context, m.ciphertext(0), m.count(1) != 0); }),
      making("dropTo", [](M m) { return dropTo(m.context, m.ciphertext(0), m.count(1)); }),
      making("importFresh",
             [](M m) {
               return importFresh(m.context, m.bytes(0),
                                  {m.count(1), m.count(2), m.count(3), m.count(4) != 0});
             }),
      making("importCiphertext", [](M m) { return importCiphertext(m.context, m.bytes(0), m.count(1)); }),
      making("emptyRelinearizationKey", [](M m) { return m.emptyKey(); }),
      making("emptyRotationKey",
             [](M m) { return m.emptyKey(GaloisElement::rotation(m.context, m.integer(2))); }),
      making("emptyConjugationKey", [](M m) { return m.emptyKey(GaloisElement::conjugation(m.context)); }),
      property("importDigit", guarded<readDigit>),
      property("exportCiphertext", guarded<writeCiphertext>),
      property("plaintextBytes", guarded<plaintextBytes>),
      property("finish", guarded<finish>),
      property("trim", guarded<trim>),
      property("release", guarded<release>),
      property("close", guarded<close>),
  };
  napi_value constructor;
  Call::check(napi_define_class(env, "Evaluator", NAPI_AUTO_LENGTH, guarded<construct>, nullptr,
                                std::size(methods), methods, &constructor));
  return constructor;
}

napi_value listInstructionSets(napi_env env) {
  napi_value list, name;
  Call::check(napi_create_array(env, &list));
  uint32_t index = 0;
  for (const Kernels* kernels : supportedKernels()) {
    Call::check(napi_create_string_utf8(env, kernels->name.data(), kernels->name.size(), &name));
    Call::check(napi_set_element(env, list, index++, name));
  }
  return list;
}

}  // namespace
}  // namespace veil

NAPI_MODULE_INIT() {
  try {
    veil::Call::check(napi_set_named_property(env, exports, "Evaluator", veil::defineEvaluator(env)));
    veil::Call::check(
        napi_set_named_property(env, exports, "instructionSets", veil::listInstructionSets(env)));
    veil::defineLoops(env, exports);
  } catch (const std::exception& error) {
    napi_throw_error(env, "INTERNAL", error.what());
  }
  return exports;
}
