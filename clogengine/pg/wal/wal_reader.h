// Reads a cluster's WAL, record by record, as recovery would. PostgreSQL 9.5 and later.
//
// A record is passed on only if its CRC holds, it names the one before it, and its file is of this
// cluster and of the timeline's history. Whatever else is met ends the chain: a missing, recycled
// or unreadable file, or a torn page. Nothing here throws for those.

#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "clogengine/pg/control_file.h"
#include "clogengine/pg/wal/wal_archive.h"

namespace clogfs {

class WalReader;

struct WalRecord {
  WalLocation start = 0;
  WalLocation end = 0;       // Aligned, as minRecoveryPoint has it.
  WalLocation previous = 0;  // 0 in the first that initdb or pg_resetwal wrote.
  Xid xid = 0;
  uint8_t resource_manager = 0;
  uint8_t info = 0;
  // What follows the header, up to 1 MiB. Valid until the reader's next record.
  ByteView body;
  uint32_t bytes_beyond = 0;    // Of a longer one.
  WalReader* reader = nullptr;  // It can read those.
};

struct WalFileId {
  size_t archive = 0;  // Its place among the reader's.
  std::string name;

  auto operator<=>(const WalFileId&) const = default;
};

class WalReader {
 public:
  // Told of a file that has a wanted name and cannot be used, and why.
  using Complaint = std::function<void(const WalFileId&, const std::string& matter, bool io_error)>;

  // Reads `timeline`, and its ancestors up to where it left them. Each file comes from the first of
  // the archives that has a usable one.
  WalReader(WalArchives archives, const ControlFile& control, uint32_t timeline,
            Complaint complain = {});

  // One for another thread, which reads only the archives that allow that, and complains to no one.
  WalReader ForAnotherThread() const;

  // Begins a chain at a record. Given the start of a page, it takes the first that begins there
  // or later.
  void Seek(WalLocation location);
  // Empty at the end of the chain. A later call looks again, in case a server has written more.
  std::optional<WalRecord> Next();

  // A part of the last record's body, however long that is. Throws Malformed if it has gone since.
  Bytes ReadBody(const WalRecord& record, uint64_t offset, size_t size);

  // Where the oldest or the newest file begins that holds a part of this history.
  std::optional<WalLocation> OutermostSegment(bool newest);
  // The last page that has been written in the segment that begins there.
  WalLocation LastPageOf(WalLocation segment);
  // The file that is read for the segment that begins there. Empty if there is none.
  std::optional<WalFileId> FileFor(WalLocation segment);
  // From now on, reads the next file in order for that segment.
  void PassOver(WalLocation segment);
  // Takes that back, for all of the segment's files.
  void Reconsider(WalLocation segment);

  // The timeline of this history that has the location.
  uint32_t TimelineAt(WalLocation location) const;
  std::string SegmentName(WalLocation start) const;
  // Where the next record should begin.
  WalLocation position() const { return position_; }
  // These are 0 if there is no WAL that can be read.
  uint64_t page_bytes() const { return page_bytes_; }
  uint64_t segment_bytes() const { return segment_bytes_; }

 private:
  struct Timeline {
    uint32_t number = 0;
    WalLocation begin = 0;
    WalLocation end = 0;
  };

  bool TryFile(const WalFileId& id, WalLocation start);
  void ReadHistory(uint32_t timeline);
  bool OpenSegment(WalLocation start);
  ByteView PageAt(WalLocation address);
  size_t HeaderBytes(WalLocation page) const;
  bool SkipContinuation();
  bool ReadRecord(WalRecord& record);
  bool Accept(WalLocation start, WalLocation end, ByteView bytes, uint32_t crc, WalRecord& record);

  const uint64_t system_id_;
  WalArchives archives_;  // None if there is no WAL that can be read.
  const Complaint complain_;
  uint64_t segment_bytes_ = 0;
  uint64_t page_bytes_ = 0;
  std::vector<Timeline> history_;  // Newest first.

  std::multimap<WalLocation, WalFileId> passed_over_;

  std::shared_ptr<File> file_;
  WalFileId file_id_;
  WalLocation file_start_ = 0;
  WalLocation file_end_ = 0;  // Where its timeline was left, which may be within it.
  Bytes buffer_;
  WalLocation buffer_start_ = 0;
  std::optional<WalLocation> read_ahead_in_;  // That segment.

  WalLocation position_ = 0;
  std::optional<WalLocation> previous_;
  Bytes assembled_;  // A record that spans pages.
};

// The highest that has a segment. 0 if none has.
uint32_t NewestTimeline(WalArchive& archive);

// The timeline that crash recovery would follow. After a promotion it is not the checkpoint's.
inline uint32_t TimelineOf(const ControlFile& control) {
  return std::max(control.timeline, control.min_recovery_timeline);
}

}  // namespace clogfs
