// Promises 4 to 6: what a new Engine makes of a crash state.

#pragma once

#include "clogengine/state/catalog.h"
#include "tests/sim/model.h"

namespace clogfs::sim {

struct Recovered {
  bool certain = false;   // It replayed the state, where otherwise it adopted.
  SegmentIndex recorded;  // Straight after mounting.
  FileContents served;

  // How many of the file's bytes are recorded.
  uint64_t RecordedBytes(FileIndex file) const;
};

// Mounts a copy of the image, lets a server in, reads every file and scrubs. Throws a Violation.
Recovered CheckRecovery(const DiskImage& image, const Model& model, uint64_t seed);

}  // namespace clogfs::sim
