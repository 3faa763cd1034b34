#include "clogengine/gate.h"

#include <spdlog/spdlog.h>

#include "iosched/descriptor.h"

namespace clogfs {

Gate::Gate(Parts parts, PostgresVersion version) : parts_(parts), version_(version) {}

FileStatus Gate::Stat() {
  return parts_.control.With([](File& file) { return file.Stat(); });
}

Bytes Gate::Read(pid_t caller, uint64_t offset, size_t size) {
  const ServerTracker::Reader reader = parts_.servers.NoteGateRead(caller);
  const bool new_server = reader == ServerTracker::Reader::kNewServer;
  std::shared_ptr<SecondCopy> copy = parts_.protection.Copy();
  const bool lineage_lost = copy && !parts_.lineage.Confirm(*copy);
  copy.reset();  // Coming to rest closes a voided copy, unless it is in use.
  if (new_server || lineage_lost) {
    // While no server ran, a tool may have changed the native files beneath the mounts.
    for (auto& [slru, native] : parts_.natives) native.CloseReplacedFiles();
    parts_.kernel_cache.StartDropping();
    parts_.kernel_cache.WaitUntilDropped();
    parts_.maintenance.Ring();
  }
  if (new_server) {
    parts_.sentry.ForgetLostWrites();
    spdlog::info("a server started: {}", parts_.servers.Describe(caller));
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
      parts_.protection.Void("pg_control was written by " + parts_.servers.Describe(caller) +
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
  parts_.protection.Void("pg_control was truncated");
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
  if (image && copy) parts_.protection.LogAndPublish(*copy, ControlRecord{{*image}});
}

void Gate::Protect(std::shared_ptr<SecondCopy> copy) {
  const std::lock_guard lock(writer_mutex_);
  const Bytes image = parts_.control.Image();
  if (image.size() > kControlFileBytes || !ParseControlFile(image, version_)) {
    throw Malformed("pg_control does not verify");
  }
  const ControlRecord record{{image}};
  copy->Publish(record, copy->Append(record));
  parts_.group.MarkDirty(copy->log());
  parts_.protection.Install(std::move(copy));
}

}  // namespace clogfs
