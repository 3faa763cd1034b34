// How large clogfs's state can get, and whether that leaves the server its reserve.

#pragma once

#include <optional>

#include "cli/doctor/finding.h"
#include "clogengine/pg/data_directory.h"

namespace clogfs::doctor {

// In bytes.
struct Room {
  uint64_t log = 0;
  uint64_t slrus = 0;  // The copy is no larger, and smaller if the pages compress.
  uint64_t trash = 0;
  uint64_t state_now = 0;
  uint64_t free = 0;
  uint64_t reserve = 0;
};

Finding JudgeRoom(const Room& room);

// Call this as the owner, and not on dead mounts. `reserve` is the daemon's, if there is one.
Finding CheckRoom(const DataDirectory& data, std::optional<uint64_t> reserve);

}  // namespace clogfs::doctor
