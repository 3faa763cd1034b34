// What clogfs reads of PostgreSQL's: pg_control, postmaster.pid, the WAL and tables.

#include <limits>

#include "clogengine/audit/evidence/wal_evidence.h"
#include "clogengine/audit/repair/page_edits.h"
#include "clogengine/pg/headroom.h"
#include "clogengine/pg/heap/page_checksum.h"
#include "clogengine/pg/postmaster_file.h"
#include "clogengine/pg/wal/wal_records.h"
#include "tests/fuzz/targets.h"
#include "tests/sim/cluster.h"
#include "tests/wal_file.h"

namespace clogfs::fuzz {
namespace {

struct CrcPlace {
  PostgresVersion version;
  size_t offset;
};

// One for each layout.
constexpr std::array<CrcPlace, 7> kCrcPlaces = {{{kPostgres94, 240},
                                                 {kPostgres95, 256},
                                                 {kPostgres10, 288},
                                                 {kPostgres11, 280},
                                                 {kPostgres13, 288},
                                                 {kPostgres18, 292},
                                                 {kPostgres19, 308}}};

uint32_t CrcAsOf94(ByteView data) {
  uint32_t crc = 0xFFFFFFFF;
  for (const char byte : data) {
    uint32_t row = static_cast<uint8_t>(crc >> 24 ^ byte);
    for (int round = 0; round < 8; ++round) row = row % 2 != 0 ? row / 2 ^ 0xEDB88320 : row / 2;
    crc = crc << 8 ^ row;
  }
  return crc ^ 0xFFFFFFFF;
}

Bytes Sealed(ByteView fields, CrcPlace place) {
  Bytes image(fields.substr(0, place.offset));
  Put(image, place.version < kPostgres95 ? CrcAsOf94(image) : Crc32c(image));
  return image;
}

std::vector<Bytes> ControlSeeds() {
  const Bytes image =
      sim::ControlImage({.state = ClusterState::kInProduction, .checkpoint = 9, .redo = 8});
  std::vector<Bytes> seeds;
  seeds.reserve(kCrcPlaces.size());
  for (const CrcPlace place : kCrcPlaces) seeds.push_back(Sealed(image, place));
  return seeds;
}

bool ParseAsEachLayout(ByteView input) {
  bool accepted = false;
  for (const CrcPlace place : kCrcPlaces) {
    const Bytes sealed = Sealed(input, place);
    const bool long_enough = input.size() >= place.offset;
    const bool sound = long_enough && input.starts_with(sealed);
    Require(ParseControlFile(input, place.version).has_value() == sound,
            "an image is accepted exactly if its CRC holds");
    accepted |= sound;
    if (!long_enough) continue;
    const std::optional<ControlFile> control = ParseControlFile(sealed, place.version);
    Require(control && control->system_id == GetAt<uint64_t>(input, 0), "any fields are parsed");
    const SpaceUsed used = SpaceUsedBy(*control, MembersSlru(place.version), control->timeline);
    for (const std::optional<double> share : {used.xids, used.multixacts, used.members}) {
      Require(!share || (*share >= 0 && *share <= 1), "a share lies between 0 and 1");
    }
  }
  return accepted;
}

std::vector<Bytes> PidSeeds() { return {"4121\n/srv/pg/main\n", "-77\n", "2147483647"}; }

bool ParsePid(ByteView input) {
  constexpr int64_t kTooLarge = int64_t{std::numeric_limits<pid_t>::max()} + 1;
  int64_t number = 0;
  for (const char digit : input.substr(input.starts_with('-') ? 1 : 0)) {
    if (digit < '0' || digit > '9') break;
    number = std::min(10 * number + (digit - '0'), kTooLarge);
  }
  const pid_t pid = ParsePostmasterFile(input).pid;
  Require(pid == number % kTooLarge, "the PID is the leading number, or 0 if that is no PID");
  return pid != 0;
}

constexpr uint64_t kWalSystemId = 7;

Bytes WalOfCommits(const std::vector<uint32_t>& subtransactions) {
  test::WalFile wal(kWalSystemId);
  wal.AddCheckpoint();
  for (const uint32_t count : subtransactions) wal.AddCommit(999, count);
  return wal.Content();
}

std::vector<Bytes> WalSeeds() { return {WalOfCommits({0, 3}), WalOfCommits({2, 300, 1})}; }

void DecodeInEveryWay(const WalRecord& record) {
  try {
    for (const PostgresVersion version : {kPostgres95, kPostgres18, kPostgres19}) {
      const std::optional<TransactionEnd> end = DecodeTransactionEnd(record, version);
      size_t xids = 0;
      if (end) ForEachXid(record, *end, [&](Xid) { ++xids; });
      Require(xids * sizeof(Xid) <= record.body.size(), "subtransactions come from the record");
      DecodeCheckpoint(record, version);
      SwitchesCommitTimesOff(record, version);
      if (const std::optional<NewMultixact> made = DecodeNewMultixact(record, version)) {
        Require(made->list.size() == size_t{made->members} * 8, "members come from the record");
      }
      for (const Slru slru : SlrusOf(version)) DecodeTruncation(record, slru);
      ForEachFileChange(record, version, [](const FileChange&) {});
    }
    DecodePrepare(record);
    DecodeAssignment(record);
    DecodeBackupEnd(record);
    DecodeNewXactPage(record);
    DecodeRunningTransactions(record);
  } catch (const Malformed&) {
    return;
  }
}

bool ReadAsWal(ByteView input) {
  // No mutation keeps a CRC, so the decoders also get the input directly.
  if (input.size() >= 2) {
    DecodeInEveryWay({.resource_manager = GetAt<uint8_t>(input, 0),
                      .info = GetAt<uint8_t>(input, 1),
                      .body = input.substr(2)});
  }
  sim::Cluster cluster;
  const std::unique_ptr<Directory> data = cluster.disk().OpenDirectory(".");
  data->MakeDirectory("pg_wal", 0700);
  cluster.PutFile(test::WalFile::kPath, input);
  WalReader reader(OwnWal(*data, kPostgres18), test::WalFile(kWalSystemId).AddCheckpoint(), 1);
  reader.Seek(test::WalFile::kStart);
  WalLocation last = 0;
  while (const std::optional<WalRecord> record = reader.Next()) {
    Require(last == 0 || record->previous == last, "each record names the one before");
    Require(record->start > last && record->body.size() < input.size(), "records lie in the file");
    DecodeInEveryWay(*record);
    last = record->start;
  }
  return last != 0;
}

// An input is the two ends of a page, since the middle is unused.
std::vector<Bytes> HeapSeeds() {
  constexpr uint32_t kRowBytes = 32;
  Bytes ends(12, '\0');
  for (const uint16_t field :
       std::array<uint16_t, 6>{28, kPageBytes - kRowBytes, kPageBytes, kPageBytes | 4})
    Put(ends, field);
  Put<uint32_t>(ends, (kPageBytes - kRowBytes) | 1 << 15 | kRowBytes << 17);
  ends.resize(kRowBytes);
  Put<Xid>(ends, 999);
  ends.resize(kRowBytes + 20);
  Put<uint32_t>(ends, 24 << 16 | 0x0900);
  return {ends + "a column"};
}

bool ReadAsHeapPage(ByteView input) {
  const size_t half = std::min(input.size(), kPageBytes) / 2;
  const Bytes page = Bytes(input.substr(0, half)) + Bytes(kPageBytes - 2 * half, '\0') +
                     Bytes(input.substr(input.size() - half));
  bool has_rows = false;
  PageChecksum(page, 0);
  HeapPage(page).ForEachRow([&](const HeapRow& row) {
    has_rows = true;
    row.Successor();
    Require(row.columns.data() > page.data() &&
                row.columns.data() + row.columns.size() <= page.data() + page.size(),
            "a row lies in its page");
  });
  return has_rows;
}

Bytes WithCrc(Bytes content) {
  Put(content, Crc32c(content));
  return content;
}

std::vector<Bytes> TwoPhaseSeeds() {
  Bytes content(96, '\0');
  content[28] = 2;
  content[54] = 3;
  return {content};
}

// An input has no CRC, since no mutation would keep it.
bool ReadAsTwoPhaseFile(ByteView input) {
  bool accepted = false;
  for (const PostgresVersion version : {kPostgres95, kPostgres10, kPostgres13, kPostgres18}) {
    try {
      const size_t xids = DecodeTwoPhaseFile(WithCrc(Bytes(input)), version).size();
      Require(xids > 0 && xids * sizeof(Xid) <= input.size(), "the XIDs come from the file");
      accepted = true;
    } catch (const Malformed&) {
      continue;
    }
  }
  return accepted;
}

std::vector<Bytes> PageBatchSeeds() {
  const Bytes batch =
      EncodeEdits({{"base/1/2", 0, Bytes(kPageBytes, 'o'), Bytes(kPageBytes, 'n')}});
  return {batch.substr(0, batch.size() - 4)};
}

bool ReadAsPageBatch(ByteView input) try {
  const Bytes batch = WithCrc(Bytes(input));
  Require(EncodeEdits(DecodeEdits(batch)) == batch, "a batch is read as it was written");
  return true;
} catch (const Malformed&) {
  return false;
}

// The input stands in for this segment, whose last record pg_control names.
std::pair<Bytes, ControlFile> WalHistory() {
  test::WalFile wal(kWalSystemId);
  wal.AddCheckpoint();
  for (const Xid xid : {100, 500, 900}) wal.AddCommit(xid, xid / 3);
  const ControlFile control = wal.AddCheckpoint();
  return {wal.Content(), control};
}

std::vector<Bytes> WalHistorySeeds() { return {WalHistory().first}; }

bool WalkAsWalHistory(ByteView input) {
  static const Bounds kBounds{.start = {kPostgres18, WalHistory().second}};
  sim::Cluster cluster;
  const std::unique_ptr<Directory> data = cluster.disk().OpenDirectory(".");
  data->MakeDirectory("pg_wal", 0700);
  cluster.PutFile(test::WalFile::kPath, input);

  Scratch scratch;
  const std::vector<Backup> no_backups;
  const Budget unlimited;
  WalEvidence evidence(kBounds, no_backups, WalEvidence::Detail::kEntries, scratch);
  WalWalker walker(kBounds.start, OwnWal(*data, kPostgres18), unlimited);
  walker.Replay(evidence);
  walker.WalkBack(evidence, [] { return true; });
  walker.WalkBeyondGap(evidence);
  for (const Xid xid : {99, 100, 133, 134, 500, 666, 667, 900, 1200, 1201}) {
    const bool committed =
        (xid >= 100 && xid <= 133) || (xid >= 500 && xid <= 666) || (xid >= 900 && xid <= 1200);
    Require(committed || evidence.Of(Slru::kXact, xid).Value().Empty(),
            "damage makes up no outcome");
  }
  return evidence.Of(Slru::kXact, 100).Proves() &&
         evidence.Of(Slru::kXact, 100).Value() == kCommittedValue;
}

}  // namespace

Target WalTarget() { return {"wal", WalSeeds, ReadAsWal}; }
Target WalHistoryTarget() { return {"wal_history", WalHistorySeeds, WalkAsWalHistory}; }
Target TwoPhaseTarget() { return {"two_phase", TwoPhaseSeeds, ReadAsTwoPhaseFile}; }
Target PageBatchTarget() { return {"page_batch", PageBatchSeeds, ReadAsPageBatch}; }
Target HeapPageTarget() { return {"heap_page", HeapSeeds, ReadAsHeapPage}; }
Target ControlFileTarget() { return {"pg_control", ControlSeeds, ParseAsEachLayout}; }
Target PostmasterPidTarget() { return {"postmaster_pid", PidSeeds, ParsePid}; }

}  // namespace clogfs::fuzz
