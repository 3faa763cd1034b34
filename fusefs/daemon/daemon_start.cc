#include "fusefs/daemon/daemon_start.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <iostream>
#include <thread>

#include "clogengine/host/linux_servers.h"
#include "clogengine/pg/postmaster_file.h"
#include "fusefs/client/daemon_client.h"
#include "fusefs/client/unmount.h"
#include "fusefs/daemon/background.h"
#include "fusefs/daemon/pid_one.h"
#include "fusefs/ipc/control_socket.h"
#include "fusefs/mounts/daemon_lock.h"
#include "fusefs/mounts/kernel_needs.h"
#include "fusefs/mounts/mount_namespace.h"
#include "fusefs/mounts/mount_table.h"
#include "fusefs/mounts/mounting.h"
#include "fusefs/mounts/owner.h"
#include "fusefs/mounts/visitors.h"
#include "fusefs/report/daemon_log.h"

namespace clogfs {
namespace {

constexpr std::chrono::seconds kLongestEnding(20);
constexpr std::chrono::seconds kLongestLook(1);
constexpr std::chrono::seconds kQuietStart(10);

bool DaemonOutlastsServers(const DataDirectory& data) {
  const std::optional<DaemonOptions> options = OptionsOfDaemon(data);
  return options && !options->ends_with_its_server;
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

// With the daemon lock, and with nothing left in the way of mounting.
KeeperState Claim(const DaemonOptions& options, bool with_no_server) {
  const DataDirectory& data = options.data;
  RequireRootOrOwner(data);
  if (options.hides && geteuid() != 0) {
    throw Problem(fmt::format("cannot hide the mounts over \"{}\" from other programs", data.path),
                  "That takes root.", std::string("Run this as root. ") + kWhatVisibleMeans);
  }
  RequireCapableKernel();
  FillClosedStandardStreams();
  Descriptor lock;
  const auto start = std::chrono::steady_clock::now();
  AwaitDaemon(kLongestEnding, [&] {
    if ((lock = TryDaemonLock(data))) return true;
    // Other commands hold the lock for a moment, to see whether a daemon does.
    if (!DaemonIsAnnounced(data) && std::chrono::steady_clock::now() < start + kLongestLook)
      return false;
    return MakeLinuxServers(data)->Find() || DaemonOutlastsServers(data);
  });
  if (!lock) {
    throw Problem(fmt::format("clogfs is already mounted on \"{}\"", data.path), "",
                  "\"clogfs status\" shows it, and \"clogfs unmount\" ends it.");
  }
  if (with_no_server) RequireNoServer(data);
  ClearDeadMounts(data);
  RequireFuseDevice();
  if (with_no_server) PassStalePid(data);
  return {std::move(lock), options};
}

[[noreturn]] void BecomeKeeper(KeeperState kept, pid_t running_server, bool leave_a_reaper,
                               Channel& starter) {
  try {
    // A postmaster takes any child of its own for a backend, so the keeper must not be its child.
    setsid();
    if (Checked(fork(), "start the daemon") != 0) leave_a_reaper ? ReapOrphans() : _exit(0);
    std::vector<int> in_use = {starter.fd()};
    ToJson(kept, &in_use);
    // An inherited pipe would keep whoever reads it waiting for as long as the daemon lives.
    CloseDescriptorsExcept(in_use);
    RunKeeper(std::move(kept), running_server,
              [&](const auto& said) { starter.Send(ToJson(WorkerMessage{.said = said})); });
    _exit(0);
  } catch (const std::exception& error) {
    starter.SendProblem(Problem::From(error));
    _exit(1);
  }
}

std::vector<std::string> StartInBackground(KeeperState kept, pid_t running_server) {
  const DataDirectory data = kept.options.data;
  auto [to_keeper, to_starter] = Channel::Pair();
  const bool server_is_pid_one = running_server == 1 || getpid() == 1;
  const pid_t child = Checked(server_is_pid_one ? ForkReaper() : fork(), "start the daemon");
  if (child == 0) BecomeKeeper(std::move(kept), running_server, server_is_pid_one, to_starter);
  kept.daemon_lock.Close();
  kept.launched.reset();
  to_starter.Close();
  if (!server_is_pid_one) waitpid(child, nullptr, 0);
  if (!to_keeper.Await(kQuietStart)) {
    std::cerr << "clogfs: waiting for the daemon to sync the disk and check the files" << std::endl;
  }
  const std::optional<Json> message = to_keeper.Receive(Channel::kForever);
  if (message) return FromJson<WorkerMessage>(*message).said;
  throw Problem("the daemon died while it was starting", "",
                fmt::format("Its log is \"{}\".", DaemonLogPath(data)));
}

std::vector<std::string> ServeOnly(KeeperState kept, pid_t server, pid_t running_server) {
  kept.options.ends_with_its_server = kept.options.serves_one_server = true;
  kept.launched = {ProcessWatch(server)};
  return StartInBackground(std::move(kept), running_server);
}

// As a slave, it still gets the mounts that the host makes later, such as a new tablespace's.
// Returns the one that it has left.
Descriptor EnterOwnMountNamespace() {
  const char* path = "/proc/self/ns/mnt";
  Descriptor left(Checked(open(path, O_RDONLY | O_CLOEXEC), "open", path));
  if (unshare(CLONE_NEWNS) == 0 && mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) == 0) {
    return left;
  }
  throw Problem("cannot make a mount namespace", std::string(strerror(errno)) + ".",
                "Root needs CAP_SYS_ADMIN for that, and in a container no AppArmor profile that "
                "forbids mounts. Or run clogfs as the data directory's owner.");
}

}  // namespace

std::optional<DaemonOptions> OptionsOfDaemon(const DataDirectory& data) try {
  const auto reply = AskDaemon(data, ToJson(Request{Request::kOptions}), std::chrono::seconds(1));
  return reply ? std::optional(FromJson<DaemonOptions>(*reply)) : std::nullopt;
} catch (const Problem&) {
  return std::nullopt;
}

void ExecuteAsOwner(const DataDirectory& data, const std::vector<std::string>& command) {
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

void MountAndServe(const DaemonOptions& options, const ReadyCallback& ready) {
  KeeperState kept = Claim(options, true);
  if (options.foreground) return RunKeeper(std::move(kept), 0, ready);
  ready(StartInBackground(std::move(kept), 0));
}

Descriptor MountForCommand(const DaemonOptions& options, const ReadyCallback& ready) {
  KeeperState kept = Claim(options, true);
  if (geteuid() == 0) kept.host_namespace = EnterOwnMountNamespace();
  // Whatever else runs in a container joins the namespace of its first process.
  kept.options.hides_from_all &= getpid() == 1;
  std::array<int, 2> ends{};
  Checked(pipe(ends.data()), "create a pipe");
  Descriptor inherited(ends[1]);
  kept.options.ends_with_its_server = true;
  kept.launched = {ProcessWatch(getpid()), Descriptor(ends[0])};
  ready(StartInBackground(std::move(kept), 0));
  return inherited;
}

std::vector<std::string> MountForStartingServer(const DaemonOptions& options, pid_t server) {
  const DataDirectory& data = options.data;
  const auto other = DaemonIsAnnounced(data) ? OptionsOfDaemon(data) : std::nullopt;
  if (other && !other->serves_one_server &&
      MountTable(MountSourceOf(data), data.owner, OpenMountNamespaceOf(server)).HasAny())
    return {};
  KeeperState kept = Claim(options, true);
  kept.options.starters.push_back(server);
  std::vector<std::string> said = ServeOnly(std::move(kept), server, 0);
  if (options.hides) KeepApartFromVisitors(data, server);
  return said;
}

std::vector<std::string> AttachToServer(const DaemonOptions& options) {
  const DataDirectory& data = options.data;
  const std::string refusal = fmt::format("cannot attach to \"{}\"", data.path);
  if (geteuid() != 0) throw Problem(refusal, "That takes root.", "Run this with sudo.");
  KeeperState kept = Claim(options, false);
  const std::shared_ptr<Server> server = MakeLinuxServers(data)->Find();
  if (!server) {
    throw Problem(refusal, "No server is running there.",
                  "Start it with \"clogfs run\", or use \"clogfs mount\" and then start it.");
  }
  if (server->Pid() == 0) {
    throw Problem(refusal, "Its server is in a PID namespace that cannot be seen from here.",
                  "Run this on the host, or in the server's container.");
  }
  return ServeOnly(std::move(kept), server->Pid(), server->Pid());
}

}  // namespace clogfs
