#include "clogengine/pg/segment.h"

#include <fmt/compile.h>

#include "clogengine/base/numbers.h"
#include "clogengine/pg/entries.h"

namespace clogfs {

std::vector<Slru> SlrusOf(PostgresVersion version) {
  if (version < kPostgres95) return {Slru::kXact, Slru::kOffsets, Slru::kMembers};
  return {Slru::kXact, Slru::kCommitTs, OffsetsSlru(version), MembersSlru(version)};
}

std::string SlruPath(Slru slru, PostgresVersion version) {
  if (slru == Slru::kXact) return version < kPostgres10 ? "pg_clog" : "pg_xact";
  if (slru == Slru::kCommitTs) return "pg_commit_ts";
  return IsOffsets(slru) ? "pg_multixact/offsets" : "pg_multixact/members";
}

std::string SegmentName(SegmentId segment) {
  if (segment.slru == Slru::kWideMembers)
    return fmt::format(FMT_COMPILE("{:015X}"), segment.number);
  return fmt::format(FMT_COMPILE("{:04X}"), segment.number);
}

std::string PathOf(SegmentId segment, PostgresVersion version) {
  return SlruPath(segment.slru, version) + "/" + SegmentName(segment);
}

std::optional<SegmentId> ParseSegmentName(Slru slru, std::string_view name) {
  const SegmentId segment{slru, LeadingNumber<SegmentNumber>(name, 16)};
  const SegmentId last = PageHolding(slru, LastEntry(slru)).segment;
  if (segment > last || SegmentName(segment) != name) return {};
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
