// The benchmark's yardstick for what FUSE itself costs: a write-through filesystem with clogfs's
// kernel settings and threads, and no log, checksums or locks. Its fsync does nothing.

#pragma once

#include <string>

namespace clogfs {

// Mounts over a directory of segments, and serves from other threads until the process exits.
// With `logs` it also appends each write and its CRC to a file, which is the least that a log
// costs.
void ServeBareFs(const std::string& directory, bool logs);

}  // namespace clogfs
