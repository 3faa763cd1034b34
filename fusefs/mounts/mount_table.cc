#include "fusefs/mounts/mount_table.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>
#include <thread>

#include "clogengine/base/problem.h"
#include "fusefs/mounts/cover.h"
#include "fusefs/mounts/mount_namespace.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

using std::chrono::milliseconds;

// A command that only looks at the data directory is out of the cover again by then.
constexpr milliseconds kLongestPassingUse(100);
constexpr milliseconds kFirstPause(2);
constexpr milliseconds kLongestPauseOverACover(10'000);

// None if it is beneath a cover, and nothing leads there.
Descriptor Reach(const std::string& proc, const MountRows& rows, const MountRow& mount,
                 MountTable::Layers layers) {
  const MountRow* cover = rows.CoverOf(mount);
  if (cover == nullptr) {
    // The owner could swap the path for another meanwhile, so check what it leads to and use that.
    Descriptor root(Checked(open(mount.path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC), "unmount",
                            mount.path.native()));
    if (DeviceOf(root) == mount.device) return root;
    throw Problem(fmt::format("cannot unmount \"{}\"", mount.path.native()),
                  "Another filesystem is mounted on top of it.", "Unmount that one first.");
  }
  const auto from = [&](int layer) {
    Descriptor root = OpenPlace(layer, mount.path.lexically_relative(cover->path));
    return root && MountIdOf(root) == mount.id ? std::move(root) : Descriptor();
  };
  for (const int layer : layers) {
    if (Descriptor root = from(layer)) return root;
  }
  for (const pid_t process : ProcessesIn(proc, {cover->parent})) {
    const std::string link = fmt::format("{}/{}/cwd", proc, process);
    if (Descriptor root = from(Descriptor(open(link.c_str(), O_PATH | O_CLOEXEC)).get()))
      return root;
  }
  return {};
}

void DetachAsUser(const MountRow& mount) {
  const std::array<const char*, 6> command = {"fusermount3",      "-u",   "-z", "--",
                                              mount.path.c_str(), nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, command[0], nullptr, nullptr,
                                 const_cast<char* const*>(command.data()), environ);
  if (error != 0) ThrowErrno(error, "run", command[0]);
  int status = 0;
  if (waitpid(child, &status, 0) < 0 || status != 0) {
    throw Problem(fmt::format("cannot unmount \"{}\"", mount.path.native()), "fusermount3 refused.",
                  "If root mounted it, run this as root.");
  }
}

void SyncFilesystemAt(const std::filesystem::path& folder) {
  std::error_code still_covered;
  if (is_directory(folder, still_covered)) OpenLinuxDirectory(folder)->SyncFilesystem();
}

// A directory that is a filesystem of its own comes within reach only once it is unmounted.
void SyncIfAFilesystem(const std::filesystem::path& path) {
  const Descriptor beneath(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (beneath && DeviceOf(beneath) != OpenLinuxDirectory(path.parent_path())->Stat(".")->st_dev)
    SyncFilesystemAt(path);
}

// In a process that has nothing of ours but these descriptors, and that nobody waits for.
void RunAsOrphan(const std::vector<int>& descriptors, const std::function<void()>& work) {
  const pid_t child = Checked(fork(), "start a process");
  if (child != 0) return static_cast<void>(waitpid(child, nullptr, 0));
  setsid();
  const int null = open("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null, stream);
  CloseDescriptorsExcept(descriptors);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  try {
    if (chdir("/") == 0 && fork() == 0) work();
  } catch (const std::exception&) {
    _exit(1);
  }
  _exit(0);
}

}  // namespace

void CloseDescriptorsExcept(std::vector<int> kept) {
  std::erase(kept, -1);
  std::sort(kept.begin(), kept.end());
  unsigned first = STDERR_FILENO + 1;
  for (const int fd : kept) {
    close_range(first, fd - 1, 0);
    first = fd + 1;
  }
  close_range(first, ~0U, 0);
}

std::string MountSourceOf(const DataDirectory& data) {
  FileStatus status{};
  Checked(stat(data.path.c_str(), &status), "stat", data.path);
  return fmt::format("clogfs-{}-{}", status.st_dev, status.st_ino);
}

MountTable::MountTable(std::string source, uid_t owner, const Descriptor& mount_namespace)
    : source_(std::move(source)), owner_(owner), namespace_(mount_namespace.Duplicate()) {
  InMountNamespace(namespace_, [this](const std::string& proc) {
    const std::string path = proc + "/thread-self/mountinfo";
    mountinfo_ = Descriptor(Checked(open(path.c_str(), O_RDONLY | O_CLOEXEC), "open", path));
  });
}

// Any user can give a mount of their own our type and source, but fusermount3 names its maker.
std::vector<MountRow> MountTable::Ours(const MountRows& rows) const {
  std::vector<MountRow> ours;
  std::ranges::copy_if(rows.all(), std::back_inserter(ours), [this](const MountRow& mount) {
    return mount.clogfs_source == source_ && (mount.maker == 0U || mount.maker == owner_);
  });
  return ours;
}

std::vector<MountRow> MountTable::Uncovered(const MountRows& rows) const {
  std::vector<MountRow> mounts = Ours(rows);
  std::erase_if(mounts, [&](const MountRow& mount) { return rows.CoverOf(mount) != nullptr; });
  return mounts;
}

bool MountTable::IsClogfs(dev_t device) const {
  return std::ranges::any_of(Rows().all(), [&](const MountRow& mount) {
    return mount.IsClogfs() && mount.device == device;
  });
}

std::vector<pid_t> MountTable::Holders() const {
  std::vector<pid_t> holders;
  std::set<std::string> seen;
  for (const DirectoryEntry& entry : OpenLinuxDirectory("/proc")->List(".")) {
    if (isdigit(entry.name.front()) == 0) continue;
    // Only root may read the link, but anyone can tell namespaces apart by their first mount.
    std::error_code hidden;
    std::string identity = std::filesystem::read_symlink("/proc/" + entry.name + "/ns/mnt", hidden);
    if (seen.contains(identity)) continue;
    std::ifstream mountinfo("/proc/" + entry.name + "/mountinfo");
    std::string text;
    if (!std::getline(mountinfo, text) || !seen.insert(text).second) continue;
    if (!hidden) seen.insert(std::move(identity));
    for (std::string line; std::getline(mountinfo, line);) text += "\n" + line;
    if (text.find(source_) != std::string::npos && !Uncovered(MountRows(text + "\n")).empty())
      holders.push_back(std::stoi(entry.name));
  }
  return holders;
}

void MountTable::ForEachNamespace(const std::function<void(const MountTable&)>& visit) const {
  visit(*this);
  if (geteuid() != 0) return;
  for (const pid_t process : Holders()) {
    try {
      visit(MountTable(source_, owner_, OpenMountNamespaceOf(process)));
    } catch (const std::runtime_error&) {
      continue;  // The process has gone, or its user namespace has the mounts locked.
    }
  }
}

void MountTable::Survey(Job& job) const {
  const MountRows rows = Rows();
  for (const MountRow& mount : Ours(rows)) {
    job.devices.insert(mount.device);
    if (const MountRow* cover = rows.CoverOf(mount)) job.covers.insert(cover->id);
  }
}

// False if none is within reach.
bool MountTable::DetachOne(const std::string& proc, const MountRows& rows, const Job& job) const {
  std::vector<MountRow> mounts = Ours(rows);
  // A cover that lost its gate first would let a checkpoint go round it.
  std::stable_partition(mounts.begin(), mounts.end(), [](const MountRow& mount) {
    return mount.path.filename() != "pg_control";
  });
  for (const MountRow& mount : mounts) {
    if (mount.device == job.spared || !job.devices.contains(mount.device)) continue;
    if (geteuid() != 0) {
      DetachAsUser(mount);
    } else {
      const Descriptor root = Reach(proc, rows, mount, job.layers);
      if (!root) continue;
      // The root of a user namespace may detach, but not force.
      if (!job.aborts || umount2(fmt::format("{}/self/fd/{}", proc, root.get()).c_str(),
                                 MNT_DETACH | MNT_FORCE) != 0)
        DetachLazily(proc, root, mount.path);
    }
    if (job.aborts) SyncIfAFilesystem(mount.path);
    return true;
  }
  return false;
}

// Returns whether all the covers have gone.
bool MountTable::Detach(const Job& job) const {
  bool is_done = false;
  InMountNamespace(namespace_, [&](const std::string& proc) {
    // One unmount may propagate to other rows, so the table is read afresh each time.
    for (bool goes_on = true; goes_on;) {
      const MountRows rows = Rows();
      try {
        if (DetachOne(proc, rows, job)) continue;
      } catch (const std::runtime_error&) {
        // The daemon starts on the rest as soon as one has gone, and may have been quicker.
        if (Ours(Rows()).size() >= Ours(rows).size()) throw;
        continue;
      }
      is_done = true;
      goes_on = std::ranges::any_of(job.covers, [&](int id) {
        const MountRow* cover = rows.Find(id);
        if (cover == nullptr || !rows.IsCover(*cover)) return false;
        is_done = false;
        return LiftCover(proc, rows, *cover, job.devices);
      });
    }
  });
  return is_done;
}

bool MountTable::DetachAllBut(dev_t gate, Layers layers) const {
  Job job{.layers = layers, .spared = gate};
  Survey(job);
  return Detach(job);
}

// The job's covers, and whatever lies on or beneath them.
std::set<int> MountTable::Stack(const Job& job) const {
  const MountRows rows = Rows();
  std::set<int> stack;
  for (const int id : job.covers) {
    const MountRow* cover = rows.Find(id);
    for (const MountRow& mount : rows.all()) {
      if (cover != nullptr && mount.path == cover->path) stack.insert(mount.id);
    }
  }
  return stack;
}

// Until one of those processes has left the covers, or the stack is another. False on a timeout.
bool MountTable::AwaitChange(const Job& job, const std::vector<pid_t>& inside,
                             const std::set<int>& stack, milliseconds longest) const {
  const auto is_inside = [&](pid_t process) {
    return job.covers.contains(MountIdAt(AT_FDCWD, fmt::format("/proc/{}/cwd", process)));
  };
  const milliseconds step = std::clamp(longest / 20, milliseconds(1), kLongestPassingUse);
  for (const auto end = std::chrono::steady_clock::now() + longest;
       std::chrono::steady_clock::now() < end;) {
    pollfd change{mountinfo_.get(), POLLPRI, 0};
    if (!std::ranges::all_of(inside, is_inside) ||
        (poll(&change, 1, static_cast<int>(step.count())) > 0 && Stack(job) != stack))
      return true;
  }
  return false;
}

void MountTable::DetachForGood(Job job) const {
  Survey(job);
  for (milliseconds pause = kFirstPause; pause <= kLongestPassingUse / 2; pause *= 2) {
    if (Detach(job)) return;
    std::this_thread::sleep_for(pause);
  }
  RunAsOrphan({namespace_.get(), mountinfo_.get()}, [&] {
    // A later daemon's mounts may get the numbers of those that have gone.
    std::erase_if(job.devices, [this](dev_t device) { return !IsClogfs(device); });
    job.layers = {};
    // After a change, whoever made it may need a moment to let go.
    for (milliseconds pause = kFirstPause;;) {
      const std::vector<pid_t> inside = ProcessesIn("/proc", job.covers);
      const std::set<int> stack = Stack(job);
      if (Detach(job)) return;
      pause = AwaitChange(job, inside, stack, pause)
                  ? kFirstPause
                  : std::min(pause + pause / 2, kLongestPauseOverACover);
    }
  });
}

void MountTable::SyncAndAbortAll() const {
  InMountNamespace(namespace_, [this](const std::string& /*proc*/) {
    // The pages whose fsyncs were deferred must be durable before a server can reach pg_control.
    std::set<std::filesystem::path> folders;
    const MountRows rows = Rows();
    for (const MountRow& mount : Ours(rows)) folders.insert(mount.path.parent_path());
    for (const std::filesystem::path& folder : folders) SyncFilesystemAt(folder);
  });
  DetachForGood({.aborts = true});
}

}  // namespace clogfs
