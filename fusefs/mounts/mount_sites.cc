#include "fusefs/mounts/mount_sites.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "clogengine/base/problem.h"
#include "clogengine/host/linux_servers.h"
#include "clogengine/state/state_folder.h"
#include "fusefs/mounts/owner.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

constexpr int kFolder = O_RDONLY | O_DIRECTORY;

Descriptor OpenOwned(const DataDirectory& data, const std::string& relative, int flags,
                     int folder = AT_FDCWD) {
  const std::string path = data.PathOf(relative);
  const auto refuse = [&](const std::string& detail, const std::string& hint) {
    return Problem(fmt::format("cannot use \"{}\"", path), detail, hint,
                   Problem::Kind::kNoDataDirectory);
  };
  const std::string chown_hint = fmt::format(
      "It must belong to the data directory's owner (UID {}), who must be able to read "
      "and write it, and to enter each folder above it. Mend that with chown and chmod.",
      data.owner);
  Descriptor fd(openat(folder, (folder == AT_FDCWD ? path : relative).c_str(),
                       flags | O_CLOEXEC | O_NONBLOCK));
  if (!fd) {
    const int error = errno;
    if (error == EMFILE || error == ENFILE || error == ENOMEM) ThrowErrno(error, "open", path);
    const std::string reason = std::string(strerror(error)) + ".";
    if (error == EACCES) throw refuse(reason, chown_hint);
    if (error == EROFS) throw refuse(reason, "Remount the filesystem read-write.");
    if (error == ENOENT && std::filesystem::is_symlink(path)) {
      throw refuse(reason, "It is a symlink. Mount the filesystem that it leads to.");
    }
    throw refuse(reason, fmt::format("Every cluster of PostgreSQL {} has it. Check that the data "
                                     "directory is complete. \"{}\" shows what can be put back.",
                                     data.version.Name(), RepairInvocation(data)));
  }
  FileStatus status{};
  Checked(fstat(fd.get(), &status), "stat", path);
  if (status.st_uid != data.owner) {
    throw refuse(fmt::format("It belongs to UID {}.", status.st_uid), chown_hint);
  }
  if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode)) {
    throw refuse("It is not a regular file.", "Check that the data directory is complete.");
  }
  return fd;
}

// The mount's first sync makes it durable.
void MakeIfMissing(Directory& data, const std::filesystem::path& folder) {
  if (folder.has_parent_path()) MakeIfMissing(data, folder.parent_path());
  // A link that leads nowhere stays, and is refused when it is opened.
  const bool parent_is_there = data.Stat(folder.parent_path() / ".").has_value();
  if (parent_is_there && !data.Stat(folder))
    data.MakeDirectory(folder, data.Stat(".")->st_mode & 0750);
}

}  // namespace

std::vector<MountSite> OpenSlruSites(const DataDirectory& data, const Descriptor& folder,
                                     bool restore_folders) {
  const AsOwner as_owner(data);
  const std::shared_ptr<Directory> top = LinuxDirectoryFrom(folder.Duplicate(), data.path);
  const std::unique_ptr<Directory> global = top->OpenDirectory("global/.");
  const bool has_copy = StateFolder::WhyUnusable(*global).empty() &&
                        StateFolder::Inspect(*global) == StateCondition::kValid;
  std::vector<MountSite> sites;
  for (const Slru slru : SlrusOf(data.version)) {
    const std::string relative = SlruPath(slru, data.version);
    if (has_copy && restore_folders) MakeIfMissing(*top, relative);
    sites.push_back({slru, relative, OpenOwned(data, relative, kFolder, folder.get())});
  }
  return sites;
}

MountSites OpenMountSites(const DataDirectory& data, bool restore_folders) {
  const AsOwner as_owner(data);
  const Descriptor top = OpenOwned(data, ".", kFolder);
  MountSites opened;
  opened.files.data = LinuxDirectoryFrom(top.Duplicate(), data.path);
  opened.files.global = LinuxDirectoryFrom(OpenOwned(data, "global", kFolder), "global");

  Descriptor control = OpenOwned(data, kControlFilePath, O_RDWR);
  opened.files.control = LinuxFileFrom(control.Duplicate(), kControlFilePath);
  RequireUsableControlFile(data, opened.files.control->Read(0, kControlFileBytes + 1));
  opened.sites = OpenSlruSites(data, top, restore_folders);
  for (const MountSite& site : opened.sites)
    opened.files.slrus[*site.slru] = LinuxDirectoryFrom(site.place.Duplicate(), site.path);
  opened.sites.push_back({std::nullopt, kControlFilePath, std::move(control)});
  return opened;
}

void RequireHideable(const DataDirectory& data, const Descriptor& folder) {
  std::vector<std::string> paths = {kControlFilePath};
  for (const Slru slru : SlrusOf(data.version)) paths.push_back(SlruPath(slru, data.version));
  for (const std::string& path : paths) {
    const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_BENEATH};
    const Descriptor place(
        static_cast<int>(syscall(SYS_openat2, folder.get(), path.c_str(), &how, sizeof how)));
    if (place || errno != EXDEV) continue;
    throw Problem(
        fmt::format("cannot hide a mount over \"{}\"", data.PathOf(path)),
        "A symbolic link leads it out of the data directory.",
        std::string(
            "Use \"clogfs run\" as root, or put a folder or a mount in the link's place. ") +
            kWhatVisibleMeans);
  }
}

void RequireNoServer(const DataDirectory& data) {
  const std::shared_ptr<Server> server = MakeLinuxServers(data)->Find();
  if (!server) return;
  throw Problem(
      fmt::format("cannot mount over \"{}\"", data.PathOf(SlruPath(Slru::kXact, data.version))),
      fmt::format("A server is running in this data directory ({}).", Whereabouts(*server)),
      "Stop it first, or protect it as it runs with \"clogfs attach\".");
}

Descriptor OpenGlobalToLock(const DataDirectory& data) {
  Descriptor global = [&] {
    const AsOwner as_owner(data);
    return OpenOwned(data, "global", kFolder);
  }();
  const Descriptor clone{
      open_tree(global.get(), "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH)};
  if (!clone) return global;
  const AsOwner as_owner(data);
  return OpenOwned(data, ".", kFolder, clone.get());
}

}  // namespace clogfs
