#include "lab/crash/machine.h"

#include <cstring>
#include <fstream>
#include <iostream>

namespace clogfs::lab {
namespace {

// A server's children lose their parent if it panics, and a daemon may lose its disk before it can
// tell its PID. So they are known by working in the data directory, or by having it as an argument.
std::vector<pid_t> ProcessesOf(const Path& data) {
  std::vector<pid_t> found;
  for (const pid_t process : AllProcesses()) {
    std::error_code gone;
    const Path entry = "/proc/" + std::to_string(process);
    bool is_ours = read_symlink(entry / "cwd", gone) == data;
    std::ifstream command(entry / "cmdline");
    for (std::string word; std::getline(command, word, '\0');) is_ours |= word == data;
    if (is_ours) found.push_back(process);
  }
  return found;
}

}  // namespace

bool KernelCanResend() {
  return strverscmp(ReadFile("/proc/sys/kernel/osrelease").c_str(), "6.9") >= 0;
}

Machine::Machine(const Hardware& hardware, Images images, Dice& dice)
    : server_(hardware.postgres, hardware.folder / "server", hardware.DataDirectory()) {
  const bool snapshot = images == Images::kSnapshotAtCut;
  for (const std::string& disk : hardware.disks) {
    disks_.emplace_back(
        LabDisk::Options{snapshot ? hardware.ImageAtCut(disk) : hardware.Image(disk),
                         hardware.filesystem, hardware.MountPoint(disk), dice.Any(), snapshot});
  }
}

Machine::~Machine() {
  try {
    if (server_.Running() || clogfs_) CutPower();
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
  }
}

void Machine::MountClogfs(const std::vector<std::string>& command) {
  clogfs_.emplace(server_.data(), std::vector<std::string>(), command);
}

void Machine::SetFlushTime(std::chrono::microseconds time) {
  for (LabDisk& disk : disks_) disk.SetFlushTime(time);
}

void Machine::CutPower() {
  for (LabDisk& disk : disks_) disk.Command("cut");
  server_.Kill();
  // The keeper may start one more worker before it dies.
  for (std::vector<pid_t> left; !(left = ProcessesOf(server_.data())).empty();) KillAndAwait(left);
  if (clogfs_) clogfs_->Abandon();
  clogfs_.reset();
}

}  // namespace clogfs::lab
