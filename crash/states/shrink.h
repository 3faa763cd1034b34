#pragma once

#include "crash/states/state.h"

namespace clogfs::crash {

// Takes a state that fails, and that does not when nothing is lost. Returns one that fails too, in
// which no loss can be left out, and as little as possible is lost of each file.
State Shrink(const History& history, State state, const std::function<bool(const State&)>& fails);

// The operations that a loss to a file's content touches, in order.
std::vector<Position> OperationsLost(const Trace& trace, const Loss& loss, Position point);

}  // namespace clogfs::crash
