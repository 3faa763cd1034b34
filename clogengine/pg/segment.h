// The layout of PostgreSQL's SLRU directories.

#pragma once

#include <algorithm>
#include <bitset>
#include <compare>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "clogengine/pg/version.h"
#include "iosched/bytes.h"

namespace clogfs {

using Xid = uint32_t;
using SegmentNumber = uint64_t;
using PageNumber = uint32_t;  // Within a segment.

inline constexpr uint64_t kPageBytes = 8 * kKiB;
inline constexpr PageNumber kPagesPerSegment = 32;
inline constexpr uint64_t kSegmentBytes = kPagesPerSegment * kPageBytes;

using PageSet = std::bitset<kPagesPerSegment>;
std::vector<PageNumber> Numbers(PageSet pages);
inline PageSet FirstPages(uint64_t count) {
  return (uint64_t{1} << std::min<uint64_t>(count, kPagesPerSegment)) - 1;
}

// A directory together with its layout. From 19 members are numbered with 64 bits, which changes
// both directories of pg_multixact. These numbers are stored in the intent log and the catalog.
enum class Slru : uint8_t {
  kXact = 0,
  kCommitTs = 1,
  kOffsets = 2,
  kMembers = 3,
  kWideOffsets = 4,
  kWideMembers = 5,
};

constexpr bool HoldsXids(Slru slru) { return slru == Slru::kXact || slru == Slru::kCommitTs; }
constexpr bool IsOffsets(Slru slru) { return slru == Slru::kOffsets || slru == Slru::kWideOffsets; }
constexpr bool IsMembers(Slru slru) { return slru == Slru::kMembers || slru == Slru::kWideMembers; }

constexpr Slru OffsetsSlru(PostgresVersion version) {
  return version < kPostgres19 ? Slru::kOffsets : Slru::kWideOffsets;
}
constexpr Slru MembersSlru(PostgresVersion version) {
  return version < kPostgres19 ? Slru::kMembers : Slru::kWideMembers;
}

struct SegmentId {
  Slru slru = Slru::kXact;
  SegmentNumber number = 0;

  auto operator<=>(const SegmentId&) const = default;
};

using PagesBySegment = std::map<SegmentId, PageSet>;

struct PageId {
  SegmentId segment;
  PageNumber page = 0;

  auto operator<=>(const PageId&) const = default;
};

// The SLRUs that this version keeps across a restart.
std::vector<Slru> SlrusOf(PostgresVersion version);
// Relative to the data directory.
std::string SlruPath(Slru slru, PostgresVersion version);

std::string SegmentName(SegmentId segment);
// Relative to the data directory.
std::string PathOf(SegmentId segment, PostgresVersion version);
// Accepts only a name that PostgreSQL could give a segment of this SLRU.
std::optional<SegmentId> ParseSegmentName(Slru slru, std::string_view name);

// A partial last page counts.
constexpr PageNumber PagesIn(uint64_t size) {
  return static_cast<PageNumber>((size + kPageBytes - 1) / kPageBytes);
}

// How much of a page exists in a file of this size.
constexpr size_t PageLength(uint64_t size, PageNumber page) {
  const uint64_t start = page * kPageBytes;
  return size <= start ? 0 : std::min(kPageBytes, size - start);
}

// The part of a file's content that falls in this page.
inline ByteView PageOf(ByteView content, PageNumber page) {
  return content.substr(std::min(page * kPageBytes, content.size()), kPageBytes);
}

}  // namespace clogfs
