// What is different in PostgreSQL 19, on made-up bytes.

#include <gtest/gtest.h>

#include "clogengine/audit/cluster/bounds.h"
#include "clogengine/audit/evidence/scratch.h"
#include "clogengine/audit/judge/findings.h"
#include "clogengine/base/problem.h"
#include "clogengine/pg/headroom.h"
#include "clogengine/pg/page_order.h"
#include "clogengine/pg/wal/recent_wal.h"
#include "clogengine/pg/wal/wal_layout.h"
#include "clogengine/pg/wal/wal_records.h"
#include "clogengine/state/log_record.h"
#include "tests/control_image_19.h"

namespace clogfs::test {
namespace {

constexpr WideEntry kTurn = WideEntry{1} << 32;
constexpr WideEntry kFarMember = 9'000'000'000'000'000'123;

constexpr ControlFile kAllUnlike{.system_id = 1,
                                 .state = ClusterState::kInProduction,
                                 .checkpoint = 2,
                                 .redo = 3,
                                 .timeline = 4,
                                 .next_xid_epoch = 5,
                                 .next_xid = 6,
                                 .oldest_xid = 7,
                                 .next_multixact = 8,
                                 .next_member = kFarMember,
                                 .oldest_multixact = 9,
                                 .oldest_commit_ts_xid = 10,
                                 .newest_commit_ts_xid = 11,
                                 .min_recovery_point = 12,
                                 .oldest_xid_database = 13,
                                 .oldest_active_xid = 14,
                                 .tracks_commit_ts = true,
                                 .checkpoint_time = 15,
                                 .wal_page_bytes = 16,
                                 .wal_segment_bytes = 17,
                                 .has_data_checksums = true};

// The body of a record that has only this data.
template <typename... Fields>
Bytes BodyOf(Bytes data, Fields... fields) {
  (Put(data, fields), ...);
  return "\xFF" + Bytes(1, static_cast<char>(data.size())) + data;
}

std::string RefusalOf(PostgresVersion version, ByteView image) {
  try {
    RequireUsableControlFile({"/data", version}, image);
  } catch (const Problem& problem) {
    return problem.detail();
  }
  return "";
}

TEST(Postgres19, EveryFieldOfPgControlIsFoundInItsPlace) {
  const Bytes image = ControlImage19(kAllUnlike);
  EXPECT_TRUE(ControlImage19(ParseControlFile(image, kPostgres19).value()) == image);
  EXPECT_FALSE(ParseControlFile(image, kPostgres18));
}

TEST(Postgres19, OnlyTheKnownControlVersionAndSegmentSizeAreAccepted) {
  EXPECT_EQ(RefusalOf(kPostgres19, ControlImage19({})), "");
  EXPECT_EQ(RefusalOf(kPostgres19, ControlImage19({.pages_per_segment = 64})),
            "Its segments have 64 pages.");
  Bytes of_a_beta = ControlImage19({}, 1902);
  const char* unknown =
      "global/pg_control has version 1902. For PostgreSQL 19, this clogfs knows only 1905.";
  EXPECT_EQ(RefusalOf(kPostgres19, of_a_beta), unknown);
  of_a_beta[308] ^= 1;
  EXPECT_EQ(RefusalOf(kPostgres19, of_a_beta), unknown) << "its CRC lies elsewhere";
  EXPECT_EQ(RefusalOf(kPostgres19, Bytes(kControlFileBytes, 'x')),
            "global/pg_control does not verify as a control file of PostgreSQL 19.");
}

TEST(Postgres19, MembersHaveLongNamesAndOffsetsTwiceAsManySegments) {
  const auto file_of = [](Slru slru, WideEntry entry) {
    return PathOf(PageHolding(slru, entry).segment, kPostgres19);
  };
  EXPECT_EQ(file_of(Slru::kWideOffsets, 0xFFFFFFFF), "pg_multixact/offsets/1FFFF");
  EXPECT_EQ(file_of(Slru::kWideMembers, kTurn), "pg_multixact/members/000000000014078");
  EXPECT_EQ(ParseSegmentName(Slru::kWideMembers, "000000100000000").value().number, kTurn);
  EXPECT_FALSE(ParseSegmentName(Slru::kWideOffsets, "20000"));
  EXPECT_FALSE(ParseSegmentName(Slru::kMembers, "000000000000000"));
  for (const char* name : {"0000", "0000000000000000", "FFFFFFFFFFFFFFF"}) {
    EXPECT_FALSE(ParseSegmentName(Slru::kWideMembers, name)) << name;
  }
  const SegmentId last = PageHolding(Slru::kWideMembers, ~WideEntry{0}).segment;
  EXPECT_EQ(ParseSegmentName(Slru::kWideMembers, SegmentName(last)), last);
  EXPECT_EQ(EntriesOf(last).last, ~WideEntry{0});
}

TEST(Postgres19, AnOffsetHasEightBytes) {
  Bytes page(kPageBytes, '\0');
  for (uint32_t i = 0; i < 1024; ++i) PutEntry(Slru::kWideOffsets, page, i, {kFarMember + i});
  EXPECT_EQ(GetAt<uint64_t>(page, ByteOfOffset(Slru::kWideOffsets, 32768 + 5)), kFarMember + 5);
  EXPECT_TRUE(IsPossible({{Slru::kWideOffsets}}, page));
  EXPECT_FALSE(IsPossible({{Slru::kOffsets}}, page));

  Bytes other = page;
  other[5 * 8 + 6] ^= 1;
  const std::vector<Difference> differences = Differences({{Slru::kWideOffsets}, 1}, page, other);
  ASSERT_EQ(differences.size(), 1U);
  EXPECT_EQ(differences[0].entry, 1024U + 5);
}

TEST(Postgres19, MembersDoNotWrapAt32Bits) {
  const ControlFile control{.next_multixact = 2, .next_member = kTurn + 10, .oldest_multixact = 1};
  const std::vector<NeededSegment> needed = BoundsOf(control, Slru::kWideMembers, 1).needed;
  EXPECT_EQ(needed.size(), 0x14079U);
  EXPECT_EQ(needed.back().pages, FirstPages(6));
  EXPECT_LT(SpaceUsedBy(control, Slru::kWideMembers, 11).members.value(), 1e-9);
  EXPECT_EQ((MemberRange{Slru::kWideMembers, kTurn - 1, kTurn + 1}.At(1)), kTurn);
  EXPECT_EQ((MemberRange{Slru::kWideMembers, 5, kTurn + 7}.Size()), 0U);
  const Verdict run{
      FindingKind::kSkipped, {Slru::kWideMembers}, 1, false, PageId{{Slru::kWideMembers, 2}}};
  EXPECT_TRUE(run.PagesOf(PageHolding(Slru::kWideMembers, kTurn + 60'000).segment).none());

  RecentWal wal(kPostgres19, 0);
  wal.kept_from = {{Slru::kWideMembers, 3 * kTurn}};
  EXPECT_EQ(wal.TruncationOf({Slru::kWideMembers, 0}), Truncation::kLogged);

  Scratch scratch;
  WideColumn<uint8_t> notes(scratch);
  notes.At(kTurn + 5) = 1;
  EXPECT_EQ(notes.Get(5), 0);
  EXPECT_TRUE(notes.MayHave({kTurn - 5, kTurn + 5}));
  EXPECT_FALSE(notes.MayHave({0, kTurn - 1}));
}

TEST(Postgres19, AnOldestMemberThatIsOutOfReachAsksOnlyForTheLastPage) {
  for (const WideEntry oldest : {WideEntry{1}, kFarMember + 1}) {
    EXPECT_EQ(BoundsOf({.next_member = kFarMember}, Slru::kWideMembers, oldest).needed.size(), 1U);
  }
}

TEST(Postgres19, WalRecordsHaveWideOffsets) {
  const Bytes creation = BodyOf("", 77U, 0xDEADU, kFarMember, 2U, 900U, 0U, 901U, 5U);
  const NewMultixact made =
      DecodeNewMultixact({.resource_manager = 6, .info = 0x20, .body = creation}, kPostgres19)
          .value();
  EXPECT_EQ(std::tuple(made.multixact, made.first_member, made.members),
            std::tuple(77U, kFarMember, 2U));
  EXPECT_EQ(made.Member(1), (EntryValue{901, 5}));

  const Bytes cut = BodyOf("", 1U, 77U, kFarMember);
  const WalRecord truncation{.resource_manager = 6, .info = 0x30, .body = cut};
  EXPECT_EQ(DecodeTruncation(truncation, Slru::kWideOffsets), 77U);
  EXPECT_EQ(DecodeTruncation(truncation, Slru::kWideMembers), kFarMember);

  const Bytes copy = BodyOf(ControlImage19(kAllUnlike).substr(40, 96));
  const ControlFile found = DecodeCheckpoint({.info = 0x10, .body = copy}, kPostgres19).value();
  EXPECT_EQ(
      (std::vector<uint64_t>{found.redo, found.next_xid_epoch, found.next_xid, found.next_multixact,
                             found.next_member, found.oldest_active_xid}),
      (std::vector<uint64_t>{3, 5, 6, 8, kFarMember, 14}));
  EXPECT_EQ(found.checkpoint_time, 15);
}

TEST(Postgres19, AnotherFlagMarksAnOverwrittenRecord) {
  EXPECT_EQ(wal::OverwritesRecordFlag(0xD118), 8);
  EXPECT_EQ(wal::OverwritesRecordFlag(0xD122), 4);
}

TEST(Postgres19, OnlyItsMembersTakeEightBytesInTheLog) {
  const auto encoded = [](SegmentId segment) {
    Bytes payload;
    Encode(LogRecord(ForgetRecord{segment}), payload);
    EXPECT_EQ(std::get<ForgetRecord>(DecodeLogRecord(payload)).segment, segment);
    return payload;
  };
  EXPECT_EQ(encoded({Slru::kMembers, 7}), Bytes("\2\3\7\0\0\0", 6));
  EXPECT_EQ(encoded({Slru::kWideOffsets, 7}), Bytes("\2\4\7\0\0\0", 6));
  EXPECT_EQ(encoded({Slru::kWideMembers, kTurn + 7}), Bytes("\2\5\7\0\0\0\1\0\0\0", 10));
}

}  // namespace
}  // namespace clogfs::test
