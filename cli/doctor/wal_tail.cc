#include "cli/doctor/wal_tail.h"

#include <fmt/core.h>

#include <chrono>

#include "clogengine/encoding.h"
#include "clogengine/wal_layout.h"
#include "iosched/linux_disk.h"

namespace clogfs::doctor {
namespace {

constexpr size_t kKeptBytes = wal::kRecordHeaderBytes + 64;

}  // namespace

WalTail::WalTail(const DataDirectory& data)
    : folder_(OpenLinuxDirectory(data.PathOf(wal::Folder(data.version)))) {
  if (data.version < kPostgres95) throw Malformed("the WAL of PostgreSQL 9.4 has another format");
  std::vector<DirectoryEntry> entries = folder_->List(".");
  std::ranges::sort(entries, std::greater(), &DirectoryEntry::name);
  // The last few are old files, renamed for future use.
  if (!std::ranges::any_of(entries, [this](const auto& file) { return TryToStartIn(file.name); })) {
    throw Malformed("no WAL file is in use");
  }
  while (!ReadPage(position_ + page_bytes_).empty()) position_ += page_bytes_;
  Advance([](const WalRecord&) {});
}

bool WalTail::TryToStartIn(const std::string& name) {
  if (!wal::IsSegmentName(name) || folder_->SizeOf(name).value_or(0) < wal::kLongHeaderBytes)
    return false;
  const Bytes header = folder_->Open(name, Access::kRead)->Read(0, wal::kLongHeaderBytes);
  segment_bytes_ = GetAt<uint32_t>(header, wal::kSegmentBytesAt);
  page_bytes_ = GetAt<uint32_t>(header, wal::kPageBytesAt);
  timeline_ = name.substr(0, 8);
  position_ = wal::StartOf(name, segment_bytes_);
  return std::has_single_bit(segment_bytes_) && segment_bytes_ >= kMiB &&
         std::has_single_bit(page_bytes_) && page_bytes_ >= kKiB && page_bytes_ <= 64 * kKiB &&
         GetAt<uint64_t>(header, wal::kPageAddressAt) == position_;
}

Bytes WalTail::ReadPage(WalLocation address) {
  auto& [number, file] = open_segment_;
  if (!file || number != address / segment_bytes_) {
    const std::string name = fmt::format("{}{:08X}{:08X}", timeline_, address >> 32,
                                         static_cast<uint32_t>(address) / segment_bytes_);
    try {
      open_segment_ = {address / segment_bytes_, folder_->Open(name, Access::kRead)};
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::no_such_file_or_directory) throw;
      return {};
    }
  }
  Bytes page = file->Read(address % segment_bytes_, page_bytes_);
  if (page.size() < page_bytes_ || GetAt<uint64_t>(page, wal::kPageAddressAt) != address) return {};
  return page;
}

size_t WalTail::HeaderBytes(WalLocation page) const {
  return page % segment_bytes_ == 0 ? wal::kLongHeaderBytes : wal::kShortHeaderBytes;
}

bool WalTail::FindRecordStart() {
  while (!at_record_) {
    const Bytes page = ReadPage(position_);
    if (page.empty()) return false;
    const uint64_t start = HeaderBytes(position_) + GetAt<uint32_t>(page, wal::kContinuedBytesAt);
    at_record_ = wal::Aligned(start) < page_bytes_;
    position_ += at_record_ ? wal::Aligned(start) : page_bytes_;
  }
  return true;
}

std::optional<WalRecord> WalTail::ReadRecord() {
  WalLocation at = position_;
  Bytes kept;
  uint32_t crc = 0;
  // Records are aligned, so the length, which comes first, never spans two pages.
  for (uint64_t done = 0, length = 1; done < length;) {
    const WalLocation page = at - at % page_bytes_;
    if (page_.second.empty() || page_.first != page) page_ = {page, ReadPage(page)};
    if (page_.second.empty()) return std::nullopt;
    if (at == page) at += HeaderBytes(page);
    if (done == 0) length = GetAt<uint32_t>(page_.second, at - page);
    if (length < wal::kRecordHeaderBytes) return std::nullopt;
    const ByteView part = ByteView(page_.second).substr(at - page, length - done);
    kept += part.substr(0, kKeptBytes - kept.size());
    const size_t header_left = wal::kRecordHeaderBytes - std::min(done, wal::kRecordHeaderBytes);
    crc = Crc32c(part.substr(std::min(header_left, part.size())), crc);
    done += part.size();
    at += part.size();
  }
  if (Crc32c(ByteView(kept).substr(0, wal::kCrcAt), crc) != GetAt<uint32_t>(kept, wal::kCrcAt)) {
    return std::nullopt;
  }
  position_ = wal::Aligned(at);
  return WalRecord{GetAt<Xid>(kept, wal::kXidAt), GetAt<uint8_t>(kept, wal::kResourceManagerAt),
                   GetAt<uint8_t>(kept, wal::kInfoAt), kept.substr(wal::kRecordHeaderBytes)};
}

void WalTail::Advance(const std::function<void(const WalRecord&)>& take) {
  // A server that writes faster than we read must not keep us here.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  const auto in_time = [&] { return std::chrono::steady_clock::now() < deadline; };
  while (in_time()) {
    const WalLocation next_segment = position_ - position_ % segment_bytes_ + segment_bytes_;
    const bool segment_is_complete = !ReadPage(next_segment).empty();
    page_ = {};
    while (FindRecordStart()) {
      const std::optional<WalRecord> record = ReadRecord();
      if (!record) break;
      take(*record);
      if (!in_time()) return;
    }
    if (!segment_is_complete) return;
    // A switch of segments leaves the rest of one unused.
    if (position_ < next_segment) std::tie(position_, at_record_) = std::pair(next_segment, false);
  }
}

}  // namespace clogfs::doctor
