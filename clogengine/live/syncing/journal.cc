#include "clogengine/live/syncing/journal.h"

#include <spdlog/spdlog.h>

#include <utility>

namespace clogfs {

std::optional<LogPosition> Journal::Log(SecondCopy& copy, const LogRecord& record) {
  try {
    const LogPosition end = copy.Append(record);
    group_.MarkDirty(copy.log());
    lifecycle_.NoteLogged(end);
    return end;
  } catch (const std::system_error& error) {
    lifecycle_.Void(error.what());
    return std::nullopt;
  }
}

void Journal::LogAndPublish(SecondCopy& copy, const LogRecord& record) {
  if (const std::optional<LogPosition> end = Log(copy, record)) copy.Publish(record, *end);
}

void Journal::SyncAll() {
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  const LogPosition written = copy ? copy->Written() : 0;
  const uint64_t owed = debts_.Mark();
  group_.SyncAll();
  debts_.Settle(owed);
  VoidIfLogFailed();
  lifecycle_.MakeVoidDurable();
  if (!copy) return;
  copy->Settle(written);
  NoteSynced(*copy);
  lifecycle_.NoteAllSynced(*copy, written);
}

void Journal::Sync(SyncScope scope) {
  if (scope == SyncScope::kEverything) return SyncAll();
  group_.Sync(scope);
  lifecycle_.MakeVoidDurable();
}

// The caller's hold on the copy keeps an adoption from making a new marker meanwhile.
void Journal::NoteSynced(const SecondCopy& copy) try {
  const std::lock_guard lock(note_mutex_);
  const LogPosition synced = copy.log()->synced();
  if (std::exchange(noted_, synced) != synced) lifecycle_.folder().NoteSynced(synced);
} catch (const std::system_error& error) {
  spdlog::debug("{}", error.what());
}

bool Journal::IsDurable(SyncScope scope) const {
  // In this order: a batch that has just ended may have left the log failed, and the state to void.
  if (!group_.IsSynced(scope)) return false;
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  return !(copy && copy->log()->Failure()) && lifecycle_.VoidIsDurable();
}

void Journal::SyncWithLog(SyncTarget target) {
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  const bool log_is_dirty = copy && copy->log()->synced() < copy->log()->end();
  const std::error_code error = group_.SyncAside(target, log_is_dirty ? copy->log() : nullptr);
  if (error) throw std::system_error(error, "could not sync");
  note_due_ = true;
  VoidIfLogFailed();
}

void Journal::SyncNoteIfDue() try {
  if (!note_due_.exchange(false) || !lifecycle_.Copy()) return;
  std::unique_lock lock(note_mutex_);
  if (std::exchange(durably_noted_, noted_) == noted_) return;
  lock.unlock();
  lifecycle_.folder().SyncNote();
} catch (const std::system_error& error) {
  spdlog::debug("{}", error.what());
}

void Journal::VoidIfLogFailed() {
  if (const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy()) {
    const std::error_code failure = copy->log()->Failure();
    if (failure) lifecycle_.Void("the intent log failed: " + failure.message());
  }
}

bool Journal::SyncDue() const {
  return 4 * group_.HeldMembers() >= 3 * settings_.most_unsynced_files ||
         2 * group_.HeldBytes() >= settings_.most_unsynced_bytes;
}

void Journal::WaitForDisk() {
  if (!SyncDue()) return;
  lifecycle_.doorbell().Ring();
  if (group_.HeldMembers() >= settings_.most_unsynced_files ||
      group_.HeldBytes() >= settings_.most_unsynced_bytes) {
    SyncAll();
  }
}

double Journal::FillOf(const SecondCopy& copy) {
  const double fill = copy.Fill();
  if (fill >= kFlushAtFill) lifecycle_.doorbell().Ring();
  return fill;
}

void Journal::WaitForLog() {
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  if (!copy || FillOf(*copy) < kWaitAtFill || lifecycle_.Now().Resting()) return;
  const auto has_room = [&] { return copy->Fill() < kWaitAtFill || lifecycle_.Copy() != copy; };
  if (!clock_.WaitUntil(lifecycle_.changes(), settings_.log_full_timeout, has_room)) {
    lifecycle_.Void("the intent log stayed full for too long");
  }
}

}  // namespace clogfs
