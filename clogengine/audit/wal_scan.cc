#include "clogengine/audit/wal_scan.h"

#include <cstdio>
#include <utility>

#include "clogengine/audit/native_survey.h"
#include "clogengine/encoding.h"
#include "clogengine/wal_layout.h"

namespace clogfs {
namespace {

// A record's kind is xl_info, whose low half is flags, and then xl_rmid.
constexpr uint16_t kKindMask = 0xFFF0;
constexpr uint16_t kClogTruncate = 0x0310;
constexpr uint16_t kMultixactTruncate = 0x0630;
constexpr uint16_t kCommitTsTruncate = 0x1210;

// Looks for one kind of record in consecutive pages.
class RecordFinder {
 public:
  explicit RecordFinder(uint16_t kind) : kind_(kind) {}

  bool FoundIn(ByteView page) {
    const auto flags = GetAt<uint16_t>(page, wal::kPageFlagsAt);
    uint64_t at = (flags & wal::kLongHeader) != 0 ? wal::kLongHeaderBytes : wal::kShortHeaderBytes;
    const std::optional<size_t> split = std::exchange(split_kind_at_, std::nullopt);
    if ((flags & wal::kContinuesRecord) != 0) {
      if (split && IsKindAt(page, at + *split)) return true;
      at += wal::Aligned(GetAt<uint32_t>(page, wal::kContinuedBytesAt));
    }
    while (at < page.size()) {
      const auto length = GetAt<uint32_t>(page, at);
      if (length < wal::kRecordHeaderBytes) break;
      if (at + wal::kInfoAt >= page.size()) {
        split_kind_at_ = at + wal::kInfoAt - page.size();
      } else if (IsKindAt(page, at + wal::kInfoAt)) {
        return true;
      }
      at += wal::Aligned(length);
    }
    return false;
  }

 private:
  bool IsKindAt(ByteView page, size_t at) const {
    return (GetAt<uint16_t>(page, at) & kKindMask) == kind_;
  }

  const uint16_t kind_;
  std::optional<size_t> split_kind_at_;
};

Truncation Scan(Directory& folder, uint16_t kind, WalLocation redo) {
  std::vector<std::string> names;
  for (const DirectoryEntry& entry : folder.List(".")) {
    if (wal::IsSegmentName(entry.name)) names.push_back(entry.name);
  }
  std::sort(names.begin(), names.end());

  RecordFinder finder(kind);
  bool saw_redo = false;
  for (const std::string& name : names) {
    const std::unique_ptr<File> file = folder.Open(name, Access::kRead);
    const uint64_t size = file->Stat().st_size;
    const WalLocation start = wal::StartOf(name, size);
    // A truncation is logged a moment before a checkpoint could learn of it, so start a page early.
    const WalLocation from = std::max(start + kPageBytes, redo - redo % kPageBytes) - kPageBytes;
    for (WalLocation address = from; address < start + size; address += kPageBytes) {
      const Bytes page = file->Read(address - start, kPageBytes);
      // The rest of a recycled file still has its old addresses.
      if (page.size() < kPageBytes || GetAt<uint64_t>(page, wal::kPageAddressAt) != address) break;
      saw_redo |= address / kPageBytes == redo / kPageBytes;
      if (finder.FoundIn(page)) return Truncation::kLogged;
    }
  }
  return saw_redo ? Truncation::kNone : Truncation::kUnknown;
}

WalLocation LocationAfter(const std::string& label, const std::string& heading) {
  const size_t at = label.find(heading);
  unsigned high = 0;
  unsigned low = 0;
  if (at == std::string::npos) return 0;
  std::sscanf(label.c_str() + at + heading.size(), "%X/%X", &high, &low);
  return WalLocation{high} << 32 | low;
}

}  // namespace

Truncation TruncationSince(Directory& data, PostgresVersion version, Slru slru, WalLocation redo) {
  if (version < kPostgres95) return Truncation::kUnknown;
  try {
    const auto folder = data.OpenDirectory(wal::Folder(version) + "/.");
    if (slru == Slru::kXact) return Scan(*folder, kClogTruncate, redo);
    if (slru != Slru::kCommitTs) return Scan(*folder, kMultixactTruncate, redo);
    // This record is not flushed before the files go, so its absence proves nothing. That of
    // pg_xact, which the same VACUUM writes just before, is.
    const bool logged = Scan(*folder, kClogTruncate, redo) == Truncation::kLogged ||
                        Scan(*folder, kCommitTsTruncate, redo) == Truncation::kLogged;
    return logged ? Truncation::kLogged : Truncation::kUnknown;
  } catch (const std::system_error&) {
    return Truncation::kUnknown;  // A backup may have no WAL, and a server recycles it.
  }
}

std::optional<BackupLabel> ReadBackupLabel(Directory& data) {
  const std::optional<Bytes> label = ReadIfPresent(data, "backup_label");
  if (!label) return std::nullopt;
  return BackupLabel{LocationAfter(*label, "START WAL LOCATION:"),
                     LocationAfter(*label, "CHECKPOINT LOCATION:")};
}

}  // namespace clogfs
