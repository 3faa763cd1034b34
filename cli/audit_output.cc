#include "cli/audit_output.h"

#include <fmt/core.h>
#include <unistd.h>

#include <ostream>

#include "fusefs/client/cluster_view.h"

namespace clogfs {
namespace {

constexpr const char* kClearLine = "\r\033[K";

}  // namespace

void FormatOption::Print(Console console, const Json& json, const std::string& text) const {
  console.out << (format_ == "json" ? JsonText(json, 2) + "\n" : text);
  console.Flush();
}

void BecomeOwnerOfClusterOrBackup(const DataDirectory& data) {
  if (data.owner == 0) return;
  RequireRootOrOwner(data);
  BecomeOwner(data);
}

CheckReport CheckWithProgress(ClusterView& view, Console console) {
  const auto show = [&](uint64_t done, uint64_t segments) {
    console.err << kClearLine;
    if (done < segments) {
      console.err << fmt::format("{} of {} segments ({}%)", done, segments, 100 * done / segments);
    }
    console.err.flush();
  };
  return CheckUntilSure(
      view, RocksDbOpener(view.data.path), [data = view.data] { return ViewCluster(data); },
      isatty(STDERR_FILENO) != 0 ? Progress(show) : Progress());
}

ProgressLine::~ProgressLine() {
  if (shown_) console_.err << kClearLine << std::flush;
}

Meter ProgressLine::meter() const {
  if (isatty(STDERR_FILENO) == 0) return {};
  return [this](std::string_view what, uint64_t bytes, uint64_t total) {
    const auto now = std::chrono::steady_clock::now();
    if (shown_ && now - *shown_ < std::chrono::milliseconds(200)) return;
    shown_ = now;
    console_.err << kClearLine << fmt::format("reading {}: {} MiB", what, bytes / kMiB);
    if (total > 0) console_.err << fmt::format(" of {} ({}%)", total / kMiB, 100 * bytes / total);
    console_.err.flush();
  };
}

void HintedLines::Add(std::string_view label, const std::string& message, const std::string& hint) {
  if (hint != hint_) text_ = Text();
  text_ += fmt::format("{}: {}\n", label, message);
  hint_ = hint;
}

std::string HintedLines::Text() const {
  return hint_.empty() ? text_ : text_ + "  hint: " + hint_ + "\n";
}

std::string Counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace clogfs
