// The contenders of a benchmark. Each has a copy of one cluster, on a lab disk of its own with
// ext4.

#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <optional>

#include "clogengine/pg/segment.h"
#include "lab/clogfs_program.h"
#include "lab/disk/lab_disk.h"
#include "lab/rig.h"
#include "lab/stand_in.h"

namespace clogfs::lab {

struct Contender {
  enum class Kind { kNative, kFsyncOff, kClogfs, kBindfs, kBareFuse, kBareWithLog };

  std::string name;
  Kind kind;
  std::vector<std::string> mount_command;  // For kClogfs.
};

inline const Contender kNative{"native", Contender::Kind::kNative};
inline const Contender kFsyncOff{"fsync=off", Contender::Kind::kFsyncOff};
inline const Contender kBindfs{"bindfs", Contender::Kind::kBindfs};
inline const Contender kBareFuse{"bare FUSE", Contender::Kind::kBareFuse};
inline const Contender kBareWithLog{"bare + log", Contender::Kind::kBareWithLog};
Contender Clogfs(const std::string& mode = "auto");

struct Storage {
  std::chrono::microseconds flush_time;
  bool holds_wal = false;  // Otherwise that is in memory.
};

class Stage {
 public:
  Stage(Contender contender, const Cluster& prepared, const Path& folder, Storage storage);
  ~Stage();

  const std::string& name() const { return contender_.name; }
  bool fsyncs() const { return contender_.kind != Contender::Kind::kFsyncOff; }
  LabDisk& disk() { return disk_; }
  Cluster& cluster() { return cluster_; }
  Mount& clogfs() { return clogfs_.value(); }
  void Remount();
  const Path& folder() const { return folder_; }

  // bindfs and the bare filesystem cover only pg_xact.
  Path SlruFolder(Slru slru) const;
  std::vector<Samples> RunBackends(size_t count, const std::function<Samples(size_t)>& work) {
    return lab::RunBackends(cluster_.data(), count, work);
  }
  SlruCalls Calls(Slru slru) const { return SlruCalls(SlruFolder(slru), fsyncs()); }

 private:
  void MountContender();

  const Contender contender_;
  const Path folder_;
  LabDisk disk_;
  std::optional<Process> filesystem_;
  std::optional<Mount> clogfs_;
  Cluster cluster_;
};

class Stages {
 public:
  // The folder must not exist yet, and is removed afterwards.
  Stages(const std::vector<Contender>& contenders, const Cluster& prepared, const Path& folder,
         Storage storage);
  ~Stages();

  // Gives each contender one turn a round, and has a different one go first each time.
  void Interleave(uint64_t rounds, const std::function<void(Stage&)>& turn);

  std::list<Stage>& all() { return stages_; }

 private:
  const Path folder_;
  std::list<Stage> stages_;
};

// Stages for the stand-in, each with this many full segments in pg_xact. `folder` gets it all.
// With none, clogfs refuses the cluster as damaged.
Stages StagesWithSegments(const Installation& postgres, const Path& folder,
                          const std::vector<Contender>& contenders, uint32_t segments,
                          std::chrono::microseconds flush_time);

}  // namespace clogfs::lab
