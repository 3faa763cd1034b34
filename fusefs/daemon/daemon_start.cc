#include "fusefs/daemon/daemon_start.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <thread>

#include "clogengine/host/linux_servers.h"
#include "clogengine/pg/postmaster_file.h"
#include "fusefs/client/unmount.h"
#include "fusefs/ipc/control_socket.h"
#include "fusefs/mounts/mount_sites.h"
#include "fusefs/mounts/mount_table.h"
#include "fusefs/mounts/owner.h"
#include "fusefs/report/daemon_log.h"

namespace clogfs {
namespace {

constexpr std::chrono::seconds kLongestEnding(20);

// Otherwise one of our own descriptors would take a closed stream's number, and be silenced.
void FillClosedStandardStreams() {
  Descriptor null;
  do {
    null.Release();
    null = Descriptor(Checked(open("/dev/null", O_RDWR), "open", "/dev/null"));
  } while (null.get() <= STDERR_FILENO);
}

// close_range is the newest call that the daemon cannot do without.
void RequireRecentKernel() {
  if (close_range(~0U, ~0U, 0) == 0) return;
  const std::string reason = strerror(errno);
  throw Problem("cannot run on this kernel", "It refuses close_range: " + reason + ".",
                "clogfs needs Linux 5.9 or later. In a container, update the seccomp profile.");
}

// A daemon that `clogfs run` started ends a moment after its server.
bool DaemonMayBeEnding(const DataDirectory& data) {
  const std::optional<Channel> daemon = ConnectToDaemon(data);
  if (!daemon) return true;
  daemon->Send({{"command", "lifetime"}});
  const std::optional<Json> reply = daemon->Receive(std::chrono::seconds(1));
  return !reply || reply->value("ends_with_its_server", false);
}

// PostgreSQL does not start while any process or thread of the owner has the number in a stale
// postmaster.pid. In a restarted container the daemon's would be next in line for it, so it is used
// up first. Mending the file instead would leave the same number in the socket's lock file.
void PassStalePid(const DataDirectory& data) {
  constexpr pid_t kMostDaemonThreads = 1000;
  const std::optional<PostmasterFile> stale = ReadPostmasterFile(*OpenLinuxDirectory(data.path));
  if (!stale) return;
  for (pid_t i = 0, last = 0; i < kMostDaemonThreads; ++i) {
    std::thread([&last] { last = gettid(); }).join();
    if (last >= stale->pid || stale->pid - last > kMostDaemonThreads) return;
  }
}

// Returns the daemon lock, with nothing left in the way of mounting.
Descriptor Claim(const DataDirectory& data) {
  RequireRootOrOwner(data);
  RequireRecentKernel();
  FillClosedStandardStreams();
  SystemClock clock;
  const Clock::Instant deadline = clock.Now() + kLongestEnding;
  Descriptor lock;
  while (!(lock = TryDaemonLock(data))) {
    if (MakeLinuxServers(data)->Find() || !DaemonMayBeEnding(data) || clock.Now() > deadline) {
      throw Problem(fmt::format("clogfs is already mounted on \"{}\"", data.path), "",
                    "\"clogfs status\" shows it, and \"clogfs unmount\" ends it.");
    }
    clock.Sleep(std::chrono::milliseconds(10));
  }
  RequireNoServer(data);
  RequireFuseDevice();
  ClearDeadMounts(data);
  PassStalePid(data);
  return lock;
}

// An inherited pipe would keep whoever reads it waiting for as long as the daemon lives.
void CloseDescriptorsExcept(std::vector<int> kept) {
  std::sort(kept.begin(), kept.end());
  unsigned first = STDERR_FILENO + 1;
  for (const int fd : kept) {
    close_range(first, fd - 1, 0);
    first = fd + 1;
  }
  close_range(first, ~0U, 0);
}

[[noreturn]] void BecomeKeeper(const DaemonOptions& options, const Descriptor& lock,
                               LaunchedCommand* launched, const Channel& starter) {
  try {
    // A postmaster takes any child of its own for a backend, so the keeper must be nobody's child.
    setsid();
    if (Checked(fork(), "start the daemon") != 0) _exit(0);
    std::vector<int> kept = launched != nullptr ? launched->Descriptors() : std::vector<int>();
    kept.insert(kept.end(), {lock.get(), starter.fd()});
    CloseDescriptorsExcept(kept);
    RunKeeper(options, launched, [&](const auto& said) { starter.Send({{"messages", said}}); });
    _exit(0);
  } catch (const std::exception& error) {
    close(lock.get());
    starter.SendProblem(Problem::From(error));
    _exit(1);
  }
}

std::vector<std::string> StartInBackground(const DaemonOptions& options, Descriptor lock,
                                           LaunchedCommand* launched) {
  auto [to_keeper, to_starter] = Channel::Pair();
  const pid_t child = Checked(fork(), "start the daemon");
  if (child == 0) BecomeKeeper(options, lock, launched, to_starter);
  lock.Close();
  to_starter.Close();
  waitpid(child, nullptr, 0);
  const std::optional<Json> message = to_keeper.Receive(Channel::kForever);
  if (message) return message->at("messages");
  throw Problem("the daemon died while it was starting", "",
                fmt::format("Its log is \"{}\".", DaemonLogPath(options.data)));
}

// As a slave, it still gets the mounts that the host makes later, such as a new tablespace's.
void EnterOwnMountNamespace() {
  if (unshare(CLONE_NEWNS) == 0 && mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) == 0) {
    return;
  }
  throw Problem("cannot make a mount namespace", std::string(strerror(errno)) + ".",
                "Root needs CAP_SYS_ADMIN for that. Or run clogfs as the data directory's owner.");
}

[[noreturn]] void Execute(const DataDirectory& data, const std::vector<std::string>& command) {
  TakeOwnersEnvironment(data);
  BecomeOwner(data);
  setenv("PGDATA", data.path.c_str(), 0);
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  const std::string reason = strerror(errno);
  throw Problem(fmt::format("cannot run \"{}\"", command[0]), reason + ".",
                "Give the full path of a program that the data directory's owner may run. Debian's "
                "are in /usr/lib/postgresql/VERSION/bin.");
}

}  // namespace

void MountAndServe(const DaemonOptions& options, const ReadyCallback& ready) {
  Descriptor lock = Claim(options.data);
  if (options.foreground) return RunKeeper(options, nullptr, ready);
  ready(StartInBackground(options, std::move(lock), nullptr));
}

void MountAndExecute(DaemonOptions options, const std::vector<std::string>& command,
                     const ReadyCallback& ready) {
  Descriptor lock = Claim(options.data);
  if (geteuid() == 0) EnterOwnMountNamespace();

  std::array<int, 2> ends{};
  Checked(pipe(ends.data()), "create a pipe");
  const Descriptor inherited(ends[1]);
  options.ends_with_its_server = true;
  {
    LaunchedCommand launched(getpid(), Descriptor(ends[0]));
    ready(StartInBackground(options, std::move(lock), &launched));
  }
  Execute(options.data, command);
}

}  // namespace clogfs
