#pragma once

#include "cli/progress_line.h"
#include "crash/search/faults.h"
#include "crash/search/state_list.h"
#include "crash/search/trial.h"

namespace clogfs::crash {

struct Effort {
  uint64_t states = UINT64_MAX;
  std::optional<std::chrono::seconds> time;
  size_t jobs = 1;
  uint64_t seed = 0;
};

struct Findings {
  uint64_t states = 0;
  bool has_tried_all = false;  // No other state was to be found.
  size_t kinds_of_point = 0;
  size_t kinds_of_point_tried = 0;
  std::chrono::duration<double> took{};
  std::vector<Fault> faults;
};

// Tries states side by side, numbered from 1. The calling process must have only one thread.
Findings Search(const History& history, const Trials& trials, const Effort& effort,
                StateList& tried, ProgressLine& progress);

}  // namespace clogfs::crash
