#include "fusefs/daemon/keeper_state.h"

#include <linux/fuse.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

// FUSE_NOTIFY_RESEND, which Debian 12's headers and libfuse do not know.
constexpr int kNotifyResend = 7;

std::shared_ptr<File> MemoryFile(const char* name) {
  return LinuxFileFrom(Descriptor(Checked(memfd_create(name, MFD_CLOEXEC), "create", name)), name);
}

}  // namespace

Connection::Connection(std::optional<Slru> its_slru, Descriptor its_device)
    : slru(its_slru),
      device(std::move(its_device)),
      init_request(MemoryFile("clogfs-init")),
      nodes(MemoryFile("clogfs-nodes")) {}

bool Connection::Resend() const {
  const fuse_out_header notice{.len = sizeof notice, .error = kNotifyResend, .unique = 0};
  if (write(device.get(), &notice, sizeof notice) >= 0) return true;
  // A connection that has ended refuses the notice too, and has nothing to resend.
  pollfd ended{device.get(), 0, 0};
  return poll(&ended, 1, 0) > 0;
}

KeeperState::KeeperState(NativeFiles its_files) : files(std::move(its_files)) {
  void* memory = mmap(nullptr, sizeof(SharedMemory), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) ThrowErrno(errno, "map shared memory");
  shared.reset(new (memory) SharedMemory, [](SharedMemory* at) { munmap(at, sizeof *at); });
}

}  // namespace clogfs
