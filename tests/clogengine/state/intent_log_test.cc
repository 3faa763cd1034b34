// The intent log, in a real file.

#include "clogengine/state/intent_log.h"

#include <gtest/gtest.h>

#include "iosched/linux_disk.h"
#include "tests/files.h"

namespace clogfs::test {
namespace {

// Holds three of the records below, and is no multiple of their size.
constexpr uint64_t kCapacity = 1001;

class Log : public testing::Test {
 protected:
  using Seeds = std::vector<unsigned>;

  Log() { IntentLog::Format(*folder_->Create("log", 0600), kCapacity); }

  IntentLog Open(Epoch epoch = 1) { return {folder_->Open("log", Access::kReadWrite), epoch, 0}; }

  static PagesRecord Record(unsigned seed) {
    const Bytes image = Noise(250, seed);
    return {{Slru::kMembers, seed}, {250, {Crc32c(image)}}, 0, {Share(image)}};
  }

  // Reads as recovery does, and checks each record's content.
  Seeds Replay(Epoch epoch, LogPosition position) {
    const IntentLog log = Open(epoch);
    Seeds seeds;
    while (const std::optional<IntentLog::Entry> entry = log.Read(position)) {
      const auto& record = std::get<PagesRecord>(entry->record);
      seeds.push_back(record.segment.number);
      EXPECT_TRUE(*record.images.at(0) == Noise(250, seeds.back()));
      EXPECT_TRUE(record.summary.Matches(0, *record.images.at(0)));
      position = entry->end;
    }
    return seeds;
  }

  const ScratchFolder scratch_;
  const std::unique_ptr<Directory> folder_ = OpenLinuxDirectory(scratch_.path());
};

TEST_F(Log, RecordsWrapAtEveryOffsetAndTheFileNeverGrows) {
  IntentLog log = Open();
  LogPosition start = 0;
  log.Append(Record(0));
  for (unsigned seed = 1; seed <= kCapacity; ++seed) {
    const LogPosition previous_end = log.end();
    log.Append(Record(seed));
    ASSERT_EQ(Replay(1, start), (Seeds{seed - 1, seed}));
    log.Release(start = previous_end);
  }
  EXPECT_EQ(file_size(scratch_ / "log"), kCapacity);
}

TEST_F(Log, HoldsAWholeSegmentWhoseEveryOtherTransactionEndedLate) {
  IntentLog::Format(*folder_->Open("log", Access::kReadWrite), kMiB);
  const SegmentId segment{Slru::kXact, 0xFFF};
  const EntryRange xids = EntriesOf(segment);
  LateXids late{.checkpoint = 1};
  for (uint64_t xid = xids.first; xid <= xids.last; xid += 64) late.Add(xid, 0xAAAAAAAAAAAAAAAA);
  PagesRecord record{segment, {kSegmentBytes}};
  record.images.assign(kPagesPerSegment, Share(Noise(kPageBytes, 1)));
  record.summary.provenance.late = std::make_shared<const LateXids>(late);
  Open().Append(record);

  const LogRecord read = Open().Read(0).value().record;
  const LateXids* found = std::get<PagesRecord>(read).summary.provenance.LateSince(1);
  ASSERT_NE(found, nullptr);
  for (uint64_t xid = xids.first; xid <= xids.last; ++xid) {
    ASSERT_EQ(found->Contains(xid), xid % 2 == 1) << xid;
  }
}

TEST_F(Log, ItEndsAtARecordWithAnyByteWrong) {
  IntentLog log = Open();
  const LogPosition start = log.Append(Record(1));
  const LogPosition end = log.Append(Record(2));
  log.Append(Record(3));
  for (LogPosition byte = start; byte < end; ++byte) {
    FlipBit(scratch_ / "log", byte);
    ASSERT_EQ(Replay(1, 0), Seeds{1}) << byte;
    FlipBit(scratch_ / "log", byte);
  }
  EXPECT_EQ(Replay(1, 0), (Seeds{1, 2, 3}));
}

TEST_F(Log, AStaleRecordBehindATornOneNeverJoinsTheNextEpoch) {
  IntentLog log = Open();
  const LogPosition torn = log.Append(Record(1));
  log.Append(Record(2));
  log.Append(Record(3));
  FlipBit(scratch_ / "log", torn + 100);

  IntentLog recovered = Open();
  recovered.Resume(2, torn);
  recovered.Append(Record(4));  // It ends just where the third record starts.
  EXPECT_EQ(Replay(2, torn), Seeds{4});
}

TEST_F(Log, ARecordFromAnEarlierLapIsNotValid) {
  Open().Append(Record(1));
  EXPECT_FALSE(Open().Read(kCapacity));
}

TEST_F(Log, AFullLogOverwritesNothingAndStaysFailed) {
  IntentLog log = Open();
  for (const unsigned seed : {1, 2, 3}) log.Append(Record(seed));
  EXPECT_THROW(log.Append(Record(4)), std::system_error);
  EXPECT_EQ(Replay(1, 0), (Seeds{1, 2, 3}));
  log.Release(log.end());
  EXPECT_THROW(log.Append(Record(5)), std::system_error);
}

TEST_F(Log, ASyncCoversOnlyWhatCameBeforeItAndNothingAfterAFailure) {
  IntentLog log = Open();
  const LogPosition first = log.Append(Record(1));
  log.BeginSync();
  log.Append(Record(2));
  log.EndSync({});
  EXPECT_EQ(log.synced(), first);

  for (const std::error_code result : {std::make_error_code(std::errc::io_error), {}}) {
    log.BeginSync();
    log.EndSync(result);
    EXPECT_EQ(log.synced(), first);
    EXPECT_EQ(log.Failure(), std::errc::io_error);
  }
}

TEST(Provenance, WithNoLateXidIsEncodedAsWithNoList) {
  SegmentSummary summary;
  Bytes without;
  Encode(summary, without);
  summary.provenance.late = std::make_shared<const LateXids>(LateXids{.checkpoint = 7});
  Bytes with;
  Encode(summary, with);
  EXPECT_EQ(with, without);
}

}  // namespace
}  // namespace clogfs::test
