#include "clogengine/page_order.h"

namespace clogfs {
namespace {

constexpr unsigned kSubCommittedBits = 3;

// Whether `test` holds for a place where the images differ. It gets the place's number and both
// values. A place is a transaction's two bits in pg_xact, and a byte elsewhere.
template <typename Test>
bool AnyDifference(Slru slru, ByteView one, ByteView other, const Test& test) {
  const unsigned width = slru == Slru::kXact ? 2 : 8;
  for (size_t byte = 0; byte < std::min(one.size(), other.size()); ++byte) {
    for (unsigned shift = 0; one[byte] != other[byte] && shift < 8; shift += width) {
      const auto value = [&](ByteView image) {
        return static_cast<unsigned char>(image[byte]) >> shift & ((1U << width) - 1);
      };
      const auto place = static_cast<uint32_t>((byte * 8 + shift) / width);
      if (value(one) != value(other) && test(place, value(one), value(other))) return true;
    }
  }
  return false;
}

bool IsFinalValue(Slru slru, unsigned value) {
  return value != 0 && (slru != Slru::kXact || value != kSubCommittedBits);
}

}  // namespace

bool CouldFollow(Slru slru, ByteView earlier, ByteView later) {
  return earlier.size() == later.size() &&
         !AnyDifference(slru, earlier, later, [&](uint32_t, unsigned from, unsigned to) {
           return IsFinalValue(slru, from) || to == 0;
         });
}

bool KnowsMore(Slru slru, ByteView image, ByteView other) {
  return AnyDifference(slru, image, other, [&](uint32_t, unsigned ours, unsigned theirs) {
    return !IsFinalValue(slru, ours) && IsFinalValue(slru, theirs);
  });
}

bool DifferBefore(Xid xid, PageId page, ByteView one, ByteView other) {
  const Xid first = EntriesOf(page.segment, page.page).first;
  return AnyDifference(Slru::kXact, one, other, [&](uint32_t place, unsigned, unsigned) {
    return static_cast<int32_t>(first + place - xid) < 0;
  });
}

}  // namespace clogfs
