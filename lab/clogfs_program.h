// Drives the clogfs program, as an administrator would.

#pragma once

#include <nlohmann/json.hpp>

#include "lab/rig.h"

namespace clogfs::lab {

// Those that a status names. The worker is last.
std::vector<pid_t> DaemonProcesses(const nlohmann::json& status);
// A mounted data directory. If it still is when this is destroyed, it is unmounted.
class Mount {
 public:
  // `program` must offer clogfs's mount command.
  explicit Mount(Path data, const std::vector<std::string>& options = {},
                 std::vector<std::string> program = {ClogfsBinary(), "mount"});
  Mount(const Mount&) = delete;
  Mount& operator=(const Mount&) = delete;
  ~Mount();

  // What `clogfs mount` printed.
  const std::string& said() const { return said_; }
  nlohmann::json Status() const;
  uint64_t Count(const std::string& status_key) const;
  std::string StatusText() const;

  void Unmount();
  // Call this after anything else that replaces one of the daemon's processes.
  void NoteProcesses();
  // SIGKILL for the worker alone, which the keeper should replace.
  void KillWorker();
  // Returns once the killed worker's successor answers.
  void AwaitNewWorker();
  // SIGKILL for all of the daemon's processes. The mounts stay, dead.
  void KillDaemon();
  // For when the disk has gone: kills the daemon, and leaves its mounts to go with the filesystem.
  void Abandon();

 private:
  Launch Command(const std::vector<std::string>& arguments) const;

  const Path data_;
  std::string said_;
  std::vector<pid_t> daemon_;  // The worker is last.
  bool mounted_ = true;
};

// For whoever works on the mounts with no server, or from outside it.
class VisibleMount : public Mount {
 public:
  explicit VisibleMount(Path data, const std::vector<std::string>& options = {})
      : Mount(std::move(data), options, {ClogfsBinary(), "mount", "--visible"}) {}
};

}  // namespace clogfs::lab
