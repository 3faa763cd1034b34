// Other people's unwritten data, which a takeover must not wait for.

#pragma once

#include "lab/rig.h"

namespace clogfs::lab {

class DirtyData {
 public:
  // Throws a Problem if the file's filesystem has no disk to write to.
  DirtyData(const Path& file, uint64_t mib);

  // Writes the whole file again, since the kernel cleans it as time passes. Returns how many MiB
  // the machine then has dirty, which the kernel's limits may keep below what was asked for.
  uint64_t Renew() const;

 private:
  const uint64_t mib_;
  const Descriptor file_;
};

}  // namespace clogfs::lab
