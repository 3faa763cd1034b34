#include "clogengine/pg/wal/wal_records.h"

#include <utility>

#include "clogengine/base/encoding.h"

namespace clogfs {
namespace {

// A record's kind is its resource manager, and then the high half of its info.
enum RecordKind : unsigned {
  kShutdownCheckpoint = 0x0000,
  kOnlineCheckpoint = 0x0010,
  kBackupEnd = 0x0050,
  kParameterChange = 0x0060,
  kCommit = 0x0100,
  kPrepare = 0x0110,
  kAbort = 0x0120,
  kCommitPrepared = 0x0130,
  kAbortPrepared = 0x0140,
  kAssignment = 0x0150,
  kFileCreation = 0x0210,
  kFileTruncation = 0x0220,
  kNewXactPage = 0x0300,
  kXactTruncation = 0x0310,
  kNewOffsetsPage = 0x0600,
  kNewMembersPage = 0x0610,
  kMultixactCreation = 0x0620,
  kMultixactTruncation = 0x0630,
  kRunningTransactions = 0x0810,
  kFirstPruning = 0x0910,
  kLastPruning = 0x0930,
  kMultiInsert = 0x0950,
  kInsert = 0x0A00,
  kDelete = 0x0A10,
  kUpdate = 0x0A20,
  kHotUpdate = 0x0A40,
  kCommitTsTruncation = 0x1210,
};

// In a row's record, this bit of the info says that the page was empty.
constexpr unsigned kBeginsPage = 0x80;

// In a transaction's record, this bit of the info says that flags follow the time.
constexpr unsigned kHasFlags = 0x80;

// Each flag announces a part of the record.
constexpr uint32_t kHasDatabase = 1 << 0;
constexpr uint32_t kHasSubtransactions = 1 << 1;
constexpr uint32_t kHasDroppedFiles = 1 << 2;
constexpr uint32_t kHasInvalidations = 1 << 3;
constexpr uint32_t kHasOrigin = 1 << 5;
constexpr uint32_t kHasPreparedName = 1 << 7;
constexpr uint32_t kHasDroppedStatistics = 1 << 8;

unsigned KindOf(const WalRecord& record) {
  return unsigned{record.resource_manager} << 8 | (record.info & 0xF0U);
}

// The parts of a record's body begin with headers, each with a tag. A block's is its number.
enum Tag : uint8_t { kTopLevelXid = 252, kOrigin = 253, kLongLength = 254, kShortLength = 255 };

// Reads a record's body from the front, and holds no more of it than is asked for at once.
class BodyReader {
 public:
  explicit BodyReader(const WalRecord& record, uint64_t offset = 0)
      : record_(record), offset_(offset) {}

  uint64_t Left() const { return record_.body.size() + record_.bytes_beyond - offset_; }
  uint64_t Skip(uint64_t size) {
    if (size > Left()) throw Malformed("it ends too early");
    return std::exchange(offset_, offset_ + size);
  }
  // Valid until the next call.
  ByteView Take(size_t size) {
    const uint64_t from = Skip(size);
    if (offset_ <= record_.body.size()) return {record_.body.data() + from, size};
    return part_ = record_.reader->ReadBody(record_, from, size);
  }
  template <typename Integer>
  Integer Get() {
    return GetAt<Integer>(Take(sizeof(Integer)), 0);
  }
  RecordList SkipList(size_t item_bytes) {
    const auto count = Get<uint32_t>();
    return {Skip(count * item_bytes), count};
  }

