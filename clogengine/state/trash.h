// Plain files that hold whatever was removed or replaced. An entry is named TIME.REASON.WHAT, so
// the names sort by age, after the prefix that a folder has. Every call throws on failure.

#pragma once

#include <mutex>

#include "clogengine/base/settings.h"
#include "clogengine/host/surroundings.h"
#include "clogengine/pg/segment.h"
#include "iosched/disk.h"

namespace clogfs {

// A segment's path with dots for slashes, such as "pg_multixact.offsets.00AB".
std::string FlatName(SegmentId segment, PostgresVersion version);
std::optional<SegmentId> ParseFlatName(std::string_view name, PostgresVersion version);

struct TrashEntry {
  enum class Kind { kRemoved, kDisplaced, kCatalog, kOther };

  std::string path;  // Relative to global/.
  Kind kind = Kind::kOther;
  std::optional<SegmentId> segment;
  std::string name;  // Without a folder's prefix.
};

// Newest first.
std::vector<TrashEntry> ListTrash(Directory& global, PostgresVersion version);

class Trash {
 public:
  Trash(std::shared_ptr<Directory> global, Disk& disk, Clock& clock, PostgresVersion version,
        const EngineSettings& settings)
      : global_(std::move(global)),
        disk_(disk),
        clock_(clock),
        version_(version),
        settings_(settings) {}

  // What clogfs itself is about to overwrite. Durable when this returns.
  void KeepDisplaced(SegmentId segment, ByteView content);
  // What a process is about to remove or overwrite.
  void KeepRemoved(SegmentId segment, ByteView content);
  // Moves the state's catalog here.
  void KeepCatalog();
  // Moves the record of an earlier repair here. Durable when this returns.
  void KeepUndoFolder();

  // Removes the entries that are too old, and the least precious until the rest fit. The newest
  // entry stays whatever its size. Cheap when there is nothing to do.
  void Prune();
  // Frees this much if it has it, the least precious first.
  void GiveBack(uint64_t bytes);

 private:
  void SyncNames();
  void PruneTo(uint64_t most_bytes, size_t newest_spared);
  std::string NewEntry(std::string_view prefix, std::string_view reason, std::string_view what);
  std::unique_ptr<File> Keep(std::string_view reason, SegmentId segment, ByteView content);

  const std::shared_ptr<Directory> global_;
  Disk& disk_;
  Clock& clock_;
  const PostgresVersion version_;
  const EngineSettings& settings_;

  std::mutex mutex_;
  Clock::Date newest_;
  Clock::Instant next_prune_;
};

}  // namespace clogfs
