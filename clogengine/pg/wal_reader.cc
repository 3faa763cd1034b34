#include "clogengine/pg/wal_reader.h"

#include <fmt/core.h>

#include <cstdio>
#include <set>
#include <sstream>

#include "clogengine/base/encoding.h"
#include "clogengine/base/numbers.h"
#include "clogengine/pg/wal_layout.h"

namespace clogfs {
namespace {

constexpr uint64_t kWalReadBytes = 256 * kKiB;
constexpr uint64_t kMostRecordBytesKept = 64 * kMiB;
constexpr uint64_t kMostHistoryBytes = 4 * kMiB;
constexpr WalLocation kNoEnd = ~WalLocation{0};

// Empty if it is missing or cannot be read.
Bytes HeadOfFile(Directory& folder, const std::string& name, uint64_t size) {
  try {
    const std::unique_ptr<File> file = folder.Open(name, Access::kRead);
    return file->Read(0, std::min<uint64_t>(size, file->Stat().st_size));
  } catch (const std::system_error&) {
    return {};
  }
}

std::vector<std::string> WalFileNames(Directory& folder, const std::string& path = ".") {
  std::vector<std::string> names;
  try {
    for (const DirectoryEntry& entry : folder.List(path)) {
      if (wal::IsSegmentName(entry.name.substr(0, 24))) names.push_back(entry.name);
    }
  } catch (const std::system_error&) {
    return {};
  }
  return names;
}

bool IsPowerOfTwoWithin(uint64_t value, uint64_t least, uint64_t most) {
  return std::has_single_bit(value) && least <= value && value <= most;
}

}  // namespace

uint32_t NewestTimeline(Directory& data, PostgresVersion version) {
  uint32_t newest = 0;
  for (const std::string& name : WalFileNames(data, wal::Folder(version) + "/.")) {
    newest = std::max(newest, LeadingNumber<uint32_t>(name.substr(0, 8), 16));
  }
  return newest;
}

WalReader::WalReader(Directory& data, PostgresVersion version, uint64_t system_id,
                     uint32_t timeline)
    : system_id_(system_id) {
  if (version < kPostgres95) return;
  try {
    folder_ = data.OpenDirectory(wal::Folder(version) + "/.");
  } catch (const std::system_error&) {
    return;
  }
  ReadHistory(timeline);
  LearnSizes();
}

void WalReader::LearnSizes() {
  for (const std::string& name : WalFileNames(*folder_)) {
    const Bytes header = HeadOfFile(*folder_, name, wal::kLongHeaderBytes);
    if (header.size() < wal::kLongHeaderBytes) continue;
    segment_bytes_ = GetAt<uint32_t>(header, wal::kSegmentBytesAt);
    page_bytes_ = GetAt<uint32_t>(header, wal::kPageBytesAt);
    if (GetAt<uint64_t>(header, wal::kSystemIdAt) == system_id_ &&
        IsPowerOfTwoWithin(segment_bytes_, kMiB, 1024 * kMiB) &&
        IsPowerOfTwoWithin(page_bytes_, kKiB, 64 * kKiB)) {
      return;
    }
  }
  folder_.reset();
}

// Each line of a history file names an ancestor, and where it was left.
void WalReader::ReadHistory(uint32_t timeline) {
  std::istringstream lines(
      HeadOfFile(*folder_, fmt::format("{:08X}.history", timeline), kMostHistoryBytes));
  WalLocation begin = 0;
  for (std::string line; std::getline(lines, line);) {
    unsigned ancestor = 0;
    unsigned high = 0;
    unsigned low = 0;
    if (std::sscanf(line.c_str(), "%u %X/%X", &ancestor, &high, &low) != 3) continue;
    history_.push_back({ancestor, begin, WalLocation{high} << 32 | low});
    begin = history_.back().end;
  }
  history_.push_back({timeline, begin, kNoEnd});
  std::ranges::reverse(history_);
}

// A new timeline's first file begins with a copy of what its parent had there.
bool WalReader::OpenSegment(WalLocation start) {
  if (file_ && file_start_ == start) return true;
  file_.reset();
  for (const Timeline& timeline : history_) {
    if (timeline.begin >= start + segment_bytes_ || timeline.end <= start) continue;
    for (const char* suffix : {"", ".partial"}) {
      const std::string name = fmt::format("{:08X}{:08X}{:08X}{}", timeline.number, start >> 32,
                                           static_cast<uint32_t>(start) / segment_bytes_, suffix);
      try {
        std::unique_ptr<File> file = folder_->Open(name, Access::kRead);
        const Bytes header = file->Read(0, wal::kLongHeaderBytes);
        if (header.size() < wal::kLongHeaderBytes ||
            GetAt<uint64_t>(header, wal::kPageAddressAt) != start ||
            GetAt<uint64_t>(header, wal::kSystemIdAt) != system_id_) {
          continue;
        }
        file_ = std::move(file);
        file_start_ = start;
        file_end_ = timeline.end;
        return true;
      } catch (const std::system_error&) {
        continue;
      }
    }
  }
  return false;
}

// Empty unless the page was written for this address, and is not left from an older one.
ByteView WalReader::PageAt(WalLocation address) {
  if (address < buffer_start_ || address - buffer_start_ + page_bytes_ > buffer_.size()) {
    buffer_.clear();
    buffer_start_ = address;
    if (!OpenSegment(address - address % segment_bytes_)) return {};
    const uint64_t offset = address - file_start_;
    try {
      buffer_ = file_->Read(offset, std::min(kWalReadBytes, segment_bytes_ - offset));
    } catch (const std::system_error&) {
      return {};
    }
  }
  const ByteView page = ByteView(buffer_).substr(address - buffer_start_, page_bytes_);
  const bool written =
      page.size() == page_bytes_ && GetAt<uint64_t>(page, wal::kPageAddressAt) == address;
  return written ? page : ByteView();
}

size_t WalReader::HeaderBytes(WalLocation page) const {
  return page % segment_bytes_ == 0 ? wal::kLongHeaderBytes : wal::kShortHeaderBytes;
}

std::vector<WalLocation> WalReader::Segments() {
  if (!folder_) return {};
  std::set<WalLocation> starts;
  for (const std::string& name : WalFileNames(*folder_)) {
    const WalLocation start = wal::StartOf(name.substr(0, 24), segment_bytes_);
    if (!starts.contains(start) && OpenSegment(start)) starts.insert(start);
  }
  Seek(position_);
  return {starts.begin(), starts.end()};
}

WalLocation WalReader::LastPageOf(WalLocation segment) {
  WalLocation page = segment;
  while (folder_ && page + page_bytes_ < segment + segment_bytes_ &&
         !PageAt(page + page_bytes_).empty()) {
    page += page_bytes_;
  }
  return page;
}

void WalReader::Seek(WalLocation location) {
  position_ = location;
  previous_.reset();
  buffer_.clear();
}

std::optional<WalRecord> WalReader::Next() {
  if (!folder_) return std::nullopt;
  std::optional<WalRecord> record = SkipContinuation() ? ReadRecord() : std::nullopt;
  if (!record) {
    buffer_.clear();
    file_.reset();
  }
  return record;
}

bool WalReader::SkipContinuation() {
  while (!previous_ && position_ % page_bytes_ == 0) {
    const ByteView page = PageAt(position_);
    if (page.empty()) return false;
    const bool continues = (GetAt<uint16_t>(page, wal::kPageFlagsAt) & wal::kContinuesRecord) != 0;
    const uint64_t rest = continues ? GetAt<uint32_t>(page, wal::kContinuedBytesAt) : 0;
    position_ += std::min(page_bytes_, HeaderBytes(position_) + wal::Aligned(rest));
  }
  return position_ == wal::Aligned(position_);
}

std::optional<WalRecord> WalReader::ReadRecord() {
  WalLocation start = 0;
  uint64_t length = 0;
  uint64_t done = 0;
  uint32_t crc = 0;
  for (WalLocation at = position_;;) {
    const WalLocation address = at - at % page_bytes_;
    const ByteView page = PageAt(address);
    if (page.empty()) return std::nullopt;
    if (at == address) {
      const auto flags = GetAt<uint16_t>(page, wal::kPageFlagsAt);
      // A crash cut the record short, and the next server went on from this page.
      if ((flags & wal::kOverwritesRecord) != 0) done = 0;
      const bool continues = (flags & wal::kContinuesRecord) != 0;
      if (continues != (done > 0)) return std::nullopt;
      if (continues && GetAt<uint32_t>(page, wal::kContinuedBytesAt) != length - done) return {};
      at += HeaderBytes(address);
    }
    if (done == 0) {
      // Records are aligned, so the length, which comes first, never spans two pages.
      start = at;
      length = GetAt<uint32_t>(page, at - address);
      if (length < wal::kRecordHeaderBytes) return std::nullopt;
      crc = 0;
      assembled_.clear();
    }
    const ByteView part = page.substr(at - address, length - done);
    const size_t header_left = wal::kRecordHeaderBytes - std::min(done, wal::kRecordHeaderBytes);
    crc = Crc32c(part.substr(std::min(header_left, part.size())), crc);
    at += part.size();
    done += part.size();
    if (part.size() == length) return Accept(start, at, part, crc);
    assembled_ += part.substr(0, kMostRecordBytesKept - assembled_.size());
    if (done == length) return Accept(start, at, assembled_, crc);
  }
}

// `crc` covers the body. The header comes last.
std::optional<WalRecord> WalReader::Accept(WalLocation start, WalLocation end, ByteView bytes,
                                           uint32_t crc) {
  const auto link = GetAt<WalLocation>(bytes, wal::kPreviousAt);
  if (end > file_end_ || (previous_ ? link != *previous_ : link >= start) ||
      Crc32c(bytes.substr(0, wal::kCrcAt), crc) != GetAt<uint32_t>(bytes, wal::kCrcAt)) {
    return std::nullopt;
  }
  WalRecord record{start,
                   wal::Aligned(end),
                   link,
                   GetAt<Xid>(bytes, wal::kXidAt),
                   GetAt<uint8_t>(bytes, wal::kResourceManagerAt),
                   GetAt<uint8_t>(bytes, wal::kInfoAt),
                   bytes.substr(wal::kRecordHeaderBytes)};
  if (record.resource_manager == 0 && (record.info & 0xF0) == wal::kSwitchInfo) {
    record.end += (segment_bytes_ - record.end % segment_bytes_) % segment_bytes_;
  }
  previous_ = start;
  position_ = record.end;
  return record;
}

}  // namespace clogfs
