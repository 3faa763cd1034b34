#include "fusefs/mounts/mount_table.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <fuse.h>
#include <libmount.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "clogengine/base/problem.h"

namespace clogfs {
namespace {

constexpr const char* kType = "fuse.clogfs";

// libfuse says why a mount failed only in its log.
std::array<char, 512> last_libfuse_message;

void RememberMessage(fuse_log_level /*level*/, const char* format, va_list arguments) {
  vsnprintf(last_libfuse_message.data(), last_libfuse_message.size(), format, arguments);
}

std::vector<VisibleMount> ClogfsMounts(const std::function<bool(libmnt_fs*)>& wanted) {
  const std::unique_ptr<libmnt_table, void (*)(libmnt_table*)> table(
      mnt_new_table_from_file("/proc/self/mountinfo"), mnt_unref_table);
  if (!table) ThrowErrno(errno, "read", "/proc/self/mountinfo");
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

// Sends no request, so it works on dead mounts too.
dev_t DeviceOf(const Descriptor& file, const std::string& path) {
  struct statx status {};
  Checked(statx(file.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status), "stat", path);
  return makedev(status.stx_dev_major, status.stx_dev_minor);
}

// Any user can give a mount of their own our type and source, but fusermount3 sets this option.
bool MadeBy(uid_t user, libmnt_fs* mount) {
  return mnt_fs_match_options(mount, fmt::format("user_id={}", user).c_str()) != 0;
}

void DetachAsRoot(const VisibleMount& mount, int flags) {
  // The owner could swap the path for another meanwhile, so check what it leads to and use that.
  const Descriptor root(
      Checked(open(mount.path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC), "unmount", mount.path));
  if (DeviceOf(root, mount.path) != mount.device) {
    throw Problem(fmt::format("cannot unmount \"{}\"", mount.path),
                  "Another filesystem is mounted on top of it.", "Unmount that one first.");
  }
  if (umount2(root.ProcPath().c_str(), MNT_DETACH | flags) == 0) return;
  // The root of a user namespace may detach, but not force.
  Checked(umount2(root.ProcPath().c_str(), MNT_DETACH), "unmount", mount.path);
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

}  // namespace

MountTable::MountTable(const DataDirectory& data) : owner_(data.owner) {
  FileStatus status{};
  Checked(stat(data.path.c_str(), &status), "stat", data.path);
  source_ = fmt::format("clogfs-{}-{}", status.st_dev, status.st_ino);
}

Descriptor MountTable::Attach(const Descriptor& site, const std::string& path) const {
  const dev_t beneath = DeviceOf(site, path);
  if (!ClogfsMounts([&](libmnt_fs* mount) { return mnt_fs_get_devno(mount) == beneath; }).empty()) {
    throw Problem(fmt::format("cannot mount over \"{}\"", path),
                  "It leads to a folder that clogfs already serves.",
                  "Two clusters must not share it. Replace the symlink with a copy of the folder.");
  }
  const bool root = geteuid() == 0;
  // There is no auto_unmount: it would let a checkpoint pass unsynced pages once the daemon died.
  const std::string options = fmt::format("fsname={},subtype=clogfs,default_permissions,noatime{}",
                                          source_, root ? ",allow_other" : "");
  last_libfuse_message[0] = '\0';
  fuse_set_log_func(RememberMessage);
  Descriptor device(fuse_open_channel((root ? site.ProcPath() : path).c_str(), options.c_str()));
  fuse_set_log_func(nullptr);
  if (!device) {
    const std::string_view said = last_libfuse_message.data();
    throw Problem(
        fmt::format("cannot mount over \"{}\"", path),
        said.empty() ? "The mount was not permitted."
                     : std::string(said.substr(0, said.find('\n'))) + ".",
        root ? "Root needs CAP_SYS_ADMIN to mount. In a container, grant it."
             : "Run clogfs as root. Other users need fusermount3, and AppArmor may confine that.");
  }
  return device;
}

std::vector<VisibleMount> MountTable::List() const {
  return ClogfsMounts([this](libmnt_fs* mount) {
    return source_ == mnt_fs_get_source(mount) && (MadeBy(0, mount) || MadeBy(owner_, mount));
  });
}

void MountTable::Detach(int flags,
                        const std::function<void(const VisibleMount&)>& after_each) const {
  // One unmount may propagate to other rows, so the table is read afresh each time.
  for (std::vector<VisibleMount> mounts = List(); !mounts.empty(); mounts = List()) {
    try {
      geteuid() == 0 ? DetachAsRoot(mounts.front(), flags) : DetachAsUser(mounts.front());
    } catch (const std::runtime_error&) {
      // The daemon starts on the rest as soon as one has gone, and may have been quicker.
      if (List().size() >= mounts.size()) throw;
    }
    if (after_each) after_each(mounts.front());
  }
}

void MountTable::DetachAll() const { Detach(0, {}); }

void MountTable::AbortAll(const std::function<void(const VisibleMount&)>& after_each) const {
  Detach(MNT_FORCE, after_each);
}

void RequireFuseDevice() {
  if (Descriptor(open("/dev/fuse", O_RDWR | O_CLOEXEC))) return;
  const bool denied = errno == EACCES;
  const std::string detail = std::string(strerror(errno)) + ".";
  throw Problem("cannot open \"/dev/fuse\"", detail,
                denied ? "Run clogfs as root, or give this user access to the device."
                       : "Load the fuse module with modprobe. In a container, pass the device in.");
}

}  // namespace clogfs
