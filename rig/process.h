// Child processes, started from an argument list and never through a shell.

#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "iosched/descriptor.h"

namespace clogfs::rig {

using Path = std::filesystem::path;

struct User {
  uid_t uid = 0;
  gid_t gid = 0;
};

// Whom scratch clusters belong to. For root that is "postgres", or else "nobody".
User ClusterUser();

struct Launch {
  std::vector<std::string> command;
  std::optional<User> user;              // Empty to stay who we are.
  std::vector<std::string> environment;  // NAME=VALUE, on top of our own.
  Path directory = "/";
  bool keeps_locale = false;
  bool has_own_session = false;  // So that neither Ctrl-C nor "kill 0" passes between it and us.
};

// Kills its process, if that still runs, when destroyed.
class Process {
 public:
  // Standard output goes to `out`, and standard error to `err`. -1 as `in` stands for /dev/null.
  Process(const Launch& launch, int out, int err, int in = -1);
  // Both outputs are appended to `log`.
  Process(const Launch& launch, const Path& log);
  // Runs `body` in a copy of this process, which must have only one thread. Exits with 1 if it
  // throws.
  explicit Process(const std::function<void()>& body);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  bool Running();
  void Signal(int signal) const;
  // The exit code, or 128 plus the signal that ended it.
  int Wait();
  // False if it still runs then.
  bool WaitFor(std::chrono::milliseconds timeout);

 private:
  void Reap(int options);

  pid_t pid_ = 0;
  std::optional<int> exit_code_;
};

struct Outcome {
  int exit_code = 0;
  std::string out;
  std::string err;
};

Outcome Run(const Launch& launch);
// Returns standard output. Throws a Problem that quotes the program if it fails.
std::string RunOrThrow(const Launch& launch);

// In a sandbox, these are only its own.
std::vector<pid_t> AllProcesses();
std::vector<pid_t> ChildrenOf(pid_t parent);
// Empty if it has ended.
std::string NameOfProcess(pid_t process);
// Whether this process or thread is waiting for something.
bool IsBlocked(pid_t task);
// Returns once they have all exited. They need not be our children.
void KillAndAwait(const std::vector<pid_t>& processes);
// The same, so that none of them can replace another meanwhile.
void KillTogether(const std::vector<pid_t>& processes);
// Ends the server and the daemon of a data directory, and any command that is at work on it.
void KillProcessesOf(const Path& data);

// Polls until `condition` holds. Returns false if it has not by the timeout.
bool Eventually(const std::function<bool()>& condition,
                std::chrono::milliseconds timeout = std::chrono::seconds(60),
                std::chrono::microseconds pause = std::chrono::milliseconds(10));

std::string ReadFile(const Path& path);
void AppendToFile(const Path& path, const std::string& text);

}  // namespace clogfs::rig
