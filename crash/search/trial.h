// One crash state, laid out and judged. The working directory is the scratch folder.

#pragma once

#include "crash/postgres/examination.h"
#include "crash/states/state.h"

namespace clogfs::crash {

// Builds the base, on which the overlays of all states lie.
void PrepareStates(const History& history);

// In a mount namespace of one's own: sets the stage, with the state on it. `changes` is an empty
// folder. `sharers` is how many states may be laid out at one time.
void LayOut(const History& history, const State& state, const std::optional<ServerChoice>& server,
            const rig::Path& changes, size_t sharers);

class Trials {
 public:
  Trials(const Experiment& experiment, const History& history, std::optional<Ledger> ledger,
         size_t jobs);

  // With the workload over, the server stopped, and nothing lost.
  static State NoCrash(const History& history) { return {history.trace().manifest().size}; }
  // Throws a Problem if that fails. From then on, a state gets many times as long as this took.
  void RequireSoundWithNoCrash();

  // Empty if it passes. The calling process must have only one thread.
  std::optional<Failure> Try(const State& state) const;

 private:
  std::optional<Failure> Judge(const State& state) const;

  const Experiment& experiment_;
  const History& history_;
  const std::optional<Ledger> ledger_;
  const size_t jobs_;
  const std::set<uint32_t> touched_;
  Limits limits_ = experiment_.limits;
};

}  // namespace clogfs::crash
