#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace veil {

inline void append(std::string& message, std::string_view text) { message += text; }
inline void append(std::string& message, size_t number) { message += std::to_string(number); }

/** Throws `std::invalid_argument` with the parts as its message, unless the condition holds. */
template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (condition) [[likely]]
    return;
  std::string message;
  (append(message, parts), ...);
  throw std::invalid_argument(message);
}

}  // namespace veil
