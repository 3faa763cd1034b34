// The intent log: a ring of records in one file that was written in full in advance.
//
// Invariants:
// - When Append returns, the record and every earlier one are in the file, though not yet durable.
// - A record is valid only at its own position and in the current epoch. The epoch changes with
//   each recovery, so a stale record behind a torn one can never become part of the log.
// - Space is reused only after Release.
// - A failed write or sync stays failed. The owner must then void its state.

#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "clogengine/state/log_record.h"
#include "iosched/group_commit.h"

namespace clogfs {

// Counts every byte ever appended, so it is also a record's sequence number.
using LogPosition = uint64_t;
using Epoch = uint64_t;

class IntentLog final : public Syncable, public std::enable_shared_from_this<IntentLog> {
 public:
  struct Entry {
    LogRecord record;
    LogPosition end;
  };

  // Fills a new file, so that appending never has to allocate.
  static void Format(File& file, uint64_t capacity);

  // Every whole record that a damaged log still holds, however old, by where it starts. Left out
  // are those that a later epoch has disowned.
  static std::map<LogPosition, Entry> Salvage(File& file, Epoch epoch, LogPosition epoch_start);

  // `start` is where the records begin that the catalog lacks.
  IntentLog(std::unique_ptr<File> file, Epoch epoch, LogPosition start);

  // Empty where the valid records end.
  std::optional<Entry> Read(LogPosition position) const;

  // After recovery: the records before `end` are in the catalog, and new ones follow them.
  void Resume(Epoch epoch, LogPosition end);
  // Goes on behind another process's records. With no crash in between, nothing lies behind a torn
  // one. Those after `synced` are written again, in case an error in syncing them died with it.
  void Continue(LogPosition synced, LogPosition end);
  // Returns the record's end. Throws if the log is full or has failed.
  LogPosition Append(const LogRecord& record);
  // Records fill no whole blocks, so an append where the kernel has nothing cached would wait for a
  // read. This keeps the next part cached. One caller only.
  void ReadAhead();
  // The catalog durably holds everything before `end`.
  void Release(LogPosition end) { released_ = end; }

  Epoch epoch() const { return epoch_; }
  LogPosition released() const { return released_; }
  LogPosition synced() const { return synced_; }
  LogPosition end() const { return end_; }
  uint64_t capacity() const { return capacity_; }
  std::error_code Failure() const { return {failure_, std::generic_category()}; }

  SyncTarget BeginSync() override;
  // Reports no error: a barrier can do without the log, once the state is void.
  std::error_code EndSync(std::error_code result) override;
  bool Pace() noexcept override;

 private:
  Bytes ReadRing(LogPosition position, size_t size) const;
  void WriteRing(LogPosition position, ByteView bytes);

  const std::unique_ptr<File> file_;
  const uint64_t capacity_;
  std::mutex append_mutex_;
  Epoch epoch_;
  std::atomic<LogPosition> released_;
  std::atomic<LogPosition> synced_;
  std::atomic<LogPosition> paced_;
  std::atomic<LogPosition> end_;
  LogPosition syncing_ = 0;
  LogPosition read_ahead_ = 0;
  std::atomic<int> failure_ = 0;
};

}  // namespace clogfs
