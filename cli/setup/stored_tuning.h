// Where enable keeps a cluster's options: in one drop-in of its watcher's service. A server's unit
// that starts "clogfs run" has a link to that.

#pragma once

#include "cli/setup/changes.h"

namespace clogfs::setup {

// Each is a word such as "--mode=strict".
Lines StoredTuning(const Host& host);
// Those of `base`, and `more` in the place of any of the same name.
Lines Overlaid(Lines base, const Lines& more);

// `unit` is empty if none starts "clogfs run".
void PlanToStore(const Host& host, const Lines& tuning, const std::string& unit, Plan& plan);
void PlanToForgetTuning(const Host& host, Plan& plan);

}  // namespace clogfs::setup
