// The healing rule, row by row, and what it must never say.

#include "clogengine/rules/healing_rule.h"

#include <gtest/gtest.h>

#include "clogengine/pg/page_order.h"
#include "clogengine/state/log_record.h"

namespace clogfs {
namespace {

TEST(HealingRule, EachRowDecidesItsCase) {
  EXPECT_EQ(RemedyFor({.in_flight = true, .knows_more = true}), Remedy::kHeal);
  EXPECT_EQ(RemedyFor({.may_be_old = true, .lacks_settled_one = true}), Remedy::kGiveUp);
  EXPECT_EQ(RemedyFor({.may_be_old = true, .knows_more = true}), Remedy::kKeep);
  EXPECT_EQ(RemedyFor({.crash_explains = true, .in_found_part = true}), Remedy::kMerge);
  EXPECT_EQ(RemedyFor({.broken = true, .condemned = true}), Remedy::kGiveUp);
  EXPECT_EQ(RemedyFor({.untouched = true, .condemned = true}), Remedy::kGiveUp);
  EXPECT_EQ(RemedyFor({.condemned = true}), Remedy::kKeep);
  EXPECT_EQ(RemedyFor({.broken = true, .no_image = true}), Remedy::kGiveUp);
  EXPECT_EQ(RemedyFor({.broken = true, .in_found_part = true}), Remedy::kHeal);
  EXPECT_EQ(RemedyFor({.untouched = true, .knows_more = true}), Remedy::kHeal);
  EXPECT_EQ(RemedyFor({.knows_more = true, .never_written = true}), Remedy::kHeal);
  EXPECT_EQ(RemedyFor({.in_found_part = true, .has_holes = true}), Remedy::kHeal);
  EXPECT_EQ(RemedyFor({.condemned = true, .has_holes = true}), Remedy::kKeep);
  EXPECT_EQ(RemedyFor({.fills_blank = true, .knows_more = true}), Remedy::kKeep);
  EXPECT_EQ(RemedyFor({.knows_more = true}), Remedy::kDispute);
  EXPECT_EQ(RemedyFor({.in_found_part = true}), Remedy::kDispute);
  EXPECT_EQ(RemedyFor({}), Remedy::kHeal);
}

TEST(HealingRule, NeverWritesOverAPageThatCouldBeRightNorFromACopyInDoubt) {
  for (unsigned bits = 0; bits < 1U << 11; ++bits) {
    const auto bit = [&](int number) { return (bits >> number & 1) != 0; };
    const PageCase page{bit(0), bit(1), false,  bit(2), bit(3), bit(4), bit(5),
                        bit(6), bit(7), bit(8), bit(9), false,  bit(10)};
    const bool is_surely_wrong = page.broken || page.untouched || page.has_holes;
    const bool could_be_right = !is_surely_wrong && (page.knows_more || page.in_found_part);
    const bool in_doubt = page.condemned || page.no_image || page.may_be_old;
    EXPECT_FALSE(RemedyFor(page) == Remedy::kHeal && (could_be_right || in_doubt)) << bits;
  }
}

TEST(Differences, NameTheEntryInEachSlru) {
  const auto entry_at = [](Slru slru, size_t byte, char value) {
    Bytes page(kPageBytes, '\0');
    page[byte] = value;
    return Differences({{slru, 0}, 1}, page, {}).at(0).entry - EntriesPerPage(slru);
  };
  EXPECT_EQ(entry_at(Slru::kXact, 10, 0b010000), 42U);
  EXPECT_EQ(entry_at(Slru::kCommitTs, 29, 1), 2U);
  EXPECT_EQ(entry_at(Slru::kOffsets, 29, 1), 7U);
  EXPECT_EQ(entry_at(Slru::kMembers, 22, 1), 6U) << "a lock mode";
  EXPECT_EQ(entry_at(Slru::kMembers, 39, 1), 7U);
}

TEST(Provenance, ARecordThatDoesNotSayCountsAsFound) {
  SegmentSummary summary{kPageBytes};
  Bytes encoded;
  Encode(summary, encoded);
  Decoder whole(encoded);
  EXPECT_FALSE(DecodeSummary(whole).provenance.IsFound(0));
  Decoder without_its_tail(ByteView(encoded).substr(0, 8));
  EXPECT_TRUE(DecodeSummary(without_its_tail).provenance.IsFound(kPagesPerSegment - 1));
}

}  // namespace
}  // namespace clogfs
