// Makes the files of a crash state.

#pragma once

#include "crash/states/state.h"

namespace clogfs::crash {

// Fills an empty folder with what the setup left.
void BuildBase(const History& history, const std::string& folder);

// Turns a folder that shows that base into the state. Only what differs is touched, and each byte
// is written once, however often the workload wrote it.
void BuildState(const History& history, const State& state, const std::string& folder);

}  // namespace clogfs::crash
