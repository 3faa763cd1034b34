#pragma once

#include <array>
#include <chrono>
#include <string>

#include "clogengine/pg/data_directory.h"

namespace clogfs::doctor {

using Seconds = std::chrono::duration<double>;

struct FsyncTimes {
  Seconds median{};
  Seconds longest{};
  size_t samples = 0;
  std::array<Seconds, 2> quartiles{};
};

// Times what an eviction costs without clogfs: a page is added to a file, which is then fsynced.
// Call this as the owner. The file is gone afterwards, even after Ctrl-C. Throws std::system_error.
FsyncTimes ProbeFsync(const DataDirectory& data);

}  // namespace clogfs::doctor
