// Where enable keeps a cluster's options. Whatever starts a daemon there reads them.

#pragma once

#include "cli/setup/changes.h"

namespace clogfs::setup {

Path TuningFile(const Host& host);
// As a command line would have them.
Lines StoredTuning(const Host& host);
// With no words, the file goes.
void PlanToStore(const Host& host, const Lines& tuning, Plan& plan);

}  // namespace clogfs::setup
