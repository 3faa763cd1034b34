#include "clogengine/pg/wal_records.h"

#include "clogengine/base/encoding.h"

namespace clogfs {
namespace {

// A record's kind is its resource manager, and then the high half of its info.
enum RecordKind : unsigned {
  kShutdownCheckpoint = 0x0000,
  kOnlineCheckpoint = 0x0010,
  kBackupEnd = 0x0050,
  kCommit = 0x0100,
  kPrepare = 0x0110,
  kAbort = 0x0120,
  kCommitPrepared = 0x0130,
  kAbortPrepared = 0x0140,
  kAssignment = 0x0150,
  kXactTruncation = 0x0310,
  kNewOffsetsPage = 0x0600,
  kNewMembersPage = 0x0610,
  kMultixactCreation = 0x0620,
  kMultixactTruncation = 0x0630,
  kCommitTsTruncation = 0x1210,
};

// In a transaction's record, this bit of the info says that flags follow the time.
constexpr unsigned kHasFlags = 0x80;

// Each flag announces a part of the record.
constexpr uint32_t kHasDatabase = 1 << 0;
constexpr uint32_t kHasSubtransactions = 1 << 1;
constexpr uint32_t kHasDroppedFiles = 1 << 2;
constexpr uint32_t kHasInvalidations = 1 << 3;
constexpr uint32_t kHasDroppedStatistics = 1 << 8;

unsigned KindOf(const WalRecord& record) {
  return unsigned{record.resource_manager} << 8 | (record.info & 0xF0U);
}

// For a record that refers to no table's pages. Tagged headers come first, and the length last.
Decoder MainDataOf(const WalRecord& record) {
  enum Tag : uint8_t { kTopLevelXid = 252, kOrigin = 253, kLongLength = 254, kShortLength = 255 };
  Decoder body(record.body);
  while (true) {
    const auto tag = body.Get<uint8_t>();
    if (tag == kShortLength) return Decoder(body.Take(body.Get<uint8_t>()));
    if (tag == kLongLength) return Decoder(body.Take(body.Get<uint32_t>()));
    if (tag != kOrigin && tag != kTopLevelXid) throw Malformed("a WAL record has an unknown part");
    body.Take(tag == kOrigin ? sizeof(uint16_t) : sizeof(Xid));
  }
}

ByteView TakeList(Decoder& data, size_t item_bytes) {
  return data.Take(data.Get<uint32_t>() * item_bytes);
}

}  // namespace

std::optional<TransactionEnd> DecodeTransactionEnd(const WalRecord& record,
                                                   PostgresVersion version) {
  const unsigned kind = KindOf(record) & ~kHasFlags;
  const bool was_prepared = kind == kCommitPrepared || kind == kAbortPrepared;
  if (kind != kCommit && kind != kAbort && !was_prepared) return std::nullopt;
  TransactionEnd end{record.xid, kind == kCommit || kind == kCommitPrepared};
  Decoder data = MainDataOf(record);
  data.Get<int64_t>();  // The time.
  const uint32_t flags = (record.info & kHasFlags) != 0 ? data.Get<uint32_t>() : 0;
  if ((flags & kHasDatabase) != 0) data.Take(8);
  if ((flags & kHasSubtransactions) != 0) {
    for (Decoder list(TakeList(data, sizeof(Xid))); !list.Done();) {
      end.subtransactions.push_back(list.Get<Xid>());
    }
  }
  if (!was_prepared) return end;
  if ((flags & kHasDroppedFiles) != 0) TakeList(data, 12);
  if ((flags & kHasDroppedStatistics) != 0) TakeList(data, version < kPostgres18 ? 12 : 16);
  if ((flags & kHasInvalidations) != 0) TakeList(data, 16);
  end.xid = data.Get<Xid>();
  return end;
}

std::optional<Xid> DecodePrepare(const WalRecord& record) {
  if ((KindOf(record) & ~kHasFlags) != kPrepare) return std::nullopt;
  Decoder data = MainDataOf(record);
  data.Take(8);  // A magic number and the length.
  return data.Get<Xid>();
}

std::optional<ControlFile> DecodeCheckpoint(const WalRecord& record, PostgresVersion version) {
  if (KindOf(record) != kShutdownCheckpoint && KindOf(record) != kOnlineCheckpoint) return {};
  const ByteView data = MainDataOf(record).Take(44);
  // From 12 the epoch follows the next XID, and no longer comes before it.
  const size_t multixact_at = version < kPostgres12 ? 32 : 36;
  return ControlFile{.checkpoint = record.start,
                     .redo = GetAt<WalLocation>(data, 0),
                     .next_xid = GetAt<Xid>(data, 24),
                     .next_multixact = GetAt<Entry>(data, multixact_at),
                     .next_member = GetAt<Entry>(data, multixact_at + 4)};
}

std::optional<WalLocation> DecodeBackupEnd(const WalRecord& record) {
  if (KindOf(record) != kBackupEnd) return std::nullopt;
  return MainDataOf(record).Get<WalLocation>();
}

std::optional<uint32_t> DecodeAssignment(const WalRecord& record) {
  if (KindOf(record) != kAssignment) return std::nullopt;
  Decoder data = MainDataOf(record);
  data.Get<Xid>();
  return data.Get<uint32_t>();
}

bool BeginsMultixactPage(const WalRecord& record, Slru slru) {
  return KindOf(record) == (slru == Slru::kOffsets ? kNewOffsetsPage : kNewMembersPage);
}

std::optional<NewMultixact> DecodeNewMultixact(const WalRecord& record) {
  if (KindOf(record) != kMultixactCreation) return std::nullopt;
  Decoder data = MainDataOf(record);
  return NewMultixact{data.Get<Entry>(), data.Get<Entry>(), data.Get<uint32_t>()};
}

std::optional<Entry> DecodeTruncation(const WalRecord& record, Slru slru) {
  if (slru == Slru::kXact || slru == Slru::kCommitTs) {
    if (KindOf(record) != (slru == Slru::kXact ? kXactTruncation : kCommitTsTruncation)) return {};
    // The page's number comes first. From 17 it has 8 bytes, of which the upper four are zero.
    return MainDataOf(record).Get<uint32_t>() * EntriesPerPage(slru);
  }
  if (KindOf(record) != kMultixactTruncation) return std::nullopt;
  // A database, and then where the removed offsets and the removed members begin and end.
  Decoder data = MainDataOf(record);
  data.Take(slru == Slru::kOffsets ? 8 : 16);
  return data.Get<Entry>();
}

}  // namespace clogfs
