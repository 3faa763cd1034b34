// How far the copy of a segment is to be believed. Healing goes by this as much as by the bytes.

#pragma once

#include <chrono>
#include <map>

#include "clogengine/pg/control_file.h"
#include "clogengine/pg/entries.h"
#include "iosched/disk.h"

namespace clogfs {

// Stands for a file's inode, size and ctime, which no process can write it and leave as they were.
using FileStamp = uint64_t;
inline constexpr FileStamp kNoStamp = 0;

FileStamp StampOf(const FileStatus& status);

// The transactions that began before a checkpoint, and whose outcome the copy learned after it.
// Nothing else tells them from those whose outcome the checkpoint has made final.
struct LateXids {
  using Mask = uint64_t;
  static constexpr Xid kXidsPerMask = 64;

  // `first` is a multiple of 64.
  void Add(Xid first, Mask mask);
  Mask MaskAt(Xid first) const;
  bool Contains(Xid xid) const {
    return (MaskAt(xid - xid % kXidsPerMask) >> xid % kXidsPerMask & 1) != 0;
  }

  WalLocation checkpoint = 0;
  // By the XID of each one's lowest bit, in order. Only those that are not 0.
  std::vector<std::pair<Xid, Mask>> masks;
};

struct Provenance {
  // For a record that does not say.
  static Provenance Unknown() { return {8 * kSegmentBytes, ~PageSet()}; }

  // Up to here the segment goes back to bytes that clogfs found, or that a tool wrote. All that
  // follows it saw the server write.
  uint32_t found_bits = 0;
  PageSet found_blank;  // Pages that were found as zeros.
  // Pages that were known to be damaged. They may lie past the segment's end.
  PageSet condemned;
  // Of the native file, when it was last seen to equal the copy.
  FileStamp stamp = kNoStamp;
  std::shared_ptr<const LateXids> late;  // Mostly null.

  // Call for bytes that become part of the copy and that the server did not write.
  void NoteFound(SegmentId segment, uint64_t offset, ByteView bytes);

  bool IsFound(PageNumber page, uint32_t bit = 0) const {
    return 8 * kPageBytes * page + bit < found_bits;
  }

  // The list can be as large as the segment, and a later checkpoint makes it useless.
  bool HasLateFromBefore(WalLocation checkpoint) const {
    return late && late->checkpoint < checkpoint;
  }

  // Null unless there are some for this checkpoint.
  const LateXids* LateSince(WalLocation checkpoint) const {
    return late && late->checkpoint == checkpoint ? late.get() : nullptr;
  }
};

// The stamp to record for a file that had this status before it was read and found right. None if
// a write could yet leave its ctime as it is, or if the start gate should look at a found page.
FileStamp VouchFor(SegmentId segment, const Provenance& provenance, ByteView content,
                   const FileStatus& status, std::chrono::system_clock::time_point now);

}  // namespace clogfs
