#include "lab/disk/loop_device.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

namespace clogfs::lab {
namespace {

Descriptor OpenForWriting(const std::string& path) {
  return Descriptor(Checked(open(path.c_str(), O_RDWR | O_CLOEXEC), "open", path));
}

}  // namespace

LoopDevice::LoopDevice(const std::string& backing_path) {
  const Descriptor backing = OpenForWriting(backing_path);
  // Older kernels go by the size that they have cached, which for a FUSE file is 0 until then.
  struct stat status {};
  Checked(fstat(backing.get(), &status), "stat", backing_path);
  const Descriptor control = OpenForWriting("/dev/loop-control");
  loop_config config{};
  config.fd = backing.get();
  // Without direct I/O the device would take one request at a time, unlike any real disk.
  config.info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO;
  while (true) {
    const int number = Checked(ioctl(control.get(), LOOP_CTL_GET_FREE), "find a free loop device");
    path_ = "/dev/loop" + std::to_string(number);
    device_ = OpenForWriting(path_);
    if (ioctl(device_.get(), LOOP_CONFIGURE, &config) == 0) return;
    if (errno != EBUSY) ThrowErrno(errno, "set up", path_);  // Else someone was quicker.
  }
}

}  // namespace clogfs::lab
