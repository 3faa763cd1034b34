// A crash state in the user's terms.

#pragma once

#include "crash/states/state.h"

namespace clogfs::crash {

struct LossAccount {
  std::string file;
  std::string what;  // "data", "blocks", "sectors", "create", "link", "rename" or "remove".
  std::string process;
  uint64_t operations = 0;
  std::string text;  // Such as: base/16384/PG_VERSION was written by the backend and never synced
};

struct Account {
  std::string when;            // Such as: after line 3 (COMMIT), inside a checkpoint
  std::string last_operation;  // Such as: mv renamed a to b. Empty if there was none.
  std::vector<LossAccount> lost;
};

Account AccountOf(const History& history, const State& state);

}  // namespace clogfs::crash
