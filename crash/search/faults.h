// Traces each failure to its cause, and keeps one fault for each cause.

#pragma once

#include <set>

#include "crash/stage/experiment.h"
#include "crash/states/state.h"

namespace clogfs::crash {

struct Fault {
  uint64_t number = 0;  // Of the first state that showed it.
  State state;          // That one, shrunk.
  Failure failure;
  bool is_smallest = true;  // Unless there was no time to shrink it fully.
  bool recurs = true;       // It failed again when it was tried again.
  bool is_allowed = false;  // It is shown, and does not count.
  uint64_t states = 1;
};

class Faults {
 public:
  using Trier = std::function<std::optional<Failure>(const State&)>;

  using Allowance = std::function<bool(const Fault&)>;

  Faults(const History& history, Allowance allows)
      : history_(history), allows_(std::move(allows)) {}

  // Returns the fault if it is a new one. Shrinking stops at the deadline.
  const Fault* Explain(Fault found, const Trier& try_state,
                       std::chrono::steady_clock::time_point deadline);
  const std::vector<Fault>& all() const { return faults_; }

 private:
  using Cause = std::set<std::string>;

  std::string KindOfFile(const Loss& loss) const;
  static Cause MessageOf(const Fault& fault);
  Cause CauseOf(const Fault& fault) const;

  const History& history_;
  const Allowance allows_;
  std::vector<Fault> faults_;
  std::vector<Cause> causes_;
};

}  // namespace clogfs::crash
