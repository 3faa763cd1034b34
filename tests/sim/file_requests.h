// Requests to the mounted directories, each made to the engine and noted in the model. One that
// would overlap another change of the same page, or that lacks its file, does nothing.

#pragma once

#include "tests/sim/run.h"

namespace clogfs::sim {

// The server's backend, or a tool while no server runs.
pid_t UsualCaller(Run& run);

void WriteSectors(Run& run, pid_t caller, FileIndex file, PageNumber page, size_t first_sector,
                  size_t sectors);
// Checks promise 5.
void ReadPage(Run& run, FileIndex file, PageNumber page);
void FsyncFile(Run& run, pid_t caller, FileIndex file);
void FsyncDirectory(Run& run, FileIndex file);
// A barrier that is made to fail, and that nobody repeats.
void AbandonFailingFsync(Run& run);
void Unlink(Run& run, FileIndex file);
void Rename(Run& run);
void TruncateWithin(Run& run, FileIndex file, PageNumber page);

}  // namespace clogfs::sim
