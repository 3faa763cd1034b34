#include <fcntl.h>
#include <fmt/core.h>
#include <mntent.h>
#include <sched.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "lab/commands.h"
#include "lab/disk/disk_script.h"
#include "lab/disk/loop_device.h"

namespace clogfs::lab {
namespace {

// Where the disk is mounted, in its own namespace. Any regular file that is sure to exist would do.
constexpr const char* kHiddenPath = "/proc/uptime";

// The mapping, and the lock on the file, last until the process exits.
std::span<char> MapImage(const Path& path, uint64_t new_bytes, bool snapshot) {
  if (!exists(path) && !snapshot) {
    AppendToFile(path, "");
    resize_file(path, new_bytes);
  }
  Descriptor image(
      Checked(open(path.c_str(), snapshot ? O_RDONLY : O_RDWR), "open", path.native()));
  const uint64_t size = is_regular_file(path) ? file_size(path) : 0;
  const std::string refusal = fmt::format("cannot use \"{}\" as a disk", path.native());
  if (size == 0 || size % kSectorBytes != 0) {
    throw Problem(refusal, "It is not a file of whole 512-byte sectors.",
                  "Name a file that does not exist yet, and it will be made.");
  }
  if (flock(image.get(), LOCK_EX | LOCK_NB) != 0) throw Problem(refusal, "Another disk uses it.");
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      snapshot ? MAP_PRIVATE | MAP_NORESERVE : MAP_SHARED, image.Release(), 0);
  if (memory == MAP_FAILED) ThrowErrno(errno, "map", path.native());
  return {static_cast<char*>(memory), size};
}

// Nobody else should see the disk's FUSE mount. And if this process held the last copy of a
// filesystem on its own disk, its exit would wait for ever to unmount that.
void EnterOwnMountNamespace() {
  Checked(unshare(CLONE_NEWNS), "make a mount namespace");
  Checked(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make a mount namespace");
  // Other disks' filesystems must not stay mounted in here after their owner has unmounted them.
  std::vector<std::string> others;
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "r"), endmntent);
  while (const mntent* row = table ? getmntent(table.get()) : nullptr) {
    if (std::string_view(row->mnt_fsname).starts_with("/dev/loop"))
      others.emplace_back(row->mnt_dir);
  }
  for (const std::string& path : others) umount2(path.c_str(), MNT_DETACH);
}

class DiskCommand final : public Command {
 public:
  Description Describe() override {
    return {"disk", "Offer an image as a block device that can be slow, fail, and lose power",
            std::string("  sudo clogfs-lab disk slow.img --size-mib 1024 --flush-us 5000\n\n"
                        "It prints the device's name, and serves it until standard input ends.\n") +
                kDiskCommands};
  }

  void AddOptions(CLI::App& app) override {
    app.add_option("image", image_, "The disk's content. It is made if it does not exist")
        ->type_name("FILE")
        ->required();
    AddNumber(app, "--size-mib", size_mib_, 1, kMiB, "The size of a new image (default: 1024)");
    AddNumber(app, "--flush-us", flush_us_, 0, 60'000'000,
              "How long a flush takes, in microseconds (default: 0)");
    AddNumber(app, "--seed", seed_, 0, UINT64_MAX, "Chooses what survives a cut (default: 0)", "S");
    app.add_flag("--snapshot", snapshot_,
                 "Keep all writes in memory, and leave the image as it is");
  }

  ExitCode Run(Console console) override {
    RequireRootAndFuse();
    RequireLoopDevices();
    spdlog::set_level(spdlog::level::off);  // Failing requests is this disk's job.
    prctl(PR_SET_TIMERSLACK, 1);            // So that a flush takes no longer than it should.
    std::mutex out_mutex;
    const auto say = [&](const std::string& line) {
      const std::lock_guard lock(out_mutex);
      console.out << line + "\n" << std::flush;
    };
    VolatileDisk disk(MapImage(image_, size_mib_ * kMiB, snapshot_), seed_,
                      [&] { say("power off"); });
    disk.SetFlushTime(std::chrono::microseconds(flush_us_));

    EnterOwnMountNamespace();
    ServeFile(kHiddenPath, disk);
    {
      const LoopDevice device(kHiddenPath);
      say(device.path());
      for (std::string line; std::getline(std::cin, line);) say(RunDiskCommand(disk, line));
    }
    _exit(0);  // The serving threads still refer to `disk`.
  }

 private:
  std::string image_;
  uint64_t size_mib_ = 1024;
  uint64_t flush_us_ = 0;
  uint64_t seed_ = 0;
  bool snapshot_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeDiskCommand() { return std::make_unique<DiskCommand>(); }

}  // namespace clogfs::lab
