// What can be done to a daemon while a server runs on it. Each call finds the daemon anew by its
// data directory, so it does not matter who started it or which of its processes have been
// replaced.

#pragma once

#include <nlohmann/json.hpp>

#include "lab/clogfs_program.h"

namespace clogfs::lab {

enum class Victim { kWorker, kKeeper };

// Each call throws a Problem if the daemon does not do as it promises.
class LiveDaemon {
 public:
  using Json = nlohmann::json;

  explicit LiveDaemon(Path data, Path program = ClogfsBinary())
      : data_(std::move(data)), program_(std::move(program)) {}

  // An empty object if `status` prints no report.
  Json Status() const;
  // Whether a status names a keeper, a worker and a spare.
  static bool IsWhole(const Json& status);
  // Returns the first status that is whole, and meets `condition` if there is one.
  Json Await(const std::string& what, const std::function<bool(const Json&)>& condition = {}) const;
  Json AwaitProtection(bool on) const;

  // Sends SIGKILL or SIGSTOP to one of the processes that `status` names.
  static void Strike(const Json& status, Victim victim, int signal);
  // Returns once the victim has ended, and with a keeper its worker too.
  static void AwaitEnd(const Json& before, Victim victim);
  // The same, and then until the daemon is whole again.
  Json AwaitReplacement(const Json& before, Victim victim) const;
  void KillAndAwaitReplacement(Victim victim) const;
  // Leaves dead mounts.
  void KillEveryProcess() const;

  // It ends once the server has taken two checkpoints.
  Launch AttachCommand(const std::vector<std::string>& options) const;
  // Someone else must ask for the checkpoints.
  void Attach(const std::vector<std::string>& options) const;
  Launch UpgradeCommand() const { return Command({"upgrade"}); }
  void Upgrade() const;
  Launch UnmountCommand() const { return Command({"unmount"}); }
  // Also for dead mounts. No process and no mount may be left.
  void Unmount() const;

 private:
  Launch Command(const std::vector<std::string>& arguments) const;

  const Path data_;
  const Path program_;
};

// In our own mount namespace, dead ones included.
std::vector<std::string> ClogfsMountsUnder(const Path& data);
// The same, from the text of a /proc/PID/mounts.
std::vector<std::string> ClogfsMountsUnder(const Path& data, const std::string& table);

}  // namespace clogfs::lab
