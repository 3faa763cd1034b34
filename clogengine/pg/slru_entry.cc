#include "clogengine/pg/slru_entry.h"

#include <cstring>

namespace clogfs {
namespace {

struct EntryPlace {
  size_t main_at = 0;
  size_t main_bytes = 0;
  size_t extra_at = 0;
  size_t extra_bytes = 0;

  size_t End() const { return std::max(main_at + main_bytes, extra_at + extra_bytes); }
};

// Not for pg_xact, whose entries are less than a byte.
EntryPlace PlaceOfEntry(Slru slru, size_t index) {
  if (IsOffsets(slru)) return {index * BytesPerOffset(slru), BytesPerOffset(slru)};
  if (slru == Slru::kCommitTs) {
    constexpr size_t kPerPage = EntriesPerPage(Slru::kCommitTs);
    const size_t at = index / kPerPage * kPageBytes + index % kPerPage * 10;
    return {at, 8, at + 8, 2};
  }
  // A group has four lock modes of a byte each, and then four XIDs.
  constexpr size_t kPerPage = EntriesPerPage(Slru::kMembers);
  const size_t group = index / kPerPage * kPageBytes + index % kPerPage / 4 * 20;
  return {group + 4 + index % 4 * 4, 4, group + index % 4, 1};
}

}  // namespace

EntryValue GetEntry(Slru slru, ByteView pages, uint32_t index) {
  if (slru == Slru::kXact) {
    if (index / 4 >= pages.size()) return {};
    return {static_cast<unsigned char>(pages[index / 4]) >> index % 4 * 2 & 3U};
  }
  const EntryPlace place = PlaceOfEntry(slru, index);
  EntryValue value;
  if (place.End() > pages.size()) return value;
  std::memcpy(&value.main, pages.data() + place.main_at, place.main_bytes);
  std::memcpy(&value.extra, pages.data() + place.extra_at, place.extra_bytes);
  return value;
}

void PutEntry(Slru slru, Bytes& pages, uint32_t index, EntryValue value) {
  if (slru == Slru::kXact) {
    const unsigned shift = index % 4 * 2;
    char& byte = pages.at(index / 4);
    byte = static_cast<char>((byte & ~(3U << shift)) | (value.main & 3) << shift);
    return;
  }
  const EntryPlace place = PlaceOfEntry(slru, index);
  static_cast<void>(pages.at(place.End() - 1));
  std::memcpy(&pages[place.main_at], &value.main, place.main_bytes);
  std::memcpy(&pages[place.extra_at], &value.extra, place.extra_bytes);
}

}  // namespace clogfs
