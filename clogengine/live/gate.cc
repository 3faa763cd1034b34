#include "clogengine/live/gate.h"

#include <spdlog/spdlog.h>

#include "clogengine/base/problem.h"
#include "iosched/descriptor.h"

namespace clogfs {

Gate::Gate(Parts parts, PostgresVersion version) : parts_(parts), version_(version) {}

FileStatus Gate::Stat() {
  return parts_.control.With([](File& file) { return file.Stat(); });
}

// Holds the copy only meanwhile: coming to rest closes a voided one, unless it is in use.
bool Gate::LineageIsLost() {
  const std::shared_ptr<SecondCopy> copy = parts_.protection.Copy();
  return copy && !parts_.lineage.Confirm(*copy);
}

// While no server ran, a tool may have changed the native files beneath the mounts.
void Gate::DropCaches() {
  for (auto& [slru, native] : parts_.natives) native.CloseReplacedFiles();
  parts_.kernel_cache.StartDropping();
  parts_.kernel_cache.WaitUntilDropped();
  parts_.maintenance.Ring();
}

void Gate::Admit(pid_t server, bool starting) {
  try {
    LineageIsLost();
    parts_.admit(starting);
  } catch (const Problem& refusal) {
    parts_.servers.TurnAway();
    spdlog::error("{}. {} {}", refusal.what(), refusal.detail(), refusal.hint());
    ThrowErrno(EUCLEAN, "let a server read", kControlFilePath);
  } catch (const std::exception&) {
    parts_.servers.TurnAway();
    throw;
  }
  DropCaches();
  parts_.sentry.ForgetLostWrites();
  spdlog::info("a server started: {}", parts_.servers.Describe(server));
}

Bytes Gate::Read(pid_t caller, uint64_t offset, size_t size) {
  const ServerTracker::Reader reader = parts_.servers.NoteGateRead(caller);
  if (reader == ServerTracker::Reader::kStartingServer ||
      reader == ServerTracker::Reader::kRunningServer) {
    Admit(caller, reader == ServerTracker::Reader::kStartingServer);
  } else if (LineageIsLost()) {
    DropCaches();
  }
  if (parts_.servers.Resting()) parts_.await_rest();
  // Its first change would void the state. By then it has listed the marker, and fails without it.
  if (reader == ServerTracker::Reader::kPgRewind) parts_.protection.Void("pg_rewind has run");
  return parts_.control.With([&](File& file) { return file.Read(offset, size); });
}

void Gate::Write(pid_t caller, uint64_t offset, ByteView data) {
  if (offset + data.size() > kControlFileBytes) ThrowErrno(EFBIG, "write", "global/pg_control");
  const std::lock_guard lock(writer_mutex_);
  const Bytes before = parts_.control.Image();
  Bytes after = before;
  after.resize(std::max(after.size(), offset + data.size()));
  after.replace(offset, data.size(), data);
  const std::optional<ControlFile> parsed = ParseControlFile(after, version_);
  const bool from_server = parts_.servers.IsServer(caller);
  // A standby of an old release can change the image after computing its CRC, and the wait for us
  // gives it more time to. On disk, that image would keep the server from starting after a crash.
  if (from_server && !parsed) ThrowErrno(EIO, "write a wrong CRC to", "global/pg_control");
  const bool trusted = from_server && parts_.servers.ConfirmUseOfMounts();

  if (const std::shared_ptr<SecondCopy> copy = parts_.protection.Copy()) {
    if (!trusted) {
      parts_.protection.VoidUntilServer("pg_control was written by " +
                                        parts_.servers.Describe(caller) +
                                        ", which is not a server that uses the mounts");
    } else if (parts_.lineage.Confirm(*copy)) {
      parts_.protection.LogAndPublish(*copy, ControlRecord{{before, after}});
    }
  }
  if (!trusted || NeedsBarrier(before, after, version_)) {
    parts_.sentry.Barrier();
  }
  parts_.control.With([&](File& file) { file.Write(offset, data); });
  unsynced_image_ = std::move(after);
  ++parts_.counters.control_writes;
  if (trusted) parts_.servers.NoteGateWrite(caller);
}

void Gate::Truncate(uint64_t size) {
  if (size > kControlFileBytes) ThrowErrno(EFBIG, "extend", "global/pg_control");
  const std::lock_guard lock(writer_mutex_);
  parts_.protection.VoidUntilServer("pg_control was truncated");
  parts_.sentry.Barrier();
  parts_.control.With([&](File& file) { file.Truncate(size); });
  if (unsynced_image_) unsynced_image_->resize(size);
}

void Gate::SetAttributes(const Attributes& attributes) {
  parts_.control.With([&](File& file) { file.SetAttributes(attributes); });
}

void Gate::Fsync() {
  ++parts_.counters.fsyncs_received;
  const std::lock_guard lock(writer_mutex_);
  // After a failed sync, a second one proves nothing unless the image is written again.
  if (must_rewrite_ && unsynced_image_) {
    parts_.control.With([&](File& file) { file.Write(0, *unsynced_image_); });
  }
  must_rewrite_ = true;
  parts_.protection.SyncWithLog(parts_.control.sync_target());
  must_rewrite_ = false;

  const std::optional<Bytes> image = std::exchange(unsynced_image_, std::nullopt);
  const std::shared_ptr<SecondCopy> copy = parts_.protection.Copy();
  if (const auto parsed = ParseControlFile(image.value_or(""), version_)) {
    parts_.control.NoteDurable(*parsed);
  }
  if (image && copy) parts_.protection.LogAndPublish(*copy, ControlRecord{{*image}});
}

void Gate::Protect(std::shared_ptr<SecondCopy> copy) {
  const std::lock_guard lock(writer_mutex_);
  const Bytes image = parts_.control.Image();
  const std::optional<ControlFile> parsed = ParseControlFile(image, version_);
  if (image.size() > kControlFileBytes || !parsed) throw Malformed("pg_control does not verify");
  parts_.control.NoteDurable(*parsed);
  const ControlRecord record{{image}};
  copy->Publish(record, copy->Append(record));
  parts_.group.MarkDirty(copy->log());
  parts_.protection.Install(std::move(copy));
}

}  // namespace clogfs
