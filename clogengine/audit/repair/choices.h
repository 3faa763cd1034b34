// Once a server has served wrong answers, a repair is only one way out. These are all that the
// evidence shows, each with what it loses.

#pragma once

#include "clogengine/audit/repair/rescue.h"

namespace clogfs {

struct Choice {
  std::string action;     // "repair", "promote" or "recover".
  std::string target;     // A data directory, or an LSN.
  bool is_sound = false;  // It was seen to have no trace of the wrong answers.
  std::optional<uint64_t> commits_lost;
  std::string message;
};

using Viewer = std::function<ClusterView(const DataDirectory&)>;

// None if nothing shows that a server has misjudged a row. Each standby among the sources gets a
// deep check of its own.
std::vector<Choice> WeighChoices(Rescue& rescue, const RescueOptions& options, const Viewer& view);

}  // namespace clogfs
