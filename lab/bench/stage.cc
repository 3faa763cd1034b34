#include "lab/bench/stage.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "clogengine/base/problem.h"
#include "lab/fs/bare_fs.h"

namespace clogfs::lab {
namespace {

// Lets what one contender left running in the background finish before the next is timed.
constexpr std::chrono::milliseconds kSettlingTime(300);

LabDisk::Options NewDisk(const Path& folder) {
  create_directories(folder);
  MakeImage(folder / "disk.img", "ext4");
  return {folder / "disk.img", "ext4", folder / "disk"};
}

dev_t DeviceOf(const Path& path) {
  struct stat status {};
  Checked(stat(path.c_str(), &status), "stat", path.native());
  return status.st_dev;
}

}  // namespace

// Some workloads call the mounts themselves. A cover changes nothing on the way of a request.
Contender Clogfs(const std::string& mode) {
  return {
      "clogfs", Contender::Kind::kClogfs, {ClogfsBinary(), "mount", "--visible", "--mode", mode}};
}

Stage::Stage(Contender contender, const Cluster& prepared, const Path& folder, Storage storage)
    : contender_(std::move(contender)),
      folder_(folder),
      disk_(NewDisk(folder)),
      cluster_(prepared.postgres(), folder / "server", folder / "disk/data") {
  cluster_.InitializeAsCopyOf(prepared);
  if (!storage.holds_wal) cluster_.MoveWal(folder / "wal");
  if (!fsyncs()) cluster_.Configure({{"fsync", "off"}});
  RunOrThrow({{"sync", "-f", cluster_.data()}});
  MountContender();
  disk_.SetFlushTime(storage.flush_time);
}

Stage::~Stage() { cluster_.Kill(); }

void Stage::Remount() {
  clogfs().Unmount();
  clogfs_.emplace(cluster_.data(), std::vector<std::string>(), contender_.mount_command);
}

Path Stage::SlruFolder(Slru slru) const {
  if (contender_.kind == Contender::Kind::kBindfs) return folder_ / "disk/bindfs";
  return cluster_.data() / SlruPath(slru, cluster_.postgres().version);
}

void Stage::MountContender() {
  const Path native = cluster_.data() / SlruPath(Slru::kXact, cluster_.postgres().version);
  const Path mounted = SlruFolder(Slru::kXact);
  switch (contender_.kind) {
    case Contender::Kind::kClogfs:
      clogfs_.emplace(cluster_.data(), std::vector<std::string>(), contender_.mount_command);
      Eventually([&] { return clogfs_->Count("scrub_passes") > 0; });
      return;
    case Contender::Kind::kBindfs:
      create_directory(mounted);
      filesystem_.emplace(Launch{{"bindfs", "-f", "--multithreaded", native, mounted}},
                          folder_ / "bindfs.log");
      break;
    case Contender::Kind::kBareFuse:
    case Contender::Kind::kBareWithLog:
      filesystem_.emplace([&] {
        close_range(STDERR_FILENO + 1, ~0U, 0);  // Or the disks would never see their input end.
        ServeBareFs(native, contender_.kind == Contender::Kind::kBareWithLog);
        pause();
      });
      break;
    default:
      return;
  }
  Eventually(
      [&] { return !filesystem_->Running() || DeviceOf(mounted) != DeviceOf(native / ".."); });
  if (!filesystem_->Running()) {
    throw Problem("could not mount " + name(), "", "The benchmark needs the bindfs package.");
  }
}

Stages::Stages(const std::vector<Contender>& contenders, const Cluster& prepared,
               const Path& folder, Storage storage)
    : folder_(folder) {
  for (const Contender& contender : contenders) {
    stages_.emplace_back(contender, prepared, folder / std::to_string(stages_.size()), storage);
  }
}

Stages::~Stages() {
  stages_.clear();
  std::error_code left_for_the_sandbox;
  remove_all(folder_, left_for_the_sandbox);
}

Stages StagesWithSegments(const Installation& postgres, const Path& folder,
                          const std::vector<Contender>& contenders, uint32_t segments,
                          std::chrono::microseconds flush_time) {
  Cluster prepared(postgres, folder / "prepared");
  prepared.Initialize();
  const Path xact = prepared.data() / SlruPath(Slru::kXact, postgres.version);
  remove(xact / "0000");
  for (uint32_t number = 0; number < segments; ++number) {
    const Path path = xact / SegmentName({Slru::kXact, number});
    for (PageNumber page = 0; page < kPagesPerSegment; ++page) {
      AppendToFile(path, Bytes(kPageBytes, '\x55'));
    }
    GiveToClusterUser(path);
  }
  return {contenders, prepared, folder / "stages", {flush_time}};
}

void Stages::Interleave(uint64_t rounds, const std::function<void(Stage&)>& turn) {
  std::vector<Stage*> order;
  for (Stage& stage : stages_) order.push_back(&stage);
  for (uint64_t round = 0; round < rounds; ++round) {
    for (Stage* stage : order) {
      std::this_thread::sleep_for(kSettlingTime);
      turn(*stage);
    }
    std::rotate(order.begin(), order.begin() + 1, order.end());
  }
}

}  // namespace clogfs::lab
