#include "fusefs/mounts/mounting.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fuse.h>
#include <sys/mount.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "clogengine/base/problem.h"
#include "fusefs/mounts/mount_table.h"

namespace clogfs {
namespace {

constexpr const char* kNeedsCapability =
    "Root needs CAP_SYS_ADMIN to mount. In a container, grant it.";

// libfuse says why a mount failed only in its log.
std::array<char, 512> last_libfuse_message;

void RememberMessage(fuse_log_level /*level*/, const char* format, va_list arguments) {
  vsnprintf(last_libfuse_message.data(), last_libfuse_message.size(), format, arguments);
}

Problem CannotMount(const std::string& path, const std::string& detail, const std::string& hint) {
  return Problem(fmt::format("cannot mount over \"{}\"", path), detail, hint);
}

FileStatus StatusOfSite(const Descriptor& site) {
  FileStatus status{};
  Checked(fstat(site.get(), &status), "stat a mount point");
  return status;
}

}  // namespace

void RequireFuseDevice() {
  if (Descriptor(open("/dev/fuse", O_RDWR | O_CLOEXEC))) return;
  const bool denied = errno == EACCES;
  const std::string detail = std::string(strerror(errno)) + ".";
  throw Problem("cannot open \"/dev/fuse\"", detail,
                denied ? "Run clogfs as root, or give this user access to the device."
                       : "Load the fuse module with modprobe. In a container, pass the device in.");
}

void RequireUnshared(const DataDirectory& data, const MountSite& site) {
  if (!MountTable(data).IsClogfs(DeviceOf(site.place))) return;
  throw CannotMount(
      data.PathOf(site.path), "It leads to a folder that clogfs already serves.",
      "Two clusters must not share it. Replace the symlink with a copy of the folder.");
}

NewMount MountOver(const DataDirectory& data, const MountSite& site) {
  const bool root = geteuid() == 0;
  const std::string path = data.PathOf(site.path);
  const std::string options = fmt::format("fsname={},subtype=clogfs,default_permissions,noatime{}",
                                          MountSourceOf(data), root ? ",allow_other" : "");
  last_libfuse_message[0] = '\0';
  fuse_set_log_func(RememberMessage);
  Descriptor device(
      fuse_open_channel((root ? site.place.ProcPath() : path).c_str(), options.c_str()));
  fuse_set_log_func(nullptr);
  if (device) return {std::move(device), MountTable(data).List().back().device};
  const std::string_view said = last_libfuse_message.data();
  throw CannotMount(
      path,
      said.empty() ? "The mount was not permitted."
                   : std::string(said.substr(0, said.find('\n'))) + ".",
      root ? kNeedsCapability
           : "Run clogfs as root. Other users need fusermount3, and AppArmor may confine that. In "
             "a container it needs CAP_SYS_ADMIN, and cannot work with no-new-privileges.");
}

NewMount MakeDetachedMount(const DataDirectory& data, const MountSite& site) {
  const auto granted = [&](int result) {
    if (result >= 0) return result;
    throw CannotMount(data.PathOf(site.path), std::string(strerror(errno)) + ".", kNeedsCapability);
  };
  NewMount mount{Descriptor(granted(open("/dev/fuse", O_RDWR | O_CLOEXEC)))};
  const Descriptor context(granted(fsopen("fuse", FSOPEN_CLOEXEC)));
  const std::array<std::pair<const char*, std::string>, 6> options = {
      {{"source", MountSourceOf(data)},
       {"subtype", "clogfs"},
       {"fd", std::to_string(mount.device.get())},
       {"rootmode", fmt::format("{:o}", StatusOfSite(site.place).st_mode & S_IFMT)},
       {"user_id", "0"},
       {"group_id", "0"}}};
  for (const auto& [name, value] : options) {
    granted(fsconfig(context.get(), FSCONFIG_SET_STRING, name, value.c_str(), 0));
  }
  for (const char* flag : {"default_permissions", "allow_other"}) {
    granted(fsconfig(context.get(), FSCONFIG_SET_FLAG, flag, nullptr, 0));
  }
  granted(fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0));
  mount.detached = Descriptor(granted(fsmount(
      context.get(), FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOATIME)));
  mount.number = DeviceOf(mount.detached);
  return mount;
}

void RequireSameSite(const Descriptor& there, const Descriptor& site, const std::string& path) {
  if (there && DeviceOf(there) == DeviceOf(site) &&
      StatusOfSite(there).st_ino == StatusOfSite(site).st_ino)
    return;
  throw CannotMount(path, "In the server's mount namespace, that path leads elsewhere.",
                    "Run this in the server's namespace, with nsenter.");
}

}  // namespace clogfs
