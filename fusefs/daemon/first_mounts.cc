#include "fusefs/daemon/first_mounts.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "fusefs/ipc/control_socket.h"
#include "fusefs/mounts/cover.h"
#include "fusefs/mounts/depot.h"
#include "fusefs/mounts/mount_namespace.h"
#include "fusefs/mounts/mounting.h"

namespace clogfs {
namespace {

void Furnish(KeeperState& kept, bool attaches) {
  const DataDirectory& data = kept.options.data;
  MountSites opened = OpenMountSites(data, !attaches);
  kept.data = DuplicateOf(*opened.files.data);
  kept.global = DuplicateOf(*opened.files.global);
  if (kept.options.hides_from_all) RequireHideable(data, kept.data);
  if (!attaches) kept.data_as_mounted = kept.data.Duplicate();
  kept.memory = NewMemoryFile("clogfs-shared");
  kept.worker_lock = NewMemoryFile("clogfs-worker");
  const bool stands = !attaches && !kept.options.hides;
  std::vector<Descriptor> detached;
  for (MountSite& site : opened.sites) {
    RequireUnshared(data, site);
    NewMount mount = stands ? MountOver(data, site) : MakeDetachedMount(data, site);
    detached.push_back(std::move(mount.detached));
    kept.connections.push_back({site.slru, std::move(site.place), std::move(mount.device),
                                mount.number, NewMemoryFile("clogfs-init"),
                                NewMemoryFile("clogfs-nodes"), NewMemoryFile("clogfs-requests")});
  }
  if (!stands) kept.depot = MakeDepot(detached);
  kept.abstract_socket = ListenAndAnnounce(data, kept.global);
  kept.Open();
}

}  // namespace

void MountWithNoServer(KeeperState& kept) {
  const DataDirectory& data = kept.options.data;
  Furnish(kept, false);
  if (kept.depot) {
    MountAt(CloneFromDepot(kept.depot, kept.connections.size() - 1),
            kept.connections.back().native);
    // A restore may be half done, and only a server's start shows that it is not.
    if (!kept.launched) kept.shared->handover.gated_server = Handover::kAtRest;
  }
  // A server writes postmaster.pid before it opens anything that we mount over. So one that began
  // since the first look is either seen now, or comes through the mounts.
  if (const std::shared_ptr<Server> server = kept.servers->Find()) {
    throw Problem(
        fmt::format("cannot mount on \"{}\"", data.path),
        fmt::format("A server ({}) started there meanwhile, and may fail on the half-made "
                    "mounts. Nothing is lost.",
                    Whereabouts(*server)),
        "Stop it if it runs. Then mount and start it, or start it with \"clogfs run\".");
  }
}

void PrepareToAttach(KeeperState& kept, pid_t server) {
  kept.mount_namespace = OpenMountNamespaceOf(server);
  const std::string there = fmt::format("/proc/{}/cwd", server);
  kept.data_as_mounted =
      Descriptor(Checked(open(there.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open", there));
  Furnish(kept, true);
  kept.shared->handover.gated_server = server;
  kept.shared->handover.checkpoints_awaited = 2;
}

// Until the kernel has had an answer about a mount's root, it takes that for root's alone. A
// backend that asked first would be refused if a drop of the caches made the kernel discard its
// answer.
void IntroduceRoots(const KeeperState& kept) {
  std::vector<Descriptor> mounts;
  for (size_t i = 0; i < kept.connections.size(); ++i)
    mounts.push_back(CloneFromDepot(kept.depot, i));
  // In a process of its own, since the keeper must never wait for a worker's answer.
  const pid_t child = Checked(fork(), "start a process");
  if (child == 0) {
    for (const Descriptor& mount : mounts) {
      struct statx root {};
      const auto ask = [&](int how) {
        if (statx(mount.get(), "", AT_EMPTY_PATH | how, STATX_BASIC_STATS, &root) != 0) _exit(1);
      };
      for (; root.stx_uid == 0; ask(AT_STATX_DONT_SYNC)) ask(AT_STATX_FORCE_SYNC);
    }
    _exit(0);
  }
  int status = 1;
  if (ProcessWatch(child).WaitForExit(std::chrono::seconds(20))) waitpid(child, &status, 0);
  if (status == 0) return;
  kill(child, SIGKILL);
  ThrowErrno(EIO, "get an answer from a new mount");
}

}  // namespace clogfs
