// The healing rule, row by row, and what it must never say.

#include "clogengine/rules/healing_rule.h"

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <functional>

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
  EXPECT_EQ(RemedyFor({.knows_more = true, .may_be_brought = true}), Remedy::kBlend);
  EXPECT_EQ(RemedyFor({.untouched = true, .may_be_brought = true}), Remedy::kHeal);
  EXPECT_EQ(RemedyFor({.knows_more = true}), Remedy::kDispute);
  EXPECT_EQ(RemedyFor({.in_found_part = true}), Remedy::kDispute);
  EXPECT_EQ(RemedyFor({}), Remedy::kHeal);
}

// A PageCase has only flags, so one that is added later is varied too.
void ForEachCase(const std::function<void(const PageCase&)>& check) {
  std::array<bool, sizeof(PageCase)> flags{};
  for (unsigned bits = 0; bits < 1U << flags.size() && !testing::Test::HasFailure(); ++bits) {
    for (size_t flag = 0; flag < flags.size(); ++flag) flags.at(flag) = (bits >> flag & 1) != 0;
    SCOPED_TRACE(testing::PrintToString(flags));
    check(std::bit_cast<PageCase>(flags));
  }
}

bool IsSurelyWrong(const PageCase& page) {
  return page.broken || page.untouched || page.has_holes || page.never_written;
}

bool CopyIsInDoubt(const PageCase& page) {
  return page.condemned || page.no_image || page.may_be_old;
}

TEST(HealingRule, FinishesTheLastWorkersWriteExactlyIfItHasThePage) {
  ForEachCase([](const PageCase& page) {
    if (!page.in_flight) return;
    EXPECT_EQ(RemedyFor(page) == Remedy::kHeal, !page.no_image);
  });
}

TEST(HealingRule, OtherwiseNeverWritesOverAPageThatCouldBeRightNorFromACopyInDoubt) {
  ForEachCase([](const PageCase& page) {
    if (page.in_flight || RemedyFor(page) != Remedy::kHeal) return;
    EXPECT_FALSE(CopyIsInDoubt(page));
    EXPECT_TRUE(IsSurelyWrong(page) ||
                !(page.knows_more || page.in_found_part || page.fills_blank));
  });
}

TEST(HealingRule, MergesOnlyWhatACrashExplainsAndOnlyWithACurrentCopy) {
  ForEachCase([](const PageCase& page) {
    if (RemedyFor(page) != Remedy::kMerge) return;
    EXPECT_TRUE(page.crash_explains && !page.may_be_old);
  });
}

TEST(HealingRule, HealsWhatASoundCopyProvesWrong) {
  ForEachCase([](const PageCase& page) {
    if (!IsSurelyWrong(page) || CopyIsInDoubt(page) || page.crash_explains) return;
    EXPECT_EQ(RemedyFor(page), Remedy::kHeal);
  });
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
