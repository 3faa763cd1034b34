#include "clogengine/pg/wal/wal_reader.h"

#include <fmt/core.h>

#include <cstdio>
#include <sstream>
#include <utility>

#include "clogengine/base/encoding.h"
#include "clogengine/base/numbers.h"
#include "clogengine/pg/wal/wal_layout.h"

namespace clogfs {
namespace {

constexpr uint64_t kWalReadBytes = 256 * kKiB;
constexpr uint64_t kMostWalReadAhead = 16 * kMiB;
constexpr uint64_t kMostRecordBytesKept = kMiB;
constexpr uint64_t kMostHistoryBytes = 4 * kMiB;
constexpr WalLocation kNoEnd = ~WalLocation{0};

// Empty if it is missing or cannot be read.
Bytes HeadOfFile(WalArchive& archive, const std::string& name, uint64_t size) {
  try {
    const std::shared_ptr<File> file = archive.Open(name);
    return file ? file->Read(0, std::min<uint64_t>(size, file->Stat().st_size)) : Bytes();
  } catch (const std::system_error&) {
    return {};
  }
}

bool IsPowerOfTwoWithin(uint64_t value, uint64_t least, uint64_t most) {
  return std::has_single_bit(value) && least <= value && value <= most;
}

bool AreSaneSizes(uint64_t segment_bytes, uint64_t page_bytes) {
  return IsPowerOfTwoWithin(segment_bytes, kMiB, 1024 * kMiB) &&
         IsPowerOfTwoWithin(page_bytes, kKiB, 64 * kKiB);
}

}  // namespace

uint32_t NewestTimeline(WalArchive& archive) {
  uint32_t newest = 0;
  for (const std::string& name : archive.SegmentNames()) {
    newest = std::max(newest, LeadingNumber<uint32_t>(name.substr(0, 8), 16));
  }
  return newest;
}

WalReader::WalReader(WalArchives archives, const ControlFile& control, uint32_t timeline,
                     Complaint complain)
    : system_id_(control.system_id),
      archives_(std::move(archives)),
      complain_(std::move(complain)),
      segment_bytes_(control.wal_segment_bytes),
      page_bytes_(control.wal_page_bytes) {
  ReadHistory(timeline);
  if (!archives_.empty() && AreSaneSizes(segment_bytes_, page_bytes_)) return;
  archives_.clear();
  segment_bytes_ = page_bytes_ = 0;
}

// Its files keep their archives' places.
WalReader WalReader::ForAnotherThread() const {
  WalReader other({}, {.system_id = system_id_}, 0);
  other.archives_.assign(archives_.begin(),
                         std::ranges::find_if_not(archives_, &WalArchive::IsThreadSafe));
  other.segment_bytes_ = segment_bytes_;
  other.page_bytes_ = page_bytes_;
  other.history_ = history_;
  return other;
}

// Each line of a history file names an ancestor, and where it was left.
void WalReader::ReadHistory(uint32_t timeline) {
  Bytes text;
  for (size_t i = 0; i < archives_.size() && timeline > 1 && text.empty(); ++i) {
    text = HeadOfFile(*archives_[i], fmt::format("{:08X}.history", timeline), kMostHistoryBytes);
  }
  std::istringstream lines(text);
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

uint32_t WalReader::TimelineAt(WalLocation location) const {
  for (const Timeline& timeline : history_) {
    if (timeline.begin <= location) return timeline.number;
  }
  return 0;
}

std::string WalReader::SegmentName(WalLocation start) const {
  return wal::SegmentName(TimelineAt(start + segment_bytes_ - 1), start, segment_bytes_);
}

// A new timeline's first file begins with a copy of what its parent had there.
bool WalReader::OpenSegment(WalLocation start) {
  if (file_ && file_start_ == start) return true;
  file_.reset();
  for (const Timeline& timeline : history_) {
    if (timeline.begin >= start + segment_bytes_ || timeline.end <= start) continue;
    for (size_t archive = 0; archive < archives_.size(); ++archive) {
      for (const char* suffix : {"", ".partial"}) {
        if (!TryFile({archive, wal::SegmentName(timeline.number, start, segment_bytes_) + suffix},
                     start))
          continue;
        file_end_ = timeline.end;
        return true;
      }
    }
  }
  return false;
}

bool WalReader::TryFile(const WalFileId& id, WalLocation start) {
  for (auto [at, end] = passed_over_.equal_range(start); at != end; ++at) {
    if (at->second == id) return false;
  }
  std::string matter;
  bool io_error = false;
  try {
    std::shared_ptr<File> file = archives_[id.archive]->Open(id.name);
    if (!file) return false;
    const Bytes header = file->Read(0, wal::kLongHeaderBytes);
    if (header.size() < wal::kLongHeaderBytes) {
      matter = "is cut short";
    } else if (GetAt<uint64_t>(header, wal::kPageAddressAt) != start) {
      matter = "does not begin as that segment should";
    } else if (GetAt<uint64_t>(header, wal::kSystemIdAt) != system_id_) {
      matter = "is of another cluster";
    } else {
      file_ = std::move(file);
      file_id_ = id;
      file_start_ = start;
      return true;
    }
  } catch (const std::system_error& error) {
    matter = "cannot be read: " + error.code().message();
    io_error = true;
  }
  if (complain_) complain_(id, matter, io_error);
  return false;
}

std::optional<WalFileId> WalReader::FileFor(WalLocation segment) {
  return !archives_.empty() && OpenSegment(segment) ? std::optional(file_id_) : std::nullopt;
}

void WalReader::PassOver(WalLocation segment) {
  if (const std::optional<WalFileId> id = FileFor(segment)) passed_over_.emplace(segment, *id);
  file_.reset();
  buffer_.clear();
}

void WalReader::Reconsider(WalLocation segment) {
  passed_over_.erase(segment);
  file_.reset();
  buffer_.clear();
}

// Empty unless the page was written for this address, and is not left from an older one.
ByteView WalReader::PageAt(WalLocation address) {
  if (address < buffer_start_ || address - buffer_start_ + page_bytes_ > buffer_.size()) {
    Bytes buffer = std::exchange(buffer_, {});
    const bool goes_on = !buffer.empty() && address == buffer_start_ + buffer.size();
    buffer_start_ = address;
    if (!OpenSegment(address - address % segment_bytes_)) return {};
    const uint64_t offset = address - file_start_;
    try {
      // The first read may be for one record, such as the last of the segment before.
      const bool is_a_peek = !goes_on || offset == 0;
      if (!is_a_peek && std::exchange(read_ahead_in_, file_start_) != file_start_)
        ReadAhead(*file_, offset, std::min(kMostWalReadAhead, segment_bytes_ - offset));
      file_->ReadInto(
          offset, std::min(is_a_peek ? 2 * page_bytes_ : kWalReadBytes, segment_bytes_ - offset),
          buffer);
      buffer_ = std::move(buffer);
    } catch (const std::system_error& error) {
      if (complain_) complain_(file_id_, "cannot be read: " + error.code().message(), true);
      return {};
    }
  }
  const ByteView page = ByteView(buffer_).substr(address - buffer_start_, page_bytes_);
  const bool written =
      page.size() == page_bytes_ && GetAt<uint64_t>(page, wal::kPageAddressAt) == address;
  return written ? page : ByteView();
}

size_t WalReader::HeaderBytes(WalLocation page) const {
  return (page & (segment_bytes_ - 1)) == 0 ? wal::kLongHeaderBytes : wal::kShortHeaderBytes;
}

std::optional<WalLocation> WalReader::OutermostSegment(bool newest) {
  std::vector<WalLocation> starts;
  for (const std::shared_ptr<WalArchive>& archive : archives_) {
    for (const std::string& name : archive->SegmentNames()) {
      starts.push_back(wal::StartOf(name.substr(0, 24), segment_bytes_));
    }
  }
  std::ranges::sort(starts);
  if (newest) std::ranges::reverse(starts);
  const auto found = std::ranges::find_if(starts, std::bind_front(&WalReader::OpenSegment, this));
  return found != starts.end() ? std::optional(*found) : std::nullopt;
}

Bytes WalReader::ReadBody(const WalRecord& record, uint64_t offset, size_t size) {
  Bytes part;
  uint64_t to_skip = wal::kRecordHeaderBytes + offset;
  for (WalLocation at = record.start; part.size() < size;) {
    const WalLocation address = at & ~(page_bytes_ - 1);
    if (at == address) at += HeaderBytes(address);
    const uint64_t on_page = address + page_bytes_ - at;
    if (to_skip < on_page) {
      const ByteView page = PageAt(address);
      if (page.empty()) throw Malformed("its file went while it was read");
      part += page.substr(at - address + to_skip, size - part.size());
    }
    to_skip -= std::min(to_skip, on_page);
    at += on_page;
  }
  return part;
}

WalLocation WalReader::LastPageOf(WalLocation segment) {
  WalLocation page = segment;
  while (!archives_.empty() && page + page_bytes_ < segment + segment_bytes_ &&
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
  // It is filled in where the caller will have it. A copy would take as long as the CRC.
  std::optional<WalRecord> record(std::in_place);
  if (archives_.empty() || !SkipContinuation() || !ReadRecord(*record)) {
    record.reset();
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

bool WalReader::ReadRecord(WalRecord& record) {
  WalLocation start = 0;
  uint64_t length = 0;
  uint64_t done = 0;
  uint32_t crc = 0;
  for (WalLocation at = position_;;) {
    const WalLocation address = at & ~(page_bytes_ - 1);
    const ByteView page = PageAt(address);
    if (page.empty()) return false;
    if (at == address) {
      const auto magic = GetAt<uint16_t>(page, wal::kMagicAt);
      const auto flags = GetAt<uint16_t>(page, wal::kPageFlagsAt);
      // A crash cut the record short, and the next server went on from this page.
      if ((flags & wal::OverwritesRecordFlag(magic)) != 0) done = 0;
      const bool continues = (flags & wal::kContinuesRecord) != 0;
      if (continues != (done > 0)) return false;
      if (continues && GetAt<uint32_t>(page, wal::kContinuedBytesAt) != length - done) return false;
      at += HeaderBytes(address);
    }
    if (done == 0) {
      // Records are aligned, so the length, which comes first, never spans two pages.
      start = at;
      length = GetAt<uint32_t>(page, at - address);
      if (length < wal::kRecordHeaderBytes) return false;
      crc = 0;
      assembled_.clear();
    }
    const ByteView part = page.substr(at - address, length - done);
    const size_t header_left = wal::kRecordHeaderBytes - std::min(done, wal::kRecordHeaderBytes);
    crc = Crc32c(part.substr(std::min(header_left, part.size())), crc);
    at += part.size();
    done += part.size();
    if (part.size() == length) return Accept(start, at, part, crc, record);
    assembled_ += part.substr(0, kMostRecordBytesKept - assembled_.size());
    if (done == length) return Accept(start, at, assembled_, crc, record);
  }
}

// `crc` covers the body. The header comes last.
bool WalReader::Accept(WalLocation start, WalLocation end, ByteView bytes, uint32_t crc,
                       WalRecord& record) {
  const auto link = GetAt<WalLocation>(bytes, wal::kPreviousAt);
  if (end > file_end_ || (previous_ ? link != *previous_ : link >= start) ||
      Crc32c(bytes.substr(0, wal::kCrcAt), crc) != GetAt<uint32_t>(bytes, wal::kCrcAt)) {
    return false;
  }
  record.start = start;
  record.end = wal::Aligned(end);
  record.previous = link;
  record.xid = GetAt<Xid>(bytes, wal::kXidAt);
  record.resource_manager = GetAt<uint8_t>(bytes, wal::kResourceManagerAt);
  record.info = GetAt<uint8_t>(bytes, wal::kInfoAt);
  record.body = bytes.substr(wal::kRecordHeaderBytes);
  record.bytes_beyond = GetAt<uint32_t>(bytes, 0) - bytes.size();
  record.reader = this;
  if (record.resource_manager == 0 && (record.info & 0xF0) == wal::kSwitchInfo) {
    record.end += (segment_bytes_ - record.end % segment_bytes_) % segment_bytes_;
  }
  previous_ = start;
  position_ = record.end;
  return true;
}

}  // namespace clogfs
