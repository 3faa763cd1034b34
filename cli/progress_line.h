#pragma once

#include <unistd.h>

#include <chrono>
#include <ostream>
#include <string>
#include <utility>

#include "cli/command_line.h"

namespace clogfs {

// One line that shows how far long work has come, if standard error is a terminal. It is wiped at
// the end.
class ProgressLine {
 public:
  explicit ProgressLine(Console console) : console_(console) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { Wipe(); }

  void Wipe() {
    if (!std::exchange(step_, {}).empty()) console_.err << kClearLine << std::flush;
  }

  bool IsShown() const { return is_shown_; }

  // A new step shows at once, and new figures a few times a second.
  void Show(const std::string& step, const std::string& figures) {
    const auto now = std::chrono::steady_clock::now();
    if (!is_shown_ || (step == step_ && now - last_ < std::chrono::milliseconds(200))) return;
    step_ = step;
    last_ = now;
    console_.err << kClearLine << step << ": " << figures << std::flush;
  }

 private:
  static constexpr const char* kClearLine = "\r\x1b[K";

  const Console console_;
  const bool is_shown_ = isatty(STDERR_FILENO) != 0;
  std::string step_;
  std::chrono::steady_clock::time_point last_;
};

}  // namespace clogfs
