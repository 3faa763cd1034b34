#include "tests/sim/ledger.h"

#include <cstring>

#include "clogengine/pg/page_order.h"

namespace clogfs::sim {
namespace {

void End(PageId page, uint32_t place, Bytes& image, Random& random, WalOutcomes& wal) {
  const bool commits = !random.OneIn(5);
  image.at(place / 4) = static_cast<char>(image[place / 4] | (commits ? 1 : 2) << place % 4 * 2);
  (commits ? wal.committed : wal.aborted).Add(EntriesOf(page.segment, page.page).first + place);
}

void GrowXact(PageId page, Bytes& image, Random& random, WalOutcomes& wal) {
  const std::vector<Difference> ended = Differences(page, image, {});
  // The first three XIDs are never used.
  uint32_t next = ended.empty() ? 3 : ended.back().bit / 2 + 1;
  for (uint32_t place = next - std::min(next - 3, 8U); place < next; ++place) {
    const bool open = (image[place / 4] >> place % 4 * 2 & 3) == 0;
    if (open && random.OneIn(2)) End(page, place, image, random, wal);
  }
  if (random.OneIn(3)) ++next;  // That one goes on for now.
  for (uint64_t count = 1 + random.Below(5); count > 0; --count)
    End(page, next++, image, random, wal);
}

// Each entry has a number in `value_bytes`, that begins `value_at` bytes into it.
void Append(Bytes& image, size_t entry_bytes, size_t value_at, size_t value_bytes, Random& random) {
  const size_t used = image.find_last_not_of('\0') + 1;
  size_t at = (used + entry_bytes - 1) / entry_bytes * entry_bytes;
  for (uint64_t count = 1 + random.Below(4); count > 0; --count, at += entry_bytes) {
    const uint64_t value = random.Next() | 1;
    std::memcpy(&image.at(at + value_at), &value, value_bytes);
  }
}

}  // namespace

Bytes Grown(PageId page, Bytes image, Random& random, WalOutcomes& wal) {
  image.resize(kPageBytes);
  if (page.segment.slru == Slru::kXact) GrowXact(page, image, random, wal);
  if (page.segment.slru == Slru::kCommitTs) Append(image, 10, 0, 6, random);
  if (page.segment.slru == Slru::kMembers) Append(image, 20, 4, 8, random);
  return image;
}

}  // namespace clogfs::sim
