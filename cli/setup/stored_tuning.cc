#include "cli/setup/stored_tuning.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <sstream>

#include "cli/setup/units.h"

namespace clogfs::setup {
namespace {

constexpr const char* kTuningFile = "clogfs-tuning.conf";
constexpr std::string_view kTuningVariable = "CLOGFS_TUNING=";

Path TuningFileOf(const Host& host, const std::string& unit) {
  return DropInOf(host, unit).replace_filename(kTuningFile);
}

}  // namespace

Lines StoredTuning(const Host& host) {
  const std::string value = Setting(TuningFileOf(host, WatchServiceOf(host)), "Environment");
  if (!value.starts_with(kTuningVariable)) return {};
  std::istringstream words(value.substr(kTuningVariable.size()));
  return {std::istream_iterator<std::string>(words), {}};
}

Lines Overlaid(Lines base, const Lines& more) {
  for (const std::string& word : more) {
    const std::string name = word.substr(0, word.find('=') + 1);
    const auto same =
        std::ranges::find_if(base, [&](const std::string& old) { return old.starts_with(name); });
    (same != base.end() ? *same : base.emplace_back()) = word;
  }
  return base;
}

void PlanToStore(const Host& host, const Lines& tuning, const std::string& unit, Plan& plan) {
  if (tuning.empty()) return;
  const Path file = TuningFileOf(host, WatchServiceOf(host));
  const std::string words = fmt::format("{}", fmt::join(tuning, " "));
  if (tuning != StoredTuning(host)) {
    plan.changes.push_back(WriteAt(
        file, words, fmt::format("[Service]\nEnvironment=\"{}{}\"\n", kTuningVariable, words)));
  }
  if (!unit.empty() && !exists(TuningFileOf(host, unit)))
    plan.changes.push_back(LinkAt(TuningFileOf(host, unit), file));
}

void PlanToForgetTuning(const Host& host, Plan& plan) {
  for (const Path& folder : Within(host.Rooted(kLocalUnits))) {
    const Path file = folder / kTuningFile;
    std::error_code absent;
    const Path real = is_symlink(file, absent) ? read_symlink(file) : file;
    if (!absent && NamesItsService(host, real.parent_path().filename()))
      plan.changes.push_back(RemoveAt(file));
  }
}

}  // namespace clogfs::setup
