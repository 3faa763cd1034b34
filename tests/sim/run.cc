#include "tests/sim/run.h"

#include "tests/sim/native_check.h"
#include "tests/sim/recovery_check.h"
#include "tests/sim/violation.h"

namespace clogfs::sim {
namespace {

constexpr int kMostAttempts = 10;
constexpr uint64_t kMostCallsInATakeover = 120;

}  // namespace

Snapshot Snapshot::AfterPowerCut(Random& random) const {
  Snapshot after{image.AfterPowerCut(random), model};
  after.model.NotePowerCut();
  return after;
}

Snapshot Snapshot::OnlyDurable() const {
  Snapshot after{image.OnlyDurable(), model};
  after.model.NotePowerCut();
  return after;
}

Run::Run(Snapshot start, uint64_t seed, const EngineSettings& settings)
    : settings_(settings),
      random_(seed),
      model_(std::move(start.model)),
      cluster_(std::move(start.image), random_.Next()) {
  cluster_.UseInspector(ForStamps(cluster_.inspector()));
  cluster_.disk().Observe([this](const Call& call) { return BeforeCall(call); });
  // A lone caller that waits for room in the log would otherwise wait in vain.
  cluster_.clock().WhileAsleep([this] {
    if (!InTask()) cluster_.engine().Maintain();
  });
}

int Run::BeforeCall(const Call& call) {
  if (tracer_) tracer_(call);
  MarkCrashPoint();
  keeper_.CountCall();
  if (keeper_.WorkerIsDead()) return 0;
  if (!fault_ || (fault_->error == ENOSPC && !call.allocates)) return 0;
  if (fault_->spared_calls > 0) {
    --fault_->spared_calls;
    return 0;
  }
  const int error = fault_->error;
  if (!fault_->lasting) fault_.reset();
  ++faults_struck_;
  model_.NoteFault();
  return error;
}

void Run::MarkCrashPoint() {
  if (keeper_.WorkerIsDead()) return;
  if (Marker() != model_.steady_marker) model_.steady_marker = kNoInode;
  // A tool's writes are lost, as they would be natively, and it is yet to be told.
  if (faults_struck_ > 0 && cluster_.handover().lost_writes && !cluster_.servers().Running())
    return;
  const std::pair now(cluster_.image().serial(), model_.now);
  if (keep_one_in_ == 0 || std::exchange(last_marked_, now) == now) return;
  if (random_.OneIn(keep_one_in_)) crash_points_.push_back(Now());
}

void Run::Insist(const std::function<void()>& request) {
  Retry([&] { keeper_.Serve(request); });
}

void Run::Retry(const std::function<void()>& action) {
  for (int attempt = 1;; ++attempt) {
    try {
      return action();
    } catch (const std::runtime_error& error) {
      // Barriers must fail for a file that lost its name and then its copy too.
      const bool lost_for_good = name_lost_under_ != kNoInode && name_lost_under_ != Marker() &&
                                 std::strstr(error.what(), "deleted or replaced") != nullptr;
      // So they must if a fault has cost pages that an earlier worker wrote.
      const bool owed_in_vain = (faults_struck_ > 0 || name_lost_under_ != kNoInode) &&
                                std::strstr(error.what(), "lost writes") != nullptr;
      if (owed_in_vain) Stop();
      if (lost_for_good && attempt == kMostAttempts) throw ServerMustStop();
      if ((faults_struck_ == 0 && !lost_for_good) || attempt == kMostAttempts) {
        throw Violation(Promise::kKeepsWorking, std::string("a request failed: ") + error.what());
      }
      if (fault_ && fault_->spared_calls == 0) fault_.reset();
    }
  }
}

// The model has no WAL to replay what is lost, and only a running server's barriers go on failing.
void Run::Stop() {
  if (!cluster_.servers().Running()) keep_one_in_ = 0;
  throw ServerMustStop();
}

// The files whose pages a takeover may leave unsynced.
void Run::WriteOffAtTakeover() {
  for (FileIndex file = 0; file < kFiles.size(); ++file) {
    // A worker writes off what it owes to a file just before it removes it. If it dies in between,
    // the old pages stay unsynced until the request has been repeated.
    const bool is_being_removed = model_.files[file].is_being_removed;
    // A sync error can die with a worker. While all else is in the log, a new worker does not stop
    // the server for an error that can only be of a file which is no segment.
    const bool may_have_failed = faults_struck_ > 0 && !kFiles[file].Segment();
    if (!is_being_removed && !may_have_failed) continue;
    for (PageNumber page = 0; page < kPagesPerFile; ++page)
      model_.NoteDamage(file, page, kNoGoodCopy);
  }
}

void Run::TakeOver() {
  WriteOffAtTakeover();
  if (random_.OneIn(4)) keeper_.KillAfter(random_.Below(kMostCallsInATakeover));
  Retry([this] { cluster_.TakeOver(settings_); });
  if (cluster_.servers().Running() && !keeper_.WorkerIsDead()) ++takeovers_;
}

void Run::Mount() {
  Insist([this] { cluster_.Mount(settings_); });
}

void Run::Recover() {
  model_.data_synced = 0;
  Mount();
  MarkCrashPoint();
  const DiskImage& image = cluster_.image();
  const Recovered recovered = CheckRecovery(image, model_, random_.Next());
  const FileContents cached = NativeContents(image);
  const FileContents durable = NativeContents(image.OnlyDurable());
  for (FileIndex file = 0; file < kFiles.size(); ++file) {
    for (PageNumber page = 0; page < kPagesPerFile; ++page) {
      // A write that outran its record, or that a failed sync dropped, is like any other damage.
      const ByteView served = PageOf(recovered.served[file], page);
      const bool sound =
          served == PageOf(cached[file], page) && served == PageOf(durable[file], page);
      const bool recorded = PageLength(recovered.RecordedBytes(file), page) == kPageBytes;
      const InodeNumber copy = recorded ? Marker() : kNoGoodCopy;
      model_.Reset(file, page, StampsOf(served), sound ? kNoInode : copy);
    }
    model_.files[file].last_renamed = 0;
    model_.files[file].is_being_removed = false;
  }
  model_.lost_power = model_.control_outruns_log = false;
  model_.NoteSteady(Marker());
  model_.NextTick();
}

}  // namespace clogfs::sim
