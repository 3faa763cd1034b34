// Runs an experiment so that nothing of it outlives the run, however that ends.

#pragma once

#include <functional>
#include <memory>

#include "rig/process.h"

namespace clogfs::rig {

// Short, since the path of a socket in there may have only 107 bytes.
inline constexpr const char* kScratchPrefix = "clogfs-t-";

// A new folder that anyone may enter, removed with all that it holds.
class ScratchFolder {
 public:
  explicit ScratchFolder(const Path& parent = std::filesystem::temp_directory_path());
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const Path& path() const { return path_; }
  Path operator/(const Path& relative) const { return path_ / relative; }

 private:
  Path path_;
};

// Each throws a Problem that says what is lacking.
void RequireFuse();
void RequireRootAndFuse();
void RequireLoopDevices();

// If it is kept, Ctrl-C is for whatever runs inside, such as a shell.
enum class Terminal { kLeft, kKept };

// Calls `body` with a new scratch folder, in a child process with mount, PID and IPC namespaces of
// its own. When it returns, or on SIGINT, SIGTERM or SIGHUP, the kernel ends every process in
// there, which releases their mounts and loop devices. The folder, made in TMPDIR or /tmp, is then
// removed.
//
// Returns what `body` returned, or 128 plus the signal. `body` must not throw. The calling process
// must have only one thread. Without root, it enters a user namespace for good.
int RunInSandbox(const std::function<int(const Path& scratch)>& body,
                 Terminal terminal = Terminal::kLeft);

// Inside a sandbox: the same namespaces once more, which end with `body` or with the Process.
std::unique_ptr<Process> StartIsolated(const std::function<int()>& body);

// Inside a sandbox: leaves this process with a loopback interface of its own, and no other.
void LeaveTheNetwork();

// Gives this process, which must have only one thread, mounts of its own and no network, without
// root. False if the system forbids that.
bool TryToSeclude();

// Inside a sandbox: mounts a tmpfs over the folder, so that the machine's own disk plays no part.
void KeepInMemory(const Path& folder);

}  // namespace clogfs::rig
