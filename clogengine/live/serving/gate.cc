#include "clogengine/live/serving/gate.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "clogengine/base/problem.h"
#include "clogengine/rules/sync_policy.h"
#include "iosched/descriptor.h"

namespace clogfs {

FileStatus Gate::Stat() {
  return control_.With([](File& file) { return file.Stat(); });
}

// Holds the copy only meanwhile: coming to rest closes a voided one, unless it is in use.
bool Gate::VoidIfLineageIsLost() {
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  return copy && !lineage_.KeepOrVoid(*copy);
}

// While no server ran, a tool may have changed the native files beneath the mounts.
void Gate::DropCaches() {
  for (auto& [slru, native] : natives_) native.CloseReplacedFiles();
  world_.kernel_cache.StartDropping();
  world_.kernel_cache.WaitUntilDropped();
  lifecycle_.doorbell().Ring();
}

void Gate::Admit(pid_t server, bool starting) {
  // First, since the next worker will not do this again. No earlier write is owed to this server.
  for (auto& [slru, native] : natives_) {
    native.CloseReplacedFiles();
    native.Settle(native.Mark());
  }
  barriers_.ForgetLostWrites();
  try {
    VoidIfLineageIsLost();
    maintenance_.AdmitServer(starting);
  } catch (const Problem& refusal) {
    lifecycle_.On(EngineEvent::kServerRefused);
    spdlog::error("{}. {} {}", refusal.what(), refusal.detail(), refusal.hint());
    ThrowErrno(EUCLEAN, "let a server read", kControlFilePath);
  } catch (const std::exception&) {
    lifecycle_.On(EngineEvent::kServerRefused);
    throw;
  }
  DropCaches();
  spdlog::info("a server started: {}", world_.servers.Describe(server));
}

Bytes Gate::Read(pid_t caller, uint64_t offset, size_t size) {
  const Lifecycle::Reader reader = lifecycle_.NoteGateRead(caller);
  if (reader == Lifecycle::Reader::kStartingServer || reader == Lifecycle::Reader::kRunningServer) {
    Admit(caller, reader == Lifecycle::Reader::kStartingServer);
  } else if (VoidIfLineageIsLost()) {
    DropCaches();
  }
  if (lifecycle_.Now().Resting()) maintenance_.AwaitRest();
  // Its first change would void the state. By then it has listed the marker, and fails without it.
  if (reader == Lifecycle::Reader::kPgRewind) lifecycle_.Void("pg_rewind has run");
  return control_.With([&](File& file) { return file.Read(offset, size); });
}

void Gate::Write(pid_t caller, uint64_t offset, ByteView data) {
  if (offset + data.size() > kControlFileBytes) ThrowErrno(EFBIG, "write", "global/pg_control");
  const std::unique_lock lock = control_.LockWriters();
  const Bytes before = control_.Image();
  Bytes after = before;
  after.resize(std::max(after.size(), offset + data.size()));
  after.replace(offset, data.size(), data);
  const bool from_server = lifecycle_.IsServer(caller);
  // A standby of an old release can change the image after computing its CRC, and the wait for us
  // gives it more time to. On disk, that image would keep the server from starting after a crash.
  // Its own next write would have these fields with a right CRC.
  if (from_server && offset == 0) {
    after.replace(0, data.size(), WithFreshCrc(data, world_.version));
    data = ByteView(after).substr(0, data.size());
  }
  const std::optional<ControlFile> parsed = ParseControlFile(after, world_.version);
  if (from_server && !parsed) ThrowErrno(EIO, "write a part of", "global/pg_control");
  const bool trusted = from_server && lifecycle_.ConfirmUseOfMounts();

  if (const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy()) {
    if (!trusted) {
      lifecycle_.VoidUntilServer("pg_control was written by " + world_.servers.Describe(caller) +
                                 ", which is not a server that uses the mounts");
    } else if (lineage_.KeepOrVoid(*copy) && after != before) {
      // If a new worker is repeating the write, the disk may still have the image before `before`.
      journal_.LogAndPublish(*copy, ControlRecord{{before, after}});
    }
  }
  if (!trusted || NeedsBarrier(before, after, world_.version)) {
    barriers_.Barrier();
  }
  last_checkpoint_.reset();
  journal_.debts().WriteControl(
      after, [&] { control_.With([&](File& file) { file.Write(offset, data); }); });
  unsynced_image_ = std::move(after);
  if (parsed) last_checkpoint_ = parsed->checkpoint;
  ++counters_.control_writes;
  const std::optional<ControlFile> earlier = ParseControlFile(before, world_.version);
  if (trusted)
    lifecycle_.NoteGateWrite(caller, earlier && earlier->checkpoint != parsed->checkpoint);
}

std::optional<ClusterState> Gate::State() {
  const std::optional<ControlFile> control = ParseControlFile(control_.Image(), world_.version);
  return control ? std::optional(control->state) : std::nullopt;
}

void Gate::NoticeBypass() {
  // A write that is under way has come through the gate.
  const std::unique_lock lock = control_.TryToLockWriters();
  if (!lock || !lifecycle_.Now().MayDefer()) return;
  const std::optional<ControlFile> control = ParseControlFile(control_.Image(), world_.version);
  if (!control) return;
  if (std::exchange(last_checkpoint_, control->checkpoint).value_or(control->checkpoint) ==
      control->checkpoint)
    return;
  lifecycle_.On(EngineEvent::kServerLeftMounts);
  lifecycle_.VoidUntilServer("a checkpoint has written pg_control past clogfs");
  barriers_.Barrier();
}

void Gate::Truncate(uint64_t size) {
  if (size > kControlFileBytes) ThrowErrno(EFBIG, "extend", "global/pg_control");
  const std::unique_lock lock = control_.LockWriters();
  lifecycle_.VoidUntilServer("pg_control was truncated");
  barriers_.Barrier();
  journal_.debts().SettleControl();
  journal_.debts().ChangeUnlisted([&] { control_.With([&](File& file) { file.Truncate(size); }); });
  if (unsynced_image_) unsynced_image_->resize(size);
}

void Gate::SetAttributes(const Attributes& attributes) {
  control_.With([&](File& file) { file.SetAttributes(attributes); });
}

void Gate::Fsync() {
  ++counters_.fsyncs_received;
  const std::unique_lock lock = control_.LockWriters();
  if (lifecycle_.Now().GatedServerRuns()) journal_.debts().RequireNoneLost();
  if (!unsynced_image_ && journal_.debts().OwesControl()) unsynced_image_ = control_.Image();
  // After a failed sync, a second one proves nothing unless the image is written again.
  if (must_rewrite_ && unsynced_image_) {
    control_.With([&](File& file) { file.Write(0, *unsynced_image_); });
  }
  must_rewrite_ = true;
  journal_.SyncWithLog(control_.sync_target());
  must_rewrite_ = false;
  journal_.debts().SettleControl();

  const std::optional<Bytes> image = std::exchange(unsynced_image_, std::nullopt);
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  if (const auto parsed = ParseControlFile(image.value_or(""), world_.version)) {
    control_.NoteDurable(*parsed);
  }
  if (image && copy) journal_.LogAndPublish(*copy, ControlRecord{{*image}});
}

}  // namespace clogfs
