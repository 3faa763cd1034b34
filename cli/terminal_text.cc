#include "cli/terminal_text.h"

#include <fmt/color.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <map>
#include <sstream>
#include <utility>
#include <vector>

namespace clogfs {
namespace {

constexpr size_t kLeastColumns = 40;

// A command in quotes may hold more of them, within its own single ones.
std::vector<std::string> WordsOf(const std::string& line) {
  std::vector<std::string> words(1);
  bool is_quoted = false;
  bool is_for_the_shell = false;
  for (const char letter : line) {
    is_for_the_shell ^= is_quoted && letter == '\'';
    is_quoted ^= letter == '"' && !is_for_the_shell;
    if (letter == ' ' && !is_quoted) {
      words.emplace_back();
    } else {
      words.back() += letter;
    }
  }
  return words;
}

std::string Wrapped(const std::string& line, size_t columns) {
  if (line.starts_with("    ")) return line;
  const std::string indent(line.find_first_not_of(' ') == 2 ? 8 : 2, ' ');
  std::string wrapped;
  size_t column = 0;
  for (bool is_first = true; const std::string& word : WordsOf(line)) {
    const bool breaks = column > indent.size() && column + 1 + word.size() > columns;
    wrapped += (breaks ? "\n" + indent : std::exchange(is_first, false) ? "" : " ") + word;
    column = wrapped.size() - (wrapped.rfind('\n') + 1);
  }
  return wrapped;
}

std::string Coloured(const std::string& line) {
  using enum fmt::terminal_color;
  static const std::map<std::string, fmt::terminal_color, std::less<>> kColours = {
      {"error", red},          {"cannot repair", red},  {"warning", yellow},
      {"cannot tell", yellow}, {"Not checked", yellow}, {"hint", cyan},
      {"Next", green},         {"choice", green},       {"Summary", green}};
  const size_t begin = std::min(line.find_first_not_of(' '), line.size());
  const std::string label = line.substr(begin, line.find(':') - begin);
  const auto colour = kColours.find(label);
  if (colour == kColours.end()) return line;
  return line.substr(0, begin) + fmt::format(fmt::fg(colour->second), "{}", label) +
         line.substr(begin + label.size());
}

}  // namespace

std::string Styled(const std::string& text, TerminalStyle style) {
  std::string styled;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    line = Wrapped(line, std::max(style.columns, kLeastColumns));
    styled += (style.has_colour ? Coloured(line) : line) + "\n";
  }
  return styled;
}

std::string ForStandardOutput(const std::string& text) {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0) return text;
  const auto value_of = [](const char* name) {
    return std::string(std::getenv(name) != nullptr ? std::getenv(name) : "");
  };
  return Styled(text, {size.ws_col > 0 ? size.ws_col : TerminalStyle().columns,
                       value_of("NO_COLOR").empty() && value_of("TERM") != "dumb"});
}

}  // namespace clogfs
