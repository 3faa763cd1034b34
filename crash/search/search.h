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
  size_t FaultsThatCount() const { return std::ranges::count(faults, false, &Fault::is_allowed); }

  uint64_t states = 0;
  bool has_tried_all = false;  // No other state was to be found.
  size_t kinds_of_point = 0;
  size_t kinds_of_point_tried = 0;
  std::chrono::duration<double> took{};
  std::vector<Fault> faults;
};

// What a search asks and tells as it goes.
struct Observer {
  StateList& tried;
  ProgressLine& progress;
  Faults::Allowance allows;
  std::function<void(const Fault&)> has_found;
};

// Tries states side by side, numbered from 1. The calling process must have only one thread.
Findings Search(const History& history, const Trials& trials, const Effort& effort,
                const Observer& observer);

}  // namespace clogfs::crash
