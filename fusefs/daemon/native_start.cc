#include "fusefs/daemon/native_start.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "fusefs/daemon/mounted_engine.h"
#include "fusefs/ipc/channel.h"
#include "fusefs/mounts/daemon_lock.h"
#include "fusefs/mounts/mount_sites.h"
#include "fusefs/mounts/owner.h"
#include "fusefs/report/daemon_history.h"

namespace clogfs {
namespace {

class NoKernelCache final : public KernelCache {
 public:
  void StartDropping() override {}
  void WaitUntilDropped() override {}
};

// With no mounts in place, the engine adopts nothing.
void RecoverUnmounted(const DaemonOptions& options) {
  const Descriptor lock = TryDaemonLock(options.data);
  if (!lock) return;  // That daemon judges the files when a server starts.
  const NativeFiles files = OpenMountSites(options.data, true).files;
  umask(ACCESSPERMS & ~StateFolderMode(*files.global));
  const auto servers =
      MakeLinuxServers(options.data, options.starters, {files.data, {{Slru::kXact, 0}}});
  const auto handover = std::make_unique<Handover>();
  const std::unique_ptr<Disk> disk = MakePoolDisk();
  SystemClock clock;
  NoKernelCache cache;
  LinuxNativeWatch watch(files);
  const Engine engine(
      LinuxWorld(options.data, files, {*disk, clock, *servers, cache, watch, *handover}),
      options.settings);
  DaemonHistory::AddHealed(*files.global, engine.counters().pages_healed);
}

}  // namespace

void RequireSafeToStartNatively(const DaemonOptions& options) {
  RequireNoServer(options.data);
  // In a process of its own, which may give up root, start threads, and even crash.
  auto [from_child, to_parent] = Channel::Pair();
  const pid_t child = fork();
  if (child == 0) {
    try {
      std::signal(SIGXFSZ, SIG_IGN);
      BecomeOwner(options.data);
      spdlog::set_default_logger(spdlog::stderr_logger_mt("clogfs"));
      spdlog::set_pattern("clogfs: %v");
      RecoverUnmounted(options);
    } catch (const std::exception& error) {
      const Problem problem = Problem::From(error);
      if (problem.kind() == Problem::Kind::kDamage) to_parent.SendProblem(problem);
    }
    _exit(0);
  }
  if (child > 0) waitpid(child, nullptr, 0);
  from_child.Receive({});
}

}  // namespace clogfs
