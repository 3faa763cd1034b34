#include "lab/disk/lab_disk.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "clogengine/base/problem.h"
#include "iosched/bytes.h"
#include "lab/clogfs_program.h"

namespace clogfs::lab {
namespace {

constexpr uint64_t kImageBytes = 2048 * kMiB;
constexpr std::chrono::seconds kAnswerTimeout(60);

std::string MkfsFor(const std::string& filesystem) { return "/sbin/mkfs." + filesystem; }

}  // namespace

void RequireMkfs(const std::string& filesystem) {
  if (exists(Path(MkfsFor(filesystem)))) return;
  throw Problem("the lab needs " + MkfsFor(filesystem), "", "Install e2fsprogs and xfsprogs.");
}

void MakeImage(const Path& image, const std::string& filesystem) {
  remove(image);
  AppendToFile(image, "");
  resize_file(image, kImageBytes);
  RunOrThrow({{MkfsFor(filesystem), "-q", image}});
}

void CopyImage(const Path& from, const Path& to) {
  RunOrThrow({{"cp", "--sparse=auto", "--remove-destination", "--", from, to}});
}

LabDisk::LabDisk(const Options& options) : mount_point_(options.mount_point) {
  std::array<int, 2> ends{};
  Checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "create a socket");
  socket_ = Descriptor(ends[0]);
  Descriptor far_end(ends[1]);
  Launch launch{{ClogfsBinary().replace_filename("clogfs-lab"), "disk", options.image, "--seed",
                 std::to_string(options.seed)}};
  if (options.snapshot) launch.command.emplace_back("--snapshot");
  process_ = std::make_unique<Process>(launch, far_end.get(), STDERR_FILENO, far_end.get());
  far_end.Close();

  device_ = ReadAnswer();
  create_directories(mount_point_);
  // ext4 would fill its inode tables in the background, and XFS would refuse a copy of an image.
  const char* mount_options = options.filesystem == "ext4" ? "noinit_itable" : "nouuid";
  Checked(mount(device_.c_str(), mount_point_.c_str(), options.filesystem.c_str(), MS_NOATIME,
                mount_options),
          "mount " + options.filesystem + " from", options.image.native());
}

LabDisk::~LabDisk() {
  // This takes any mounts inside along. The filesystem itself goes when its last file is closed,
  // and only then can the device be claimed.
  umount2(mount_point_.c_str(), MNT_DETACH);
  Eventually(
      [&] { return bool{Descriptor(open(device_.c_str(), O_RDONLY | O_EXCL | O_CLOEXEC))}; });
  socket_.Close();
  process_->Wait();
}

std::optional<std::string> LabDisk::ReadLine(std::chrono::milliseconds timeout) {
  pollfd readable{socket_.get(), POLLIN, 0};
  if (poll(&readable, 1, static_cast<int>(timeout.count())) <= 0) return std::nullopt;
  std::string line;
  for (char letter = 0; read(socket_.get(), &letter, 1) == 1; line += letter) {
    if (letter != '\n') continue;
    power_off_ |= line == "power off";
    return line;
  }
  return std::nullopt;
}

std::string LabDisk::ReadAnswer() {
  while (const std::optional<std::string> line = ReadLine(kAnswerTimeout)) {
    if (line->starts_with("error")) throw Problem("the lab's disk refused a command", *line);
    if (*line != "power off") return *line;
  }
  throw Problem("the lab's disk does not answer");
}

std::string LabDisk::Command(const std::string& line) {
  const std::lock_guard lock(mutex_);
  const std::string text = line + "\n";
  Checked(send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL), "command the lab's disk");
  return ReadAnswer();
}

void LabDisk::SetFlushTime(std::chrono::microseconds time) {
  Command(fmt::format("flush-us {}", time.count()));
}

bool LabDisk::PowerIsOff() {
  const std::lock_guard lock(mutex_);
  if (!power_off_) ReadLine({});
  return power_off_;
}

}  // namespace clogfs::lab
