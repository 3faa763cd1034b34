#include "clogengine/pg/page_content.h"

#include <array>
#include <cctype>

#include "clogengine/base/encoding.h"
#include "clogengine/pg/entries.h"

namespace clogfs {
namespace {

// The unit in which a write can be torn, and the least garbage that is looked for.
constexpr size_t kSectorBytes = 512;

// GetAt checks bounds, which would cost more than reading the file does.
template <typename Integer>
Integer LoadAt(ByteView page, size_t offset) {
  Integer value{};
  std::memcpy(&value, page.data() + offset, sizeof value);
  return value;
}

constexpr uint64_t SubCommittedIn(uint64_t word) { return word & word >> 1 & 0x5555555555555555; }

bool HasSubCommitted(ByteView page) {
  uint64_t any = 0;
  for (size_t at = 0; at + 8 <= page.size(); at += 8) {
    any |= SubCommittedIn(LoadAt<uint64_t>(page, at));
  }
  return any != 0;
}

// Three statuses make 81 different bytes, and with a thin sprinkling of the fourth, 189. More would
// take two huge transactions, one of them caught committing, finely mixed with commits and aborts.
bool LooksRandom(ByteView page) {
  constexpr size_t kMostDifferentBytes = 200;
  std::bitset<256> seen;
  for (const unsigned char byte : page) seen.set(byte);
  return seen.count() > kMostDifferentBytes;
}

// Text would mean plenty of every status, yet never an abort or sub-commit for each fourth XID.
bool LooksLikeText(ByteView sector) {
  constexpr size_t kPlenty = kSectorBytes / 16;
  std::array<size_t, 4> counts{};
  for (const unsigned char byte : sector) {
    if (byte > '~' || (byte < ' ' && std::isspace(byte) == 0)) return false;
    for (unsigned shift = 0; shift < 8; shift += 2) ++counts[byte >> shift & 3];
  }
  return std::ranges::min(counts) >= kPlenty && counts[3] >= 2 * kPlenty;
}

// The other three statuses can come in any order.
bool IsPossibleXact(ByteView page) {
  if (!HasSubCommitted(page)) return true;
  for (size_t at = 0; at < page.size(); at += kSectorBytes) {
    if (LooksLikeText(page.substr(at, kSectorBytes))) return false;
  }
  return !LooksRandom(page);
}

// A replication origin may bring any time at all, but origins are numbered from 1 upwards.
bool IsPossibleCommitTs(ByteView page) {
  constexpr size_t kEntryBytes = 10;
  constexpr size_t kUsedBytes = EntriesPerPage(Slru::kCommitTs) * kEntryBytes;
  constexpr int64_t kMillenniumMicroseconds = int64_t{1} << 55;
  constexpr uint16_t kMostOrigins = 4096;
  size_t odd = 0;
  for (size_t at = 0; at < kUsedBytes; at += kEntryBytes) {
    if (LoadAt<uint16_t>(page, at + 8) <= kMostOrigins) continue;
    const auto time = LoadAt<int64_t>(page, at);
    odd += time > kMillenniumMicroseconds || time < -kMillenniumMicroseconds || time == -1;
  }
  return odd <= kPageBytes / kSectorBytes && IsBlank(page.substr(kUsedBytes));
}

// Offsets rise by each multixact's size. A crash leaves zeros, and each pg_resetwal one jump.
template <typename Offset>
bool IsPossibleOffsets(ByteView page) {
  constexpr Offset kLargestStep = 1 << 26;
  constexpr size_t kMostJumps = 48;
  size_t jumps = 0;
  Offset last = 0;
  for (size_t at = 0; at < kPageBytes; at += sizeof(Offset)) {
    const auto offset = LoadAt<Offset>(page, at);
    if (offset == 0) continue;
    jumps += offset - last - 1 >= kLargestStep;
    last = offset;
  }
  return jumps <= kMostJumps;
}

// Each group begins with four lock modes of a byte each, which go from 0 to 5.
bool IsPossibleMembers(ByteView page) {
  constexpr size_t kGroupBytes = 20;
  constexpr size_t kUsedBytes = EntriesPerPage(Slru::kMembers) / 4 * kGroupBytes;
  uint32_t beyond = 0;
  for (size_t at = 0; at < kUsedBytes; at += kGroupBytes) {
    const auto modes = LoadAt<uint32_t>(page, at);
    beyond |= (modes | (modes + 0x02020202)) & 0xF8F8F8F8;
  }
  return beyond == 0 && IsBlank(page.substr(kUsedBytes));
}

}  // namespace

bool IsOneByteRepeated(ByteView bytes) {
  return !bytes.empty() && bytes.substr(1) == bytes.substr(0, bytes.size() - 1);
}

bool IsBlank(ByteView bytes) {
  return bytes.empty() || (bytes[0] == 0 && IsOneByteRepeated(bytes));
}

bool IsPartOf(ByteView page, ByteView whole) {
  if (page.size() != whole.size()) return false;
  for (size_t at = 0; at < page.size(); at += kSectorBytes) {
    const ByteView sector = page.substr(at, kSectorBytes);
    if (!IsBlank(sector) && sector != whole.substr(at, kSectorBytes)) return false;
  }
  return true;
}

bool IsPossible(PageId id, ByteView page) {
  if (page.size() != kPageBytes) return false;
  switch (id.segment.slru) {
    case Slru::kXact:
      return IsPossibleXact(page);
    case Slru::kCommitTs:
      return IsPossibleCommitTs(page);
    case Slru::kOffsets:
      return IsPossibleOffsets<uint32_t>(page);
    case Slru::kWideOffsets:
      return IsPossibleOffsets<uint64_t>(page);
    default:
      return IsPossibleMembers(page);
  }
}

bool HasManySubCommitted(PageId id, ByteView page) {
  // A sector of 0xFF has twice as many, and an ordinary commit across a page's end far fewer.
  constexpr size_t kMany = 1024;
  if (id.segment.slru != Slru::kXact || !HasSubCommitted(page)) return false;
  size_t count = 0;
  for (size_t at = 0; at + 8 <= page.size(); at += 8) {
    count += std::popcount(SubCommittedIn(LoadAt<uint64_t>(page, at)));
  }
  return count >= kMany;
}

// A server may have written on the file since, but only after the commits with which a page begins.
PageSet MadeUpPages(SegmentId segment, ByteView content, std::optional<Xid> unused_from) {
  if (segment.slru != Slru::kXact || content.size() < kPageBytes) return {};
  const PageNumber last = content.size() / kPageBytes - 1;
  const bool commits_the_future = unused_from && content[last * kPageBytes] == kFourCommitsByte &&
                                  IsOneByteRepeated(PageOf(content, last)) &&
                                  !Precedes(EntriesOn({segment, last}).last, *unused_from);
  const bool commits_no_xid = segment.number == 0 && content[0] == kFourCommitsByte;
  PageSet made_up;
  for (PageNumber page = 0; page <= last && (commits_the_future || commits_no_xid); ++page) {
    made_up[page] = PageOf(content, page).starts_with(Bytes(8, kFourCommitsByte));
  }
  return made_up;
}

}  // namespace clogfs
