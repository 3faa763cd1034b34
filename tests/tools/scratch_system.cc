#include "tests/tools/scratch_system.h"

#include <fmt/core.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "iosched/disk.h"
#include "rig/cluster.h"
#include "tests/sandboxed_test_main.h"

namespace clogfs::test {
namespace {

void EnterOwnNetwork() {
  Checked(unshare(CLONE_NEWNET), "make a network namespace");
  const Descriptor any(Checked(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket"));
  ifreq loopback{.ifr_ifrn = {"lo"}};
  loopback.ifr_flags = IFF_UP;
  Checked(ioctl(any.get(), SIOCSIFFLAGS, &loopback), "bring up the loopback");
}

}  // namespace

ScratchSystem::ScratchSystem() : layers_(SandboxFolder()) {
  EnterOwnNetwork();
  Mount("tmpfs", layers_.path(), "tmpfs", 0, "mode=0755");
  for (const Path folder : {"/usr", "/etc", "/var/lib", "/var/log"}) {
    const Path work = layers_ / "work" / folder.relative_path();
    create_directories(work);
    create_directories(ChangesTo(folder));
    Mount("overlay", folder, "overlay", 0,
          fmt::format("lowerdir={},upperdir={},workdir={}", folder.native(),
                      ChangesTo(folder).native(), work.native()));
  }
  Mount("tmpfs", "/run", "tmpfs", 0, "mode=0755");
  for (const Path folder :
       {"/etc/postgresql", "/var/lib/postgresql", "/var/log/postgresql", "/run/postgresql"}) {
    create_directories(folder);
    Mount("tmpfs", folder, "tmpfs", 0, "mode=0755");
    rig::GiveToClusterUser(folder);
  }

  FileStatus device{};
  Checked(stat("/dev/fuse", &device), "stat", "/dev/fuse");
  const Path node = layers_ / "fuse";
  Checked(mknod(node.c_str(), S_IFCHR, device.st_rdev), "create", node.native());
  permissions(node, std::filesystem::perms(0666));
  Mount(node, "/dev/fuse", nullptr, MS_BIND, "");
}

ScratchSystem::~ScratchSystem() {
  for (; !mounts_.empty(); mounts_.pop_back()) umount2(mounts_.back().c_str(), MNT_DETACH);
}

Path ScratchSystem::ChangesTo(const Path& folder) const {
  return layers_ / "changes" / folder.relative_path();
}

void ScratchSystem::Mount(const std::string& source, const Path& target, const char* type,
                          unsigned long flags, const std::string& options) {
  Checked(mount(source.c_str(), target.c_str(), type, flags, options.c_str()), "mount on",
          target.native());
  mounts_.push_back(target);
}

}  // namespace clogfs::test
