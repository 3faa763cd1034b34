// Runs an experiment so that nothing of it outlives the run, however that ends.

#pragma once

#include <functional>

#include "lab/process.h"

namespace clogfs::lab {

inline constexpr const char* kScratchPrefix = "clogfs-lab-";

// Each throws a Problem that says what is lacking.
void RequireRootAndFuse();
void RequireLoopDevices();

// Calls `body` with a new scratch folder, in a child process with mount, PID and IPC namespaces of
// its own. When it returns, or on SIGINT, SIGTERM or SIGHUP, the kernel ends every process in
// there, which releases their mounts and loop devices. The folder, made in TMPDIR or /tmp, is then
// removed.
//
// Returns what `body` returned, or 128 plus the signal. `body` must not throw. The calling process
// must have only one thread.
int RunInSandbox(const std::function<int(const Path& scratch)>& body);

// Inside a sandbox: mounts a tmpfs over the folder, so that the machine's own disk plays no part.
void KeepInMemory(const Path& folder);

}  // namespace clogfs::lab
