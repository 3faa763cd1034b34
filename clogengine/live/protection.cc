#include "clogengine/live/protection.h"

#include <spdlog/spdlog.h>

namespace clogfs {

std::shared_ptr<SecondCopy> Protection::Copy() const {
  const std::lock_guard lock(mutex_);
  return copy_;
}

std::shared_ptr<SecondCopy> Protection::CopyForChange() {
  std::shared_ptr<SecondCopy> copy = Copy();
  if (!copy || !servers_.Resting()) return copy;
  Void("the files were changed after the server had stopped");
  return nullptr;
}

std::string Protection::WhyOff() const {
  const std::lock_guard lock(mutex_);
  return copy_ ? "" : why_off_;
}

void Protection::Install(std::shared_ptr<SecondCopy> copy) {
  const std::lock_guard lock(mutex_);
  handover_.log_end = handover_.log_settled = copy->log()->end();
  awaits_server_ = false;
  copy_ = std::move(copy);
}

void Protection::Void(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  state_.Void();
  handover_.unlogged_changes = true;
  ++voids_;
  why_off_ = reason;
  if (!copy_) return;
  voided_copy_ = std::exchange(copy_, nullptr);
  spdlog::warn("protection is off: {}", reason);
  maintenance_.Ring();
}

void Protection::VoidUntilServer(const std::string& reason) {
  awaits_server_ = true;
  Void(reason);
}

void Protection::MakeVoidDurable() {
  std::unique_lock lock(mutex_);
  const uint64_t voids = voids_;
  if (durable_voids_ == voids) return;
  lock.unlock();
  state_.SyncVoid();
  lock.lock();
  durable_voids_ = std::max(durable_voids_, voids);
}

bool Protection::CloseVoidedCopy() {
  std::shared_ptr<SecondCopy> last_reference;  // Closing is slow, so it happens after unlocking.
  const std::lock_guard lock(mutex_);
  if (voided_copy_.use_count() > 1) return false;
  last_reference = std::exchange(voided_copy_, nullptr);
  return true;
}

std::optional<LogPosition> Protection::Log(SecondCopy& copy, const LogRecord& record) {
  try {
    const LogPosition end = copy.Append(record);
    group_.MarkDirty(copy.log());
    for (LogPosition known = handover_.log_end;
         known < end && !handover_.log_end.compare_exchange_weak(known, end);) {
    }
    return end;
  } catch (const std::system_error& error) {
    Void(error.what());
    return std::nullopt;
  }
}

void Protection::LogAndPublish(SecondCopy& copy, const LogRecord& record) {
  if (const std::optional<LogPosition> end = Log(copy, record)) copy.Publish(record, *end);
}

void Protection::Barrier() {
  const std::shared_ptr<SecondCopy> copy = Copy();
  const LogPosition written = copy ? copy->Written() : 0;
  group_.Barrier();
  VoidIfLogFailed();
  MakeVoidDurable();
  if (!copy) return;
  copy->Settle(written);
  NoteSynced(*copy);
  const std::lock_guard lock(mutex_);
  if (copy_ != copy) return;
  handover_.unlogged_changes = false;
  handover_.log_settled = std::max<LogPosition>(handover_.log_settled, written);
}

// The caller's hold on the copy keeps an adoption from making a new marker meanwhile.
void Protection::NoteSynced(const SecondCopy& copy) try {
  const std::lock_guard lock(note_mutex_);
  const LogPosition synced = copy.log()->synced();
  if (std::exchange(noted_, synced) != synced) state_.NoteSynced(synced);
} catch (const std::system_error& error) {
  spdlog::debug("{}", error.what());
}

bool Protection::AllDurable() const {
  // In this order: a batch that has just ended may have left the log failed, and the state to void.
  if (group_.HeldMembers() > 0) return false;
  const std::lock_guard lock(mutex_);
  return !(copy_ && copy_->log()->Failure()) && durable_voids_ == voids_;
}

void Protection::SyncWithLog(SyncTarget target) {
  const std::shared_ptr<SecondCopy> copy = Copy();
  const std::error_code error = group_.SyncAside(target, copy ? copy->log() : nullptr);
  if (error) throw std::system_error(error, "could not sync");
  note_due_ = true;
  VoidIfLogFailed();
}

void Protection::SyncNoteIfDue() try {
  if (!note_due_.exchange(false) || !Copy()) return;
  std::unique_lock lock(note_mutex_);
  if (std::exchange(durably_noted_, noted_) == noted_) return;
  lock.unlock();
  state_.SyncNote();
} catch (const std::system_error& error) {
  spdlog::debug("{}", error.what());
}

void Protection::VoidIfLogFailed() {
  if (const std::shared_ptr<SecondCopy> copy = Copy()) {
    const std::error_code failure = copy->log()->Failure();
    if (failure) Void("the intent log failed: " + failure.message());
  }
}

bool Protection::BarrierDue() const {
  return 4 * group_.HeldMembers() >= 3 * settings_.most_unsynced_files ||
         2 * group_.HeldBytes() >= settings_.most_unsynced_bytes;
}

void Protection::WaitForRoom() {
  if (BarrierDue()) maintenance_.Ring();
  if (group_.HeldMembers() >= settings_.most_unsynced_files ||
      group_.HeldBytes() >= settings_.most_unsynced_bytes) {
    Barrier();
  }

  const std::shared_ptr<SecondCopy> copy = Copy();
  if (!copy || copy->Fill() < kFlushAtFill || servers_.Resting()) return;
  maintenance_.Ring();
  const Clock::Instant deadline = clock_.Now() + settings_.log_full_timeout;
  while (copy->Fill() >= kWaitAtFill && Copy() == copy) {
    if (clock_.Now() >= deadline) return Void("the intent log stayed full for too long");
    clock_.Sleep(std::chrono::milliseconds(1));
  }
}

}  // namespace clogfs
