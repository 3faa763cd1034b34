// Numbers in text. Neither function skips spaces, or takes a prefix such as "0x".

#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace clogfs {

// Empty unless all of `text` is a number that fits.
template <typename Integer>
std::optional<Integer> ParseNumber(std::string_view text, int base = 10) {
  Integer number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number, base);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

// The number with which `text` begins, or 0 if there is none that fits.
template <typename Integer>
Integer LeadingNumber(std::string_view text, int base = 10) {
  Integer number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

}  // namespace clogfs
