// What check, explain, impact and repair have in common.

#pragma once

#include <chrono>
#include <optional>

#include "cli/command_line.h"
#include "clogengine/audit/evidence/coverage.h"
#include "clogengine/audit/report/check.h"
#include "fusefs/ipc/channel.h"
#include "fusefs/mounts/owner.h"

namespace clogfs {

class FormatOption {
 public:
  void AddTo(CLI::App& app) {
    AddChoice(app, "--format", format_, {"text", "json"}, "The form of the output", "FORMAT");
  }

  void Print(Console console, const Json& json, const std::string& text) const;

 private:
  std::string format_ = "text";
};

// For good. A backup may belong to root.
void BecomeOwnerOfClusterOrBackup(const DataDirectory& data);

// Shows its progress if standard error is a terminal.
CheckReport CheckWithProgress(ClusterView& view, Console console);

// Shows how far a long read has come, if standard error is a terminal, and wipes that at its end.
class ProgressLine {
 public:
  explicit ProgressLine(Console console) : console_(console) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  Meter meter() const;

 private:
  const Console console_;
  mutable std::optional<std::chrono::steady_clock::time_point> shown_;
};

// Gathers lines of the form "LABEL: MESSAGE". A run with the same hint shares it.
class HintedLines {
 public:
  void Add(std::string_view label, const std::string& message, const std::string& hint);
  std::string Text() const;

 private:
  std::string text_;
  std::string hint_;
};

// Such as "1 error" or "2 errors".
std::string Counted(uint64_t count, std::string_view noun);

template <typename Value>
Json OrNull(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace clogfs
