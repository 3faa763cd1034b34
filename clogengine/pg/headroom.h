// How near a cluster is to the three limits at which PostgreSQL stops taking writes. It warns of
// the first two, and gives no warning of the third, which from 19 is out of reach.

#pragma once

#include <optional>

#include "clogengine/pg/control_file.h"
#include "clogengine/pg/slru_entry.h"
#include "iosched/disk.h"

namespace clogfs {

// XIDs and multixacts are compared on a circle, so only half of it can be in use.
inline constexpr uint64_t kXidSpace = uint64_t{1} << 31;
inline constexpr uint64_t kMultixactSpace = uint64_t{1} << 31;

// The shares in use, from 0 to 1, as of the last checkpoint. What could not be read is empty.
struct SpaceUsed {
  std::optional<double> xids;
  std::optional<double> multixacts;
  std::optional<double> members;
};

constexpr double ShareOf(uint64_t space, Entry oldest, Entry next) {
  return std::min(1.0, static_cast<double>(Entry{next - oldest}) / static_cast<double>(space));
}

// `oldest_member` is where the oldest multixact's members begin, or 0 if that is not on disk.
constexpr SpaceUsed SpaceUsedBy(const ControlFile& control, Slru members, WideEntry oldest_member) {
  SpaceUsed used{ShareOf(kXidSpace, control.oldest_xid, control.next_xid),
                 ShareOf(kMultixactSpace, control.oldest_multixact, control.next_multixact)};
  if (control.oldest_multixact == control.next_multixact) {
    used.members = 0;
  } else if (oldest_member != 0) {
    used.members = static_cast<double>(Steps(members, oldest_member, control.next_member)) /
                   (static_cast<double>(LastEntry(members)) + 1);
  }
  return used;
}

// 0 if the entry cannot be read. PostgreSQL never gives a multixact that offset.
inline WideEntry FirstMemberOf(Entry multixact, Slru slru, Directory& offsets) {
  const PageId at = PageHolding(slru, multixact);
  try {
    const Bytes entry = offsets.Open(SegmentName(at.segment), Access::kRead)
                            ->Read(ByteOfOffset(slru, multixact), BytesPerOffset(slru));
    return GetEntry(slru, entry, 0).main;
  } catch (const std::system_error&) {
    return 0;
  }
}

}  // namespace clogfs
