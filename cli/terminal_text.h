// A report as a terminal shows it: wrapped between words, and with its labels in colour.

#pragma once

#include <string>

namespace clogfs {

struct TerminalStyle {
  size_t columns = 80;
  bool has_colour = true;
};

// A command in quotes is never broken, nor a line that is indented by four, so both can be pasted.
std::string Styled(const std::string& text, TerminalStyle style);

// The text itself, unless standard output is a terminal.
std::string ForStandardOutput(const std::string& text);

}  // namespace clogfs
