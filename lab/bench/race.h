// Whole commands, timed in turns.

#pragma once

#include "lab/bench/workloads.h"

namespace clogfs::lab {

struct Runner {
  std::string name;
  Launch launch;
  int exit_code = 0;
};

Runner ClogfsOn(const Cluster& cluster, std::vector<std::string> words,
                const std::string& name = "clogfs", int exit_code = 0);

// Notes the time, the CPU time and the peak memory of each. Returns how many times as long the
// second takes. `prepare` comes before each turn.
double Race(
    Results& results, const BenchSetup& setup, const std::string& what, const Runner& one,
    const Runner& other, const std::function<void()>& prepare = [] {});

}  // namespace clogfs::lab
