// One call from JavaScript: its arguments, checked, and its results. Arguments are numbers, strings and typed
// arrays, so reading one never runs JavaScript that could close the evaluator under a call.
#pragma once

#define NAPI_VERSION 8
#include <node_api.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "../errors.h"

namespace veil {

inline int64_t toInteger(double number) {
  require(std::abs(number) < 0x1p53 && number == std::trunc(number), "An argument is not an integer.");
  return int64_t(number);
}

class Call {
 public:
  Call(napi_env environment, napi_callback_info info) : env(environment) {
    size_t count = kMaxArguments;
    check(napi_get_cb_info(env, info, &count, arguments_, &self, nullptr));
  }

  static void check(napi_status status) {
    if (status != napi_ok)
      throw std::runtime_error("Node-API failed with status " + std::to_string(status) + ".");
  }

  double number(size_t index) const {
    double value;
    expect(napi_get_value_double(env, arguments_[index], &value) == napi_ok, index, "a number");
    return value;
  }

  int64_t integer(size_t index) const { return toInteger(number(index)); }

  size_t count(size_t index) const {
    const int64_t value = integer(index);
    expect(value >= 0 && value <= UINT32_MAX, index, "a count");
    return size_t(value);
  }

  /** Reads a short string. A long one is cut. */
  std::string name(size_t index) const {
    char text[32];
    size_t length;
    expect(napi_get_value_string_utf8(env, arguments_[index], text, sizeof text, &length) == napi_ok, index,
           "a string");
    return {text, length};
  }

  std::span<uint8_t> bytes(size_t index) const {
    return array<uint8_t>(index, napi_uint8_array, "a Uint8Array");
  }

  std::span<double> numbers(size_t index) const {
    return array<double>(index, napi_float64_array, "a Float64Array");
  }

  std::span<float> floats(size_t index) const {
    return array<float>(index, napi_float32_array, "a Float32Array");
  }

  /** A list of `Float64Array`s. */
  std::vector<std::span<double>> numberLists(size_t index) const {
    uint32_t length;
    expect(napi_get_array_length(env, arguments_[index], &length) == napi_ok, index, "a list");
    // Reading an element may run a getter, which could take an array's memory away, so all are read first.
    std::vector<napi_value> elements(length);
    for (uint32_t i = 0; i < length; i++) check(napi_get_element(env, arguments_[index], i, &elements[i]));
    std::vector<std::span<double>> lists;
    for (const napi_value element : elements)
      lists.push_back(viewOf<double>(element, index, napi_float64_array, "a list of Float64Arrays"));
    return lists;
  }

  std::span<const int64_t> integers(size_t index) const {
    return array<const int64_t>(index, napi_bigint64_array, "a BigInt64Array");
  }

  /**
   * Reads a `Uint32Array` as a copy, so that another thread cannot change shared memory after it has been
   * checked.
   */
  std::vector<uint32_t> words(size_t index) const {
    const auto view = array<const uint32_t>(index, napi_uint32_array, "a Uint32Array");
    return {view.begin(), view.end()};
  }

  napi_value result(double number) const {
    napi_value value;
    check(napi_create_double(env, number, &value));
    return value;
  }

  napi_value result(std::span<const double> list) const {
    napi_value buffer, value;
    void* data;
    check(napi_create_arraybuffer(env, list.size_bytes(), &data, &buffer));
    std::copy(list.begin(), list.end(), static_cast<double*>(data));
    check(napi_create_typedarray(env, napi_float64_array, list.size(), buffer, 0, &value));
    return value;
  }

  const napi_env env;
  napi_value self;

 private:
  static constexpr size_t kMaxArguments = 8;

  static void expect(bool holds, size_t index, std::string_view kind) {
    require(holds, "Argument ", index + 1, " is not ", kind, ".");
  }

  template <class Element>
  std::span<Element> array(size_t index, napi_typedarray_type expected, std::string_view kind) const {
    return viewOf<Element>(arguments_[index], index, expected, kind);
  }

  template <class Element>
  std::span<Element> viewOf(napi_value value, size_t index, napi_typedarray_type expected,
                            std::string_view kind) const {
    napi_typedarray_type type;
    size_t length;
    void* data;
    const auto status = napi_get_typedarray_info(env, value, &type, &length, &data, nullptr, nullptr);
    expect(status == napi_ok && type == expected, index, kind);
    return {static_cast<Element*>(data), length};
  }

  napi_value arguments_[kMaxArguments];
};

/** Turns C++ exceptions into JavaScript errors whose `code` is one of Veil's. */
template <napi_value (*Function)(const Call&)>
napi_value guarded(napi_env env, napi_callback_info info) noexcept {
  try {
    return Function(Call(env, info));
  } catch (const std::invalid_argument& error) {
    napi_throw_error(env, "INVALID_ARGUMENT", error.what());
  } catch (const std::bad_alloc&) {
    napi_throw_error(env, "RESOURCE_EXHAUSTED", "The native evaluator is out of memory.");
  } catch (const std::exception& error) {
    napi_throw_error(env, "INTERNAL", error.what());
  }
  return nullptr;
}

inline napi_property_descriptor property(const char* name, napi_callback callback) {
  return {name, nullptr, callback, nullptr, nullptr, nullptr, napi_default, nullptr};
}

}  // namespace veil
