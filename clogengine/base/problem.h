#pragma once

#include <stdexcept>
#include <string>

#include "clogengine/base/error_hint.h"

namespace clogfs {

// A failure worded for an administrator: the thing, the cause and the next step.
class Problem : public std::runtime_error {
 public:
  enum class Kind { kFailed, kUsage, kNotMounted, kNoDataDirectory, kDamage };

  explicit Problem(const std::string& message, std::string detail = {}, std::string hint = {},
                   Kind kind = Kind::kFailed)
      : std::runtime_error(message),
        detail_(std::move(detail)),
        hint_(std::move(hint)),
        kind_(kind) {}

  static Problem From(const std::exception& error) {
    if (const auto* problem = dynamic_cast<const Problem*>(&error)) return *problem;
    const auto* failed_call = dynamic_cast<const std::system_error*>(&error);
    return Problem(error.what(), "", failed_call != nullptr ? HintFor(failed_call->code()) : "");
  }

  const std::string& detail() const { return detail_; }
  const std::string& hint() const { return hint_; }
  Kind kind() const { return kind_; }

  // The lines that a program of this name prints.
  std::string Report(const std::string& program, const std::string& level = "error") const {
    std::string text = program + ": " + level + ": " + what() + "\n";
    if (!detail_.empty()) text += program + ": detail: " + detail_ + "\n";
    if (!hint_.empty()) text += program + ": hint: " + hint_ + "\n";
    return text;
  }

 private:
  std::string detail_;
  std::string hint_;
  Kind kind_;
};

}  // namespace clogfs
