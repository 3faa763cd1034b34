#include "lab/bench/large_slrus.h"

#include <cstring>

#include "clogengine/pg/entries.h"
#include "lab/rig.h"

namespace clogfs::lab {
namespace {

// One transaction in a hundred is aborted, and the rest are committed.
Bytes StatusSegment(Dice& dice) {
  Bytes content(kSegmentBytes, '\x55');
  for (uint64_t xid = 0; xid < 4 * kSegmentBytes; xid += dice.Between(1, 199)) {
    content[xid / 4] ^= static_cast<char>(3 << (xid % 4 * 2));
  }
  return content;
}

// Some 5,000 commits a second. An entry is a time in microseconds, and an origin of 0.
Bytes TimestampSegment(Dice& dice, uint64_t& time_us) {
  constexpr size_t kEntryBytes = 10;
  Bytes content(kSegmentBytes, '\0');
  for (PageNumber page = 0; page < kPagesPerSegment; ++page) {
    for (uint32_t entry = 0; entry < EntriesPerPage(Slru::kCommitTs); ++entry) {
      time_us += dice.Between(1, 400);
      std::memcpy(&content[page * kPageBytes + entry * kEntryBytes], &time_us, sizeof time_us);
    }
  }
  return content;
}

}  // namespace

uint64_t WriteLargeSlrus(const Cluster& cluster, uint32_t xact_segments,
                         uint32_t timestamp_segments) {
  const auto write = [&](SegmentId segment, const Bytes& content) {
    const Path file =
        cluster.data() / SlruPath(segment.slru, cluster.postgres().version) / SegmentName(segment);
    remove(file);
    AppendToFile(file, content);
    GiveToClusterUser(file);
  };
  const Xid next_xid = EntriesOf({Slru::kXact, xact_segments - 1}).last;
  RunOrThrow(cluster.Tool("pg_resetwal", {"-x", std::to_string(next_xid), cluster.data()}));

  Dice dice(xact_segments);
  for (uint32_t number = 0; number < xact_segments; ++number) {
    Bytes statuses = StatusSegment(dice);
    if (number == xact_segments - 1) statuses.back() &= 0x3F;  // The next XID has no outcome yet.
    write({Slru::kXact, number}, statuses);
  }
  const uint32_t end = PageHolding(Slru::kCommitTs, next_xid).segment.number + 1;
  timestamp_segments = std::min(timestamp_segments, end);
  uint64_t time_us = 800'000'000'000'000;  // In 2025, by PostgreSQL's count.
  for (uint32_t number = end - timestamp_segments; number < end; ++number) {
    write({Slru::kCommitTs, number}, TimestampSegment(dice, time_us));
  }
  return uint64_t{xact_segments + timestamp_segments} * kPagesPerSegment;
}

}  // namespace clogfs::lab
