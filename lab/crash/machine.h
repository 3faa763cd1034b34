// The computer whose power is cut: its disks, clogfs, and one server. One object is one boot.

#pragma once

#include <list>
#include <optional>

#include "lab/clogfs_program.h"
#include "lab/disk/lab_disk.h"
#include "lab/rig.h"

namespace clogfs::lab {

// Where a machine's parts are, whether it runs or not.
struct Hardware {
  Installation postgres;
  Path folder;
  std::string filesystem;
  std::vector<std::string> disks;  // "data", and "wal" if that has a disk of its own.

  Path Image(const std::string& disk) const { return folder / (disk + ".img"); }
  Path ImageAtCut(const std::string& disk) const { return folder / (disk + "-at-cut.img"); }
  Path MountPoint(const std::string& disk) const { return folder / ("on-" + disk); }
  Path DataDirectory() const { return MountPoint("data") / "data"; }
};

class Machine {
 public:
  enum class Images { kLive, kSnapshotAtCut };

  // Powers the disks on, and mounts their filesystems.
  Machine(const Hardware& hardware, Images images, Dice& dice);
  ~Machine();

  // `command` is clogfs's mount command, or the control's, with its options.
  void MountClogfs(const std::vector<std::string>& command);
  // Null unless clogfs was mounted.
  Mount* clogfs() { return clogfs_ ? &*clogfs_ : nullptr; }
  Cluster& server() { return server_; }
  LabDisk& data_disk() { return disks_.front(); }

  void SetFlushTime(std::chrono::microseconds time);
  // Cuts the power to every disk that still has it, and ends every process.
  void CutPower();

 private:
  std::list<LabDisk> disks_;
  std::optional<Mount> clogfs_;
  Cluster server_;
};

}  // namespace clogfs::lab
