#include "clogengine/pg/segment.h"

#include <fmt/compile.h>

#include <array>

#include "clogengine/base/numbers.h"

namespace clogfs {
namespace {

struct SlruLayout {
  const char* path;
  uint32_t last_segment;
};

constexpr std::array<SlruLayout, 4> kSlruLayouts = {{
    {"pg_xact", 0x0FFF},
    {"pg_commit_ts", 0x28028},
    {"pg_multixact/offsets", 0xFFFF},
    {"pg_multixact/members", 0x14078},
}};

const SlruLayout& LayoutOf(Slru slru) { return kSlruLayouts.at(static_cast<size_t>(slru)); }

}  // namespace

std::vector<Slru> SlrusOf(PostgresVersion version) {
  if (version < kPostgres95) return {Slru::kXact, Slru::kOffsets, Slru::kMembers};
  return {Slru::kXact, Slru::kCommitTs, Slru::kOffsets, Slru::kMembers};
}

std::string SlruPath(Slru slru, PostgresVersion version) {
  return slru == Slru::kXact && version < kPostgres10 ? "pg_clog" : LayoutOf(slru).path;
}

std::string SegmentName(SegmentId segment) {
  return fmt::format(FMT_COMPILE("{:04X}"), segment.number);
}

std::string PathOf(SegmentId segment, PostgresVersion version) {
  return SlruPath(segment.slru, version) + "/" + SegmentName(segment);
}

std::optional<SegmentId> ParseSegmentName(Slru slru, std::string_view name) {
  const SegmentId segment{slru, LeadingNumber<uint32_t>(name, 16)};
  if (segment.number > LayoutOf(slru).last_segment || SegmentName(segment) != name) return {};
  return segment;
}

std::vector<PageNumber> Numbers(PageSet pages) {
  std::vector<PageNumber> numbers;
  for (PageNumber page = 0; page < kPagesPerSegment; ++page) {
    if (pages[page]) numbers.push_back(page);
  }
  return numbers;
}

}  // namespace clogfs
