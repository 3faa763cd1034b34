#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace clogfs {

// Spells out control characters, as a path may hold, so that it cannot begin a line of its own.
inline std::string OneLine(std::string_view text) {
  std::string line;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < 0x20 || byte == 0x7f) {
      line += fmt::format("\\x{:02x}", byte);
    } else {
      line += letter;
    }
  }
  return line;
}

}  // namespace clogfs
