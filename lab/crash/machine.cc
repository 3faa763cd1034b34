#include "lab/crash/machine.h"

#include <iostream>

namespace clogfs::lab {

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
  KillProcessesOf(server_.data());
  if (clogfs_) clogfs_->Abandon();
  clogfs_.reset();
}

}  // namespace clogfs::lab
