#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "lab/bench/results.h"
#include "lab/rig.h"

namespace clogfs::lab {

struct PgbenchRun {
  uint64_t transactions = 0;
  double per_second = 0;
  // The rest only if the options ask for a log, with -l.
  uint64_t skipped = 0;
  Samples latencies_ms;
  Samples ends_s;  // When each of those ended, counted from the first.

  // How many took longer than this.
  double Over(double ms) const {
    return static_cast<double>(
        std::ranges::count_if(latencies_ms, [&](double latency) { return latency > ms; }));
  }
};

// The transactions a second in what pgbench has printed.
double RateIn(const std::string& report);

// Runs `script`, or with an empty one, pgbench's own TPC-B.
PgbenchRun RunPgbench(const Cluster& cluster, const std::string& script,
                      std::vector<std::string> options);

}  // namespace clogfs::lab
