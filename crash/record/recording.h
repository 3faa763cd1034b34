#pragma once

#include "cli/progress_line.h"
#include "crash/stage/experiment.h"
#include "iosched/disk.h"

namespace clogfs::crash {

// With --sql, beside the trace.
inline constexpr const char* kLedgerFile = "ledger";

// Runs the setup and the workload, once, and writes their trace into the folder. Throws a Problem
// if either fails.
void Record(const Experiment& experiment, Directory& folder, ProgressLine& progress);

}  // namespace clogfs::crash
