#include "tests/sim/workload.h"

#include <spdlog/spdlog.h>

#include "tests/sim/file_requests.h"
#include "tests/sim/violation.h"

namespace clogfs::sim {
namespace {

constexpr std::chrono::seconds kLongerThanFlushInterval(61);
constexpr uint64_t kMostCallsBeforeAFault = 40;

}  // namespace

void Workload::Do(const Step& step) {
  run_.keeper().AwaitWorker();
  if (spdlog::should_log(spdlog::level::debug))
    spdlog::debug("tick {}: {}", model_.now, Describe(step));
  const InodeNumber marker = run_.Marker();
  // Concurrent writers can fill the log, which is a reason to void the state.
  const bool must_stay_valid = marker != kNoInode && !InTask() && cluster_.servers().Running() &&
                               step.operation <= Operation::kRestartServer;
  Dispatch(step);
  run_.MarkCrashPoint();
  if (must_stay_valid && !model_.faulted && run_.Marker() != marker) {
    throw Violation(Promise::kKeepsWorking, "the state was voided for no reason");
  }
}

void Workload::Dispatch(const Step& step) {
  Random& random = run_.random();
  switch (step.operation) {
    case Operation::kWrite:
      return WriteSectors(run_, UsualCaller(run_), step.file, step.page, 0, kSectorsPerPage);
    case Operation::kForeignWrite:
      return WriteSectors(run_, kToolPid, step.file, step.page, 3, 6);
    case Operation::kRead:
      return ReadPage(run_, step.file, step.page);
    case Operation::kFsync:
      return FsyncFile(run_, UsualCaller(run_), step.file);
    case Operation::kForeignFsync:
      return FsyncFile(run_, kToolPid, step.file);
    case Operation::kDirectoryFsync:
      return FsyncDirectory(run_, step.file);
    case Operation::kAbandonedFsync:
      return AbandonFailingFsync(run_);
    case Operation::kCheckpoint:
    case Operation::kStandbyUpdate:
      return UpdateControl(step.operation == Operation::kCheckpoint);
    case Operation::kUnlink:
      return Unlink(run_, step.file);
    case Operation::kRename:
      return Rename(run_);
    case Operation::kTruncate:
      return TruncateWithin(run_, step.file, step.page);
    case Operation::kMaintain:
      return Maintain(kLongerThanFlushInterval);
    case Operation::kScrub:
      return Maintain(run_.settings().scrub_interval);
    case Operation::kGarble:
    case Operation::kLoseFile:
    case Operation::kLoseTail:
      return Damage(step);
    case Operation::kEvictCache:
      return cluster_.image().EvictCleanPages();
    case Operation::kArmFault:
      return run_.Arm(
          {random.OneIn(3) ? ENOSPC : EIO, random.Below(kMostCallsBeforeAFault), random.OneIn(4)});
    case Operation::kKillWorker:
      return run_.keeper().KillAfter(random.Below(kMostCallsBeforeAFault));
    case Operation::kStopServer:
      cluster_.StopServer();
      return Maintain({});
    case Operation::kRestartServer:
      return StartServer();
    case Operation::kRemount:
      return Remount(step);
    case Operation::kRunWithoutClogfs:
      return RunWithoutClogfs(step);
    case Operation::kDeleteState:
      model_.steady_marker = kNoInode;
      return run_.Insist([this] { RemoveTree(*cluster_.disk().OpenDirectory("."), kStatePath); });
  }
}

void Workload::StartServer() {
  Bytes image;
  run_.Insist([&] {
    if (cluster_.handover().lost_writes && model_.faulted) run_.Stop();
    cluster_.servers().Start();
    const uint64_t drops = cluster_.kernel_cache().drops_started();
    image = cluster_.engine().gate().Read(cluster_.servers().postmaster(), 0, kControlFileBytes);
    if (cluster_.kernel_cache().drops_finished() <= drops) {
      throw Violation(Promise::kNeverWrongData, "a new server may read what the kernel has cached");
    }
  });
  ControlFile fields = ParseControlFile(image, kSimVersion).value();
  fields.state = fields.state == ClusterState::kInProduction ? ClusterState::kInCrashRecovery
                                                             : ClusterState::kInProduction;
  WriteControl(fields, false);
}

void Workload::UpdateControl(bool checkpoint) {
  if (writing_control_) return;
  ControlFile fields = NativeControlFile(cluster_.image()).value();
  if (checkpoint) fields.checkpoint = fields.redo = model_.NextTick();
  WriteControl(fields, !checkpoint);
}

void Workload::WriteControl(ControlFile fields, bool outruns_log) {
  writing_control_ = true;
  model_.control_outruns_log = outruns_log;
  fields.min_recovery_point = model_.NextTick();
  run_.Insist([&] { cluster_.engine().gate().Write(UsualCaller(run_), 0, ControlImage(fields)); });
  run_.Insist([&] { cluster_.engine().gate().Fsync(); });
  model_.control_synced = fields.min_recovery_point;
  model_.control_outruns_log = writing_control_ = false;
  if (!outruns_log && !InTask()) model_.NoteSteady(run_.Marker());
  model_.NextTick();
}

void Workload::Maintain(std::chrono::microseconds after) {
  cluster_.clock().Advance(after);
  run_.keeper().Serve([this] {
    cluster_.engine().Pace();
    cluster_.engine().Maintain();
  });
}

// Only what is recorded is protected, so only that is damaged.
void Workload::Damage(const Step& step) {
  const std::string path = kFiles[step.file].Path();
  const std::optional<SegmentId> segment = kFiles[step.file].Segment();
  const Bytes content = cluster_.image().ReadFile(path).value_or("");
  const uint64_t start = step.page * kPageBytes;
  if (!segment || start >= content.size() || model_.Changing(step.file)) return;
  const SegmentIndex recorded = RecordedSegments(cluster_.image());
  if (!recorded.contains(*segment) || recorded.at(*segment).size < content.size()) return;

  if (step.operation == Operation::kGarble) {
    // Amid its sync a page reads as it was written, so its segment may pass for sound and be left
    // out.
    const bool is_unsynced = cluster_.image().At(cluster_.image().Find(path)).file.HasUnsynced();
    if (is_unsynced && segment->slru != Slru::kXact && InTask()) return;
    // A whole sector, since zeros with only a byte flipped could be right.
    const uint64_t sectors = PageLength(content.size(), step.page) / kSectorBytes;
    Bytes text = "decayed on disk\n";
    while (text.size() < kSectorBytes) text += text;
    DiskImage& image = cluster_.image();
    image.Edit(image.Find(path))
        .file.Decay(start + run_.random().Below(sectors) * kSectorBytes, text);
    return model_.NoteDamage(step.file, step.page, run_.Marker());
  }
  const bool whole = step.operation == Operation::kLoseFile;
  if (whole) run_.NoteLostName();
  whole ? cluster_.Remove(path) : cluster_.PutFile(path, content.substr(0, start));
  for (PageNumber page = whole ? 0 : step.page; page < kPagesPerFile; ++page) {
    model_.NoteDamage(step.file, page, run_.Marker());
  }
}

void Workload::Remount(const Step& step) {
  const Tick begun = model_.NextTick();
  run_.Insist([this] { cluster_.Unmount(); });
  model_.directory_synced = begun;
  if (cluster_.servers().Running()) WriteNatively(step);
  cluster_.StopServer();
  run_.MarkCrashPoint();
  run_.Mount();
  StartServer();
}

// As a standby in another mount namespace: it leaves no mark but a new minRecoveryPoint.
void Workload::RunWithoutClogfs(const Step& step) {
  cluster_.StopServer();
  FsyncDirectory(run_, step.file);
  ControlFile fields = NativeControlFile(cluster_.image()).value();
  model_.control_synced = fields.min_recovery_point = model_.NextTick();
  cluster_.PutFile(kControlFilePath, ControlImage(fields));
  WriteNatively(step);
  run_.MarkCrashPoint();
  StartServer();
}

void Workload::WriteNatively(const Step& step) {
  PageStamps stamps{};
  model_.Restamp(stamps, 0, kSectorsPerPage);
  const std::string path = kFiles[step.file].Path();
  Bytes content = cluster_.image().ReadFile(path).value_or("");
  content.resize(std::max(content.size(), (step.page + 1) * kPageBytes));
  content.replace(step.page * kPageBytes, kPageBytes, SectorsWith(stamps));

  model_.Begin(step.file, step.page, stamps);
  cluster_.PutFile(path, content);
  model_.Finish(step.file, step.page);
  model_.file_synced = model_.NextTick();
  model_.bypassed_marker = run_.Marker();
  model_.steady_marker = kNoInode;
}

}  // namespace clogfs::sim
