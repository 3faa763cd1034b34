// The benchmark's yardstick for what FUSE itself costs: a write-through filesystem with clogfs's
// kernel settings and threads, and no log, checksums or locks. Its fsync does nothing.

#pragma once

#include <string>

namespace clogfs {

// Mounts over a directory of segments, and serves from other threads until the process exits.
void ServeBareFs(const std::string& directory);

}  // namespace clogfs
