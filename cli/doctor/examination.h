// Runs every check and measurement of `clogfs doctor`. A check that fails is a finding, and the
// others go on.

#pragma once

#include "cli/doctor/verdict.h"

namespace clogfs::doctor {

struct Request {
  std::chrono::seconds watch_time;
  std::optional<double> xid_rate;  // Takes the place of the measured one.
};

struct Examination {
  Findings findings;
  Evidence evidence;
  Verdict verdict;
  // What the daemon counted meanwhile, if it was deferring.
  std::optional<double> deferred_per_second;
};

// Becomes the data directory's owner for good.
Examination Examine(const DataDirectory& data, const Request& request);

}  // namespace clogfs::doctor
