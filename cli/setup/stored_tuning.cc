#include "cli/setup/stored_tuning.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <sstream>

#include "cli/setup/units.h"

namespace clogfs::setup {

Path TuningFile(const Host& host) {
  return host.Rooted("/etc/clogfs") / (EscapedPath(host.data.path) + ".options");
}

Lines StoredTuning(const Host& host) {
  Lines words;
  for (const std::string& line : LinesOf(TuningFile(host))) {
    std::istringstream text(line);
    for (std::string word; text >> word;) words.push_back(word);
  }
  return words;
}

void PlanToStore(const Host& host, const Lines& tuning, Plan& plan) {
  if (tuning == StoredTuning(host)) return;
  const std::string words = fmt::format("{}", fmt::join(tuning, " "));
  plan.changes.push_back(tuning.empty() ? RemoveAt(TuningFile(host))
                                        : WriteAt(TuningFile(host), words, words + "\n"));
}

}  // namespace clogfs::setup
