// The engine's pure functions, against the tables in the design.

#include <gtest/gtest.h>

#include "clogengine/rules/recovery_plan.h"
#include "clogengine/rules/sync_policy.h"

namespace clogfs::test {
namespace {

TEST(SegmentNames, EachSlruEndsWherePostgresDoes) {
  for (const auto& [slru, last, beyond] : {std::tuple(Slru::kXact, "0FFF", "1000"),
                                           {Slru::kCommitTs, "28028", "28029"},
                                           {Slru::kOffsets, "FFFF", "10000"},
                                           {Slru::kMembers, "14078", "14079"}}) {
    EXPECT_EQ(SegmentName(ParseSegmentName(slru, last).value()), last);
    EXPECT_FALSE(ParseSegmentName(slru, beyond)) << beyond;
  }
  EXPECT_EQ(ParseSegmentName(Slru::kXact, "00A1"), (SegmentId{Slru::kXact, 161}));
}

TEST(SegmentNames, NoSegmentHasASecondName) {
  for (const char* name : {"", "0", "000", "00000", "000a", "0x01", "+001", "-001", " 001", "000G",
                           "0000.tmp", "sub/0000", "100000000"}) {
    EXPECT_FALSE(ParseSegmentName(Slru::kOffsets, name)) << name;
  }
}

TEST(SegmentNames, TheFoldersFollowTheVersion) {
  EXPECT_EQ(SlruPath(Slru::kXact, kPostgres96), "pg_clog");
  EXPECT_EQ(SlruPath(Slru::kXact, kPostgres10), "pg_xact");
  EXPECT_EQ(SlrusOf(kPostgres94), (std::vector{Slru::kXact, Slru::kOffsets, Slru::kMembers}));
  EXPECT_EQ(SlrusOf(kPostgres95).size(), 4U);
}

TEST(SyncPolicy, OnlyTheServersSegmentFsyncsAreDeferredAndOnlyInCheckpointMode) {
  using Target = SyncRequest::Target;
  EXPECT_EQ(ActionFor({Target::kSegment, true}, Mode::kCheckpoint), SyncAction::kDefer);
  EXPECT_EQ(ActionFor({Target::kSegment, true}, Mode::kStrict), SyncAction::kSyncData);
  for (const Mode mode : {Mode::kCheckpoint, Mode::kStrict}) {
    EXPECT_EQ(ActionFor({Target::kSegment, false}, mode), SyncAction::kBarrier);
    for (const bool from_server : {false, true}) {
      EXPECT_EQ(ActionFor({Target::kOtherFile, from_server}, mode), SyncAction::kBarrier);
      EXPECT_EQ(ActionFor({Target::kDirectory, from_server}, mode), SyncAction::kBarrier);
    }
  }
}

// As 12 to 17 lay it out, with one byte set.
Bytes ControlImageWithByte(size_t offset, char value) {
  Bytes image(288, '\0');
  image.at(offset) = value;
  Put(image, Crc32c(image));
  return image;
}

TEST(SyncPolicy, TheGateSkipsTheBarrierOnlyIfNothingButTheRecoveryPointMoved) {
  const Bytes before = ControlImageWithByte(0, 0);
  for (size_t offset = 0; offset < 288; ++offset) {
    const bool time = offset >= 24 && offset < 32;
    const bool recovery_point_or_its_timeline = offset >= 136 && offset < 148;
    EXPECT_EQ(NeedsBarrier(before, ControlImageWithByte(offset, 1), kPostgres12),
              !time && !recovery_point_or_its_timeline)
        << offset;
  }
}

TEST(SyncPolicy, AnImageThatDoesNotVerifyNeedsABarrier) {
  const Bytes good = ControlImageWithByte(0, 0);
  const Bytes torn = good.substr(0, 288) + "torn";
  EXPECT_TRUE(NeedsBarrier(good, torn, kPostgres12));
  EXPECT_TRUE(NeedsBarrier(torn, good, kPostgres12));
  EXPECT_TRUE(NeedsBarrier(torn, torn, kPostgres12));
}

TEST(RecoveryPlans, OnlyValidStateWithCertainLineageIsReplayed) {
  using Action = RecoveryPlan::Action;
  const LineageFacts certain{.control_is_recorded = true};
  EXPECT_EQ(PlanRecovery(StateCondition::kValid, certain).action, Action::kReplay);
  for (const StateCondition state :
       {StateCondition::kAbsent, StateCondition::kUnreadable, StateCondition::kVoid}) {
    EXPECT_EQ(PlanRecovery(state, certain).action, Action::kAdopt);
  }
  for (const LineageFacts& doubtful :
       {LineageFacts{.control_is_recorded = false},
        LineageFacts{.control_is_recorded = true, .ungated_server_runs = true},
        LineageFacts{.control_is_recorded = true, .has_backup_label = true}}) {
    EXPECT_EQ(PlanRecovery(StateCondition::kValid, doubtful).action, Action::kAdopt);
  }
}

// No 9.4 server is at hand, so the compiler lays out the start of its ControlFileData.
struct ControlFileData94 {
  uint64_t system_identifier = 101;
  uint32_t pg_control_version = 942;
  uint32_t catalog_version_no = 201409291;
  uint32_t state = 6;
  int64_t time = 102;
  uint64_t check_point = 103;
  uint64_t prev_check_point = 104;
  struct {
    uint64_t redo = 105;
    uint32_t this_time_line_id = 106;
    uint32_t prev_time_line_id = 107;
    bool full_page_writes = true;
    uint32_t next_xid_epoch = 108;
    uint32_t next_xid = 109;
    uint32_t next_oid = 110;
    uint32_t next_multi = 111;
    uint32_t next_multi_offset = 112;
    uint32_t oldest_xid = 113;
    uint32_t oldest_xid_db = 114;
    uint32_t oldest_multi = 115;
    uint32_t oldest_multi_db = 116;
    int64_t time = 117;
    uint32_t oldest_active_xid = 118;
  } check_point_copy;
  uint64_t unlogged_lsn = 119;
  uint64_t min_recovery_point = 120;
  uint32_t min_recovery_point_tli = 121;
  uint64_t backup_start_point = 122;
  uint64_t backup_end_point = 123;
  bool backup_end_required = false;
  int32_t wal_level = 2;
  bool wal_log_hints = false;
  std::array<int32_t, 4> server_limits = {100, 8, 0, 64};
  uint32_t max_align = 8;
  double float_format = 1234567.0;
  uint32_t blcksz = 8192;
  std::array<uint32_t, 7> other_sizes = {131072, 8192, 1 << 24, 64, 32, 1996, 2048};
  std::array<bool, 3> storage_flags = {true, true, true};
  uint32_t data_checksum_version = 0;
  uint32_t crc = 0;
};

// By table, as PostgreSQL computes it. The engine goes bit by bit.
uint32_t LegacyCrcByTable(ByteView data) {
  std::array<uint32_t, 256> table{};
  for (uint32_t bit = 128, entry = 0xEDB88320; bit != 0; bit /= 2) {
    for (uint32_t index = 0; index < table.size(); ++index) {
      if ((index & bit) != 0) table[index] ^= entry;
    }
    entry = (entry >> 1) ^ ((entry & 1) != 0 ? 0xEDB88320 : 0);
  }
  EXPECT_EQ(table[1], 0x77073096U);
  EXPECT_EQ(table[255], 0x2D02EF8DU);
  uint32_t crc = 0xFFFFFFFF;
  for (const unsigned char byte : data) crc = table[(crc >> 24) ^ byte] ^ (crc << 8);
  return crc ^ 0xFFFFFFFF;
}

Bytes Image94(uint32_t (*crc_of)(ByteView)) {
  static const ControlFileData94 fields;
  Bytes image(reinterpret_cast<const char*>(&fields), offsetof(ControlFileData94, crc));
  Put(image, crc_of(image));
  image.resize(kControlFileBytes);
  return image;
}

TEST(ControlFile94, EveryFieldIsFoundInItsPlace) {
  const ControlFile control = ParseControlFile(Image94(LegacyCrcByTable), kPostgres94).value();
  EXPECT_EQ(control.state, ClusterState::kInProduction);
  EXPECT_EQ(
      (std::vector<uint64_t>{control.system_id, control.checkpoint, control.redo, control.timeline,
                             control.next_xid_epoch, control.next_xid, control.next_multixact,
                             control.next_member, control.oldest_xid, control.oldest_multixact,
                             control.min_recovery_point, control.block_bytes,
                             control.oldest_commit_ts_xid, control.newest_commit_ts_xid}),
      (std::vector<uint64_t>{101, 103, 105, 106, 108, 109, 111, 112, 113, 115, 120, 8192, 0, 0}));
}

TEST(ControlFile94, AnotherCrcAnotherVersionOrTooFewBytesDoNotVerify) {
  EXPECT_FALSE(ParseControlFile(Image94([](ByteView data) { return Crc32c(data); }), kPostgres94));
  EXPECT_FALSE(ParseControlFile(Image94(LegacyCrcByTable), kPostgres95));
  EXPECT_FALSE(ParseControlFile(Image94(LegacyCrcByTable).substr(0, 243), kPostgres94));
}

}  // namespace
}  // namespace clogfs::test