 private:
  const WalRecord& record_;
  uint64_t offset_;
  Bytes part_;
};

// For a record that refers to no table's pages.
BodyReader MainDataOf(const WalRecord& record, uint16_t* origin = nullptr) {
  for (BodyReader body(record);;) {
    const auto tag = body.Get<uint8_t>();
    if (tag < kTopLevelXid) throw Malformed("a WAL record has an unknown part");
    const ByteView part = body.Take(tag == kShortLength ? 1 : tag == kOrigin ? 2 : 4);
    if (tag >= kLongLength) return body;
    if (tag == kOrigin && origin != nullptr) *origin = GetAt<uint16_t>(part, 0);
  }
}

template <typename Take>
void ForEachItem(const WalRecord& record, RecordList list, size_t item_bytes, const Take& take) {
  constexpr uint32_t kMostItemsAtOnce = 1 << 18;
  for (BodyReader body(record, list.offset); list.count > 0;) {
    const uint32_t count = std::min(list.count, kMostItemsAtOnce);
    list.count -= count;
    for (Decoder items(body.Take(count * item_bytes)); !items.Done();) take(items.Take(item_bytes));
  }
}

// A tablespace, a database and the file's number.
constexpr size_t kFileNameBytes = 12;
FileChange ChangeOfFile(ByteView name) {
  return {GetAt<uint32_t>(name, 4), GetAt<uint32_t>(name, 8)};
}

// Returns the main data, which comes after that of the blocks.
template <typename Take>
BodyReader ForEachBlock(const WalRecord& record, PostgresVersion version, const Take& take) {
  enum : uint8_t { kForkMask = 0x0F, kHasImage = 0x10, kSameFile = 0x80, kImageHasHole = 0x01 };
  const uint8_t compressed = version < kPostgres15 ? 0x02 : 0x1C;
  BodyReader body(record);
  FileChange change;
  uint64_t data_bytes = 0;
  while (body.Left() > data_bytes) {
    if (const auto tag = body.Get<uint8_t>(); tag >= kTopLevelXid) {
      body.Skip(tag == kShortLength ? 1 : tag == kOrigin ? 2 : 4);
      if (tag >= kLongLength) break;
      continue;
    }
    const auto flags = body.Get<uint8_t>();
    data_bytes += body.Get<uint16_t>();
    if ((flags & kHasImage) != 0) {
      const ByteView image = body.Take(5);
      data_bytes += GetAt<uint16_t>(image, 0);
      if ((image[4] & kImageHasHole) != 0 && (image[4] & compressed) != 0) body.Skip(2);
    }
    if ((flags & kSameFile) == 0) change = ChangeOfFile(body.Take(kFileNameBytes));
    change.block = body.Get<uint32_t>();
    if ((flags & kForkMask) == 0) take(change);
  }
  body.Skip(data_bytes);
  return body;
}

std::vector<Xid> XidsIn(ByteView list) {
  std::vector<Xid> xids(list.size() / sizeof(Xid));
  list.copy(reinterpret_cast<char*>(xids.data()), xids.size() * sizeof(Xid));
  return xids;
}

}  // namespace

std::optional<TransactionEnd> DecodeTransactionEnd(const WalRecord& record,
                                                   PostgresVersion version) {
  const unsigned kind = KindOf(record) & ~kHasFlags;
  const bool was_prepared = kind == kCommitPrepared || kind == kAbortPrepared;
  if (kind != kCommit && kind != kAbort && !was_prepared) return std::nullopt;
  TransactionEnd end{record.xid, kind == kCommit || kind == kCommitPrepared};
  BodyReader data = MainDataOf(record, &end.commit_time.extra);
  end.commit_time.main = data.Get<uint64_t>();
  const uint32_t flags = (record.info & kHasFlags) != 0 ? data.Get<uint32_t>() : 0;
  if ((flags & kHasDatabase) != 0) data.Take(8);
  if ((flags & kHasSubtransactions) != 0) end.subtransactions = data.SkipList(sizeof(Xid));
  if ((flags & kHasDroppedFiles) != 0) end.dropped_files = data.SkipList(kFileNameBytes);
  if (!was_prepared && (flags & kHasOrigin) == 0) return end;
  if ((flags & kHasDroppedStatistics) != 0) data.SkipList(version < kPostgres18 ? 12 : 16);
  if ((flags & kHasInvalidations) != 0) data.SkipList(16);
  if (was_prepared) end.xid = data.Get<Xid>();
  if ((flags & kHasOrigin) == 0) return end;
  for (bool in_name = (flags & kHasPreparedName) != 0; in_name;) in_name = data.Get<char>() != 0;
  data.Get<WalLocation>();
  constexpr uint16_t kNotToBeReplicated = 0xFFFF;
  const auto origin_time = data.Get<uint64_t>();
  end.replay_omits_time = origin_time == 0;
  if (origin_time != 0 && end.commit_time.extra != kNotToBeReplicated) {
    end.commit_time.main = origin_time;
  }
  return end;
}

void ForEachXid(const WalRecord& record, const TransactionEnd& end,
                const std::function<void(Xid)>& take) {
  take(end.xid);
  ForEachItem(record, end.subtransactions, sizeof(Xid),
              [&](ByteView xid) { take(GetAt<Xid>(xid, 0)); });
}

std::optional<Xid> DecodePrepare(const WalRecord& record) {
  if ((KindOf(record) & ~kHasFlags) != kPrepare) return std::nullopt;
  BodyReader data = MainDataOf(record);
  data.Take(8);  // A magic number and the length.
  return data.Get<Xid>();
}

std::vector<Xid> DecodeTwoPhaseFile(ByteView content, PostgresVersion version) {
  const ByteView covered = content.substr(0, content.size() - std::min<size_t>(content.size(), 4));
  if (Crc32c(covered) != GetAt<uint32_t>(content, covered.size())) {
    throw Malformed("the file of a prepared transaction has the wrong CRC");
  }
  // The name is a part of the header in 9.5, and follows it from 9.6.
  size_t list_at = 248;
  if (version >= kPostgres96) {
    const size_t header = version < kPostgres11 ? 48 : version < kPostgres15 ? 64 : 72;
    list_at = header + (GetAt<uint16_t>(covered, version < kPostgres15 ? 46 : 54) + 7U) / 8 * 8;
  }
  Decoder data(covered);
  data.Take(list_at);
  std::vector<Xid> xids = XidsIn(data.Take(GetAt<uint32_t>(covered, 28) * sizeof(Xid)));
  xids.insert(xids.begin(), GetAt<Xid>(covered, 8));
  return xids;
}

Bytes CheckpointImageIn(const WalRecord& record) {
  BodyReader data = MainDataOf(record);
  return Bytes(data.Take(data.Left()));
}

std::optional<ControlFile> DecodeCheckpoint(const WalRecord& record, PostgresVersion version) {
  if (KindOf(record) != kShutdownCheckpoint && KindOf(record) != kOnlineCheckpoint) return {};
  // From 12 the epoch follows the next XID, and no longer comes before it.
  const bool is_old = version < kPostgres12;
  const bool is_wide = version >= kPostgres19;
  const size_t xid_at = is_wide ? 32 : 24;
  const size_t multixact_at = xid_at + (is_old ? 8 : 12);
  const size_t time_at = xid_at + (is_old ? 32 : 40);
  const Bytes data(MainDataOf(record).Take(time_at + 20));
  return ControlFile{.state = KindOf(record) == kShutdownCheckpoint ? ClusterState::kShutDown
                                                                    : ClusterState::kInProduction,
                     .checkpoint = record.start,
                     .redo = GetAt<WalLocation>(data, 0),
                     .timeline = GetAt<uint32_t>(data, 8),
                     .next_xid_epoch = GetAt<uint32_t>(data, is_old ? xid_at - 4 : xid_at + 4),
                     .next_xid = GetAt<Xid>(data, xid_at),
                     .next_multixact = GetAt<Entry>(data, multixact_at),
                     .next_member = is_wide ? GetAt<uint64_t>(data, multixact_at + 4)
                                            : GetAt<uint32_t>(data, multixact_at + 4),
                     .oldest_active_xid = GetAt<Xid>(data, time_at + 16),
                     .checkpoint_time = GetAt<int64_t>(data, time_at)};
}

std::optional<WalLocation> DecodeBackupEnd(const WalRecord& record) {
  if (KindOf(record) != kBackupEnd) return std::nullopt;
  return MainDataOf(record).Get<WalLocation>();
}

std::optional<uint32_t> DecodeAssignment(const WalRecord& record) {
  if (KindOf(record) != kAssignment) return std::nullopt;
  BodyReader data = MainDataOf(record);
  data.Get<Xid>();
  return data.Get<uint32_t>();
}

bool BeginsMultixactPage(const WalRecord& record, Slru slru) {
  return KindOf(record) == (IsOffsets(slru) ? kNewOffsetsPage : kNewMembersPage);
}

std::optional<NewMultixact> DecodeNewMultixact(const WalRecord& record, PostgresVersion version) {
  if (KindOf(record) != kMultixactCreation) return std::nullopt;
  BodyReader data = MainDataOf(record);
  NewMultixact made{data.Get<Entry>()};
  const bool is_wide = version >= kPostgres19;
  if (is_wide) data.Take(4);  // Padding.
  made.first_member = is_wide ? data.Get<uint64_t>() : data.Get<uint32_t>();
  made.members = data.Get<uint32_t>();
  made.list = data.Take(size_t{made.members} * 8);
  return made;
}

EntryValue NewMultixact::Member(uint32_t index) const {
  return {GetAt<Xid>(list, size_t{index} * 8), GetAt<uint8_t>(list, size_t{index} * 8 + 4)};
}

std::optional<Xid> DecodeNewXactPage(const WalRecord& record) {
  if (KindOf(record) != kNewXactPage) return std::nullopt;
  return MainDataOf(record).Get<uint32_t>() * EntriesPerPage(Slru::kXact);
}

std::optional<RunningTransactions> DecodeRunningTransactions(const WalRecord& record) {
  if (KindOf(record) != kRunningTransactions) return std::nullopt;
  BodyReader data = MainDataOf(record);
  const Bytes header(data.Take(24));
  const size_t count = size_t{GetAt<uint32_t>(header, 0)} + GetAt<uint32_t>(header, 4);
  return RunningTransactions{XidsIn(data.Take(count * sizeof(Xid))), header[8] != 0,
                             GetAt<Xid>(header, 12)};
}

bool SwitchesCommitTimesOff(const WalRecord& record, PostgresVersion version) {
  if (KindOf(record) != kParameterChange) return false;
  return MainDataOf(record).Take(version < kPostgres12 ? 22 : 26).back() == 0;
}

bool MayTellOfSlrus(const WalRecord& record) {
  const unsigned kind = KindOf(record);
  switch (record.resource_manager) {
    case kCommit >> 8:
    case kNewXactPage >> 8:
    case kMultixactCreation >> 8:
    case kCommitTsTruncation >> 8:
      return true;
    default:
      return kind == kShutdownCheckpoint || kind == kOnlineCheckpoint || kind == kBackupEnd ||
             kind == kParameterChange || kind == kRunningTransactions;
  }
}

std::optional<WideEntry> DecodeTruncation(const WalRecord& record, Slru slru) {
  if (slru == Slru::kXact || slru == Slru::kCommitTs) {
    if (KindOf(record) != (slru == Slru::kXact ? kXactTruncation : kCommitTsTruncation)) return {};
    // The page's number comes first. From 17 it has 8 bytes, of which the upper four are zero.
    return MainDataOf(record).Get<uint32_t>() * EntriesPerPage(slru);
  }
  if (KindOf(record) != kMultixactTruncation) return std::nullopt;
  // A database, and then where the removed offsets and the removed members begin and end. From
  // 19, only where they end.
  BodyReader data = MainDataOf(record);
  data.Take(slru == Slru::kWideOffsets ? 4 : slru == Slru::kMembers ? 16 : 8);
  return slru == Slru::kWideMembers ? data.Get<uint64_t>() : data.Get<uint32_t>();
}

void ForEachFileChange(const WalRecord& record, PostgresVersion version,
                       const std::function<void(const FileChange&)>& take) {
  enum : uint8_t { kOfDatabases = 4, kOfTablespaces = 5 };
  if (KindOf(record) == kFileCreation) {
    take(ChangeOfFile(MainDataOf(record).Take(kFileNameBytes)));
  } else if (const std::optional<FileChange> cut = DecodeFileTruncation(record)) {
    take(*cut);
  } else if (record.resource_manager == kOfDatabases) {
    take({MainDataOf(record).Get<uint32_t>()});
  } else if (record.resource_manager == kOfTablespaces) {
    take({0, MainDataOf(record).Get<uint32_t>()});
  } else if (const std::optional<TransactionEnd> end = DecodeTransactionEnd(record, version)) {
    ForEachItem(record, end->dropped_files, kFileNameBytes,
                [&](ByteView name) { take(ChangeOfFile(name)); });
  } else {
    ForEachBlock(record, version, take);
  }
}

std::optional<FileChange> DecodeFileTruncation(const WalRecord& record) {
  if (KindOf(record) != kFileTruncation) return std::nullopt;
  BodyReader data = MainDataOf(record);
  data.Skip(4);
  return ChangeOfFile(data.Take(kFileNameBytes));
}

// An update names the block of the new version first, and that of the old only if it is another.
std::optional<RowChange> DecodeRowChange(const WalRecord& record, PostgresVersion version) {
  const unsigned kind = KindOf(record) & ~kBeginsPage;
  const bool is_update = kind == kUpdate || kind == kHotUpdate;
  if (!is_update && kind != kInsert && kind != kDelete && kind != kMultiInsert) return std::nullopt;
  RowChange change;
  BodyReader data = ForEachBlock(record, version, [&](const FileChange& one) {
    if (change.file == 0) change = {one.database, one.file, {}, one.block.value()};
    change.ended.block = one.block.value();
  });
  if (is_update || kind == kDelete) change.ended.item = GetAt<uint16_t>(data.Take(8), 4);
  if (is_update) data.Skip(4);
  if (is_update || kind == kInsert) change.new_items = {data.Get<uint16_t>()};
  const uint32_t rows = kind == kMultiInsert ? GetAt<uint16_t>(data.Take(4), 2) : 0;
  for (uint32_t item = 1; item <= rows; ++item)
    change.new_items.push_back((record.info & kBeginsPage) != 0 ? item : data.Get<uint16_t>());
  return change;
}

bool RemovesRows(const WalRecord& record) {
  return KindOf(record) >= kFirstPruning && KindOf(record) <= kLastPruning;
}

}  // namespace clogfs
