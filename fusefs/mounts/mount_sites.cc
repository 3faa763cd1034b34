#include "fusefs/mounts/mount_sites.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <cstring>
#include <filesystem>

#include "clogengine/base/problem.h"
#include "clogengine/host/linux_servers.h"
#include "clogengine/state/state_folder.h"
#include "fusefs/mounts/owner.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

Descriptor OpenOwned(const DataDirectory& data, const std::string& relative, int flags) {
  const std::string path = data.PathOf(relative);
  const auto refuse = [&](const std::string& detail, const std::string& hint) {
    return Problem(fmt::format("cannot use \"{}\"", path), detail, hint,
                   Problem::Kind::kNoDataDirectory);
  };
  const std::string chown_hint = fmt::format(
      "It must belong to the data directory's owner (UID {}), who must be able to read "
      "and write it, and to enter each folder above it. Mend that with chown and chmod.",
      data.owner);
  Descriptor fd(open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK));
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

MountSites OpenMountSites(const DataDirectory& data, bool restore_folders) {
  const AsOwner as_owner(data);
  constexpr int kFolder = O_RDONLY | O_DIRECTORY;
  MountSites opened;
  opened.files.data = LinuxDirectoryFrom(OpenOwned(data, ".", kFolder), data.path);
  opened.files.global = LinuxDirectoryFrom(OpenOwned(data, "global", kFolder), "global");

  Descriptor control = OpenOwned(data, kControlFilePath, O_RDWR);
  opened.files.control = LinuxFileFrom(control.Duplicate(), kControlFilePath);
  RequireUsableControlFile(data, opened.files.control->Read(0, kControlFileBytes + 1));
  const bool has_copy = StateFolder::WhyUnusable(*opened.files.global).empty() &&
                        StateFolder::Inspect(*opened.files.global) == StateCondition::kValid;

  for (const Slru slru : SlrusOf(data.version)) {
    const std::string relative = SlruPath(slru, data.version);
    if (has_copy && restore_folders) MakeIfMissing(*opened.files.data, relative);
    Descriptor folder = OpenOwned(data, relative, kFolder);
    opened.files.slrus[slru] = LinuxDirectoryFrom(folder.Duplicate(), relative);
    opened.sites.push_back({slru, relative, std::move(folder)});
  }
  opened.sites.push_back({std::nullopt, kControlFilePath, std::move(control)});
  return opened;
}

void RequireNoServer(const DataDirectory& data) {
  const std::shared_ptr<Server> server = MakeLinuxServers(data)->Find();
  if (!server) return;
  throw Problem(
      fmt::format("cannot mount over \"{}\"", data.PathOf(SlruPath(Slru::kXact, data.version))),
      fmt::format("A server is running in this data directory ({}).", Whereabouts(*server)),
      "Stop it first, or protect it as it runs with \"clogfs attach\".");
}

Descriptor TryDaemonLock(const DataDirectory& data) {
  const AsOwner as_owner(data);
  Descriptor global = OpenOwned(data, "global", O_RDONLY | O_DIRECTORY);
  if (flock(global.get(), LOCK_EX | LOCK_NB) == 0) return global;
  if (errno != EWOULDBLOCK) ThrowErrno(errno, "lock", data.PathOf("global"));
  return {};
}

}  // namespace clogfs
