#include "fusefs/mounts/mount_table.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <libmount/libmount.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <set>

#include "clogengine/base/problem.h"
#include "fusefs/mounts/mount_namespace.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

std::string ReadTable(const Descriptor& mountinfo) {
  std::string text;
  std::array<char, 16 * kKiB> part{};
  while (const ssize_t size = Checked(
             pread(mountinfo.get(), part.data(), part.size(), static_cast<off_t>(text.size())),
             "read the table of mounts")) {
    text.append(part.data(), size);
  }
  return text;
}

std::vector<VisibleMount> ClogfsMounts(std::string mountinfo,
                                       const std::function<bool(libmnt_fs*)>& wanted) {
  constexpr const char* kType = "fuse.clogfs";
  if (mountinfo.find(kType) == std::string::npos) return {};
  const std::unique_ptr<libmnt_table, void (*)(libmnt_table*)> table(mnt_new_table(),
                                                                     mnt_unref_table);
  const std::unique_ptr<FILE, int (*)(FILE*)> stream(
      fmemopen(mountinfo.data(), mountinfo.size(), "r"), fclose);
  if (!table || !stream || mnt_table_parse_stream(table.get(), stream.get(), "mountinfo") != 0) {
    ThrowErrno(errno, "read the table of mounts");
  }
  const std::unique_ptr<libmnt_iter, void (*)(libmnt_iter*)> row(mnt_new_iter(MNT_ITER_FORWARD),
                                                                 mnt_free_iter);
  std::vector<VisibleMount> mounts;
  for (libmnt_fs* fs = nullptr; mnt_table_next_fs(table.get(), row.get(), &fs) == 0;) {
    if (mnt_fs_match_fstype(fs, kType) != 0 && wanted(fs)) {
      mounts.push_back({mnt_fs_get_target(fs), mnt_fs_get_devno(fs)});
    }
  }
  return mounts;
}

// Any user can give a mount of their own our type and source, but fusermount3 sets this option.
bool MadeBy(uid_t user, libmnt_fs* mount) {
  return mnt_fs_match_options(mount, fmt::format("user_id={}", user).c_str()) != 0;
}

void DetachAsRoot(const std::string& proc, const VisibleMount& mount, int flags) {
  // The owner could swap the path for another meanwhile, so check what it leads to and use that.
  const Descriptor root(
      Checked(open(mount.path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC), "unmount", mount.path));
  if (DeviceOf(root) != mount.device) {
    throw Problem(fmt::format("cannot unmount \"{}\"", mount.path),
                  "Another filesystem is mounted on top of it.", "Unmount that one first.");
  }
  const std::string path = fmt::format("{}/self/fd/{}", proc, root.get());
  // The root of a user namespace may detach, but not force.
  if (flags != 0 && umount2(path.c_str(), MNT_DETACH | flags) == 0) return;
  Checked(umount2(path.c_str(), MNT_DETACH), "unmount", mount.path);
}

void DetachAsUser(const VisibleMount& mount) {
  const std::array<const char*, 6> command = {"fusermount3",      "-u",   "-z", "--",
                                              mount.path.c_str(), nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, command[0], nullptr, nullptr,
                                 const_cast<char* const*>(command.data()), environ);
  if (error != 0) ThrowErrno(error, "run", command[0]);
  int status = 0;
  if (waitpid(child, &status, 0) < 0 || status != 0) {
    throw Problem(fmt::format("cannot unmount \"{}\"", mount.path), "fusermount3 refused.",
                  "If root mounted it, run this as root.");
  }
}

void SyncFilesystemAt(const std::filesystem::path& folder) {
  std::error_code still_covered;
  if (is_directory(folder, still_covered)) OpenLinuxDirectory(folder)->SyncFilesystem();
}

}  // namespace

dev_t DeviceOf(const Descriptor& file) {
  struct statx status {};
  Checked(statx(file.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status), "stat a mount");
  return makedev(status.stx_dev_major, status.stx_dev_minor);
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

std::vector<VisibleMount> MountTable::OursIn(const std::string& mountinfo) const {
  return ClogfsMounts(mountinfo, [this](libmnt_fs* mount) {
    return source_ == mnt_fs_get_source(mount) && (MadeBy(0, mount) || MadeBy(owner_, mount));
  });
}

std::vector<VisibleMount> MountTable::List() const { return OursIn(ReadTable(mountinfo_)); }

bool MountTable::IsClogfs(dev_t device) const {
  const auto is_on_it = [&](libmnt_fs* mount) { return mnt_fs_get_devno(mount) == device; };
  return !ClogfsMounts(ReadTable(mountinfo_), is_on_it).empty();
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
    if (!OursIn(text + "\n").empty()) holders.push_back(std::stoi(entry.name));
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

void MountTable::Detach(const std::string& proc, int flags,
                        const std::function<void(const VisibleMount&)>& after_each) const {
  // One unmount may propagate to other rows, so the table is read afresh each time.
  for (std::vector<VisibleMount> mounts = List(); !mounts.empty(); mounts = List()) {
    try {
      geteuid() == 0 ? DetachAsRoot(proc, mounts.front(), flags) : DetachAsUser(mounts.front());
    } catch (const std::runtime_error&) {
      // The daemon starts on the rest as soon as one has gone, and may have been quicker.
      if (List().size() >= mounts.size()) throw;
    }
    after_each(mounts.front());
  }
}

void MountTable::DetachAll() const {
  InMountNamespace(namespace_, [this](const std::string& proc) {
    Detach(proc, 0, [](const VisibleMount& /*mount*/) {});
  });
}

void MountTable::SyncAndAbortAll() const {
  InMountNamespace(namespace_, [this](const std::string& proc) {
    // The pages whose fsyncs were deferred must be durable before a server can reach pg_control.
    std::set<std::filesystem::path> parents;
    for (const VisibleMount& mount : List()) {
      parents.insert(std::filesystem::path(mount.path).parent_path());
    }
    for (const std::filesystem::path& parent : parents) SyncFilesystemAt(parent);
    // A directory that is a filesystem of its own comes within reach only afterwards.
    Detach(proc, MNT_FORCE, [](const VisibleMount& mount) {
      const Descriptor beneath(open(mount.path.c_str(), O_PATH | O_CLOEXEC));
      const std::string parent = std::filesystem::path(mount.path).parent_path();
      if (beneath && DeviceOf(beneath) != OpenLinuxDirectory(parent)->Stat(".")->st_dev) {
        SyncFilesystemAt(mount.path);
      }
    });
  });
}

}  // namespace clogfs
