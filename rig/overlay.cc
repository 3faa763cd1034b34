#include "rig/overlay.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "clogengine/base/problem.h"

namespace clogfs::rig {

// The layers go by descriptor, since a path may hold a comma or a colon.
void MountOverlay(const Path& lower, const Path& changes, const Path& target) {
  const auto open_layer = [](const Path& path) {
    return Descriptor(Checked(open(path.c_str(), O_PATH | O_CLOEXEC), "open", path.native()));
  };
  for (const char* name : {"upper", "work"}) create_directory(changes / name);
  const Descriptor below = open_layer(lower);
  const Descriptor above = open_layer(changes / "upper");
  const Descriptor work = open_layer(changes / "work");
  // The overlay's own folder is the upper one.
  struct stat status {};
  Checked(fstat(below.get(), &status), "look at", lower.native());
  Checked(chown(above.ProcPath().c_str(), status.st_uid, status.st_gid), "chown", target.native());
  Checked(chmod(above.ProcPath().c_str(), status.st_mode & ALLPERMS), "chmod", target.native());
  // Only root may have the kernel follow a folder of the lower layer that is renamed.
  const std::string options = fmt::format("lowerdir={},upperdir={},workdir={},volatile,{}",
                                          below.ProcPath(), above.ProcPath(), work.ProcPath(),
                                          geteuid() == 0 ? "redirect_dir=on" : "userxattr");
  if (mount("overlay", target.c_str(), "overlay", MS_NOSUID | MS_NODEV, options.c_str()) == 0)
    return;
  throw Problem("cannot mount an overlay", fmt::format("{}.", strerror(errno)),
                "That needs Linux 5.10, or 5.11 without root, and a TMPDIR that is no overlay "
                "itself.");
}

void MountMemory(const Path& target, const std::string& options) {
  Checked(mount("clogfs", target.c_str(), "tmpfs", 0, options.c_str()), "mount a tmpfs on",
          target.native());
}

}  // namespace clogfs::rig
