#include "clogengine/state/intent_log.h"

#include <algorithm>
#include <cstring>

#include "iosched/descriptor.h"

namespace clogfs {
namespace {

// On disk, before each payload.
struct Header {
  uint32_t crc;  // Of the payload, continued over the rest of the header.
  uint32_t payload_bytes;
  Epoch epoch;
  LogPosition position;
};
static_assert(sizeof(Header) == 24);

// A segment's pages, and its late XIDs, which take less room than they do.
constexpr uint64_t kMostPayloadBytes = 2 * kSegmentBytes;
// The kernel caches a file in pieces as large as the writes that filled it, and a small append to a
// large piece is slow.
constexpr uint64_t kPieceBytes = 32 * kKiB;
constexpr Epoch kMostEpochs = Epoch{1} << 32;

uint32_t CrcOf(const Header& header, uint32_t payload_crc) {
  const ByteView bytes(reinterpret_cast<const char*>(&header), sizeof header);
  return Crc32c(bytes.substr(sizeof header.crc), payload_crc);
}

}  // namespace

void IntentLog::Format(File& file, uint64_t capacity) {
  const Bytes zeros(kPieceBytes, '\0');
  for (uint64_t offset = 0; offset < capacity; offset += zeros.size()) {
    file.Write(offset, ByteView(zeros).substr(0, capacity - offset));
  }
}

std::map<LogPosition, IntentLog::Entry> IntentLog::Salvage(File& file, Epoch epoch,
                                                           LogPosition epoch_start) {
  Bytes ring = ReadWhole(file);
  const size_t capacity = ring.size();
  ring += ring.substr(0, sizeof(Header) + kMostPayloadBytes);

  std::map<Epoch, LogPosition> starts = {{epoch, epoch_start}};
  std::vector<std::pair<Header, ByteView>> frames;
  for (size_t at = 0; at < capacity && at + sizeof(Header) < ring.size(); ++at) {
    Header header{};
    std::memcpy(&header, &ring[at], sizeof header);
    // Most of what is no header fails here, which spares its CRC.
    if (header.payload_bytes - 1 >= kMostPayloadBytes || header.epoch - 1 >= kMostEpochs) continue;
    const ByteView payload = ByteView(ring).substr(at + sizeof header, header.payload_bytes);
    if (header.crc != CrcOf(header, Crc32c(payload))) continue;
    frames.emplace_back(header, payload);
    LogPosition& start = starts.try_emplace(header.epoch, header.position).first->second;
    start = std::min(start, header.position);
    at += sizeof header + payload.size() - 1;
  }

  std::map<LogPosition, Entry> entries;
  for (const auto& [header, payload] : frames) {
    const LogPosition start = header.position;
    const auto disowns = [start](const auto& later) { return later.second <= start; };
    if (std::any_of(starts.upper_bound(header.epoch), starts.end(), disowns)) continue;
    entries[start] = {DecodeLogRecord(payload), start + sizeof header + payload.size()};
  }
  return entries;
}

IntentLog::IntentLog(std::unique_ptr<File> file, Epoch epoch, LogPosition start)
    : Syncable(SyncScope::kEverything),
      file_(std::move(file)),
      capacity_(file_->Stat().st_size),
      epoch_(epoch),
      released_(start),
      synced_(start),
      paced_(start),
      end_(start) {
  if (capacity_ < sizeof(Header)) throw Malformed("the intent log is too short");
}

Bytes IntentLog::ReadRing(LogPosition position, size_t size) const {
  Bytes bytes = file_->Read(position % capacity_, size);
  if (bytes.size() < size) bytes += file_->Read(0, size - bytes.size());
  return bytes;
}

void IntentLog::WriteRing(LogPosition position, ByteView bytes) {
  const uint64_t offset = position % capacity_;
  const ByteView before_wrap = bytes.substr(0, capacity_ - offset);
  file_->Write(offset, before_wrap);
  if (before_wrap.size() < bytes.size()) file_->Write(0, bytes.substr(before_wrap.size()));
}

std::optional<IntentLog::Entry> IntentLog::Read(LogPosition position) const {
  const auto header = GetAt<Header>(ReadRing(position, sizeof(Header)), 0);
  if (header.epoch != epoch_ || header.position != position) return std::nullopt;
  if (header.payload_bytes > kMostPayloadBytes) return std::nullopt;
  const Bytes payload = ReadRing(position + sizeof header, header.payload_bytes);
  if (header.crc != CrcOf(header, Crc32c(payload))) return std::nullopt;
  return Entry{DecodeLogRecord(payload), position + sizeof header + payload.size()};
}

void IntentLog::Resume(Epoch epoch, LogPosition end) {
  epoch_ = epoch;
  released_ = synced_ = paced_ = end_ = end;
}

void IntentLog::Continue(LogPosition synced, LogPosition end) {
  synced_ = paced_ = std::max<LogPosition>(synced, released_);
  for (LogPosition at = synced_; at < end; at += kPieceBytes) {
    WriteRing(at, ReadRing(at, std::min(kPieceBytes, end - at)));
  }
  end_ = end;
}

LogPosition IntentLog::Append(const LogRecord& record) {
  Bytes frame(sizeof(Header), '\0');
  Encode(record, frame);
  const ByteView payload = ByteView(frame).substr(sizeof(Header));
  const uint32_t payload_crc = Crc32c(payload);

  const std::lock_guard lock(append_mutex_);
  if (failure_ != 0) ThrowErrno(failure_, "append to the intent log");
  try {
    if (end_ + frame.size() - released_ > capacity_) ThrowErrno(ENOBUFS, "append to a full log");
    Header header{0, static_cast<uint32_t>(payload.size()), epoch_, end_};
    header.crc = CrcOf(header, payload_crc);
    std::memcpy(frame.data(), &header, sizeof header);

    WriteRing(end_, frame);
  } catch (const std::system_error& error) {
    failure_ = error.code().value();
    throw;
  }
  return end_ += frame.size();
}

void IntentLog::ReadAhead() {
  constexpr uint64_t kStepBytes = 128 * kKiB;
  const LogPosition end = end_;
  // In case the kernel has dropped it since.
  file_->StartReading(end % capacity_, kStepBytes);
  const LogPosition until = end + capacity_ / 4;
  for (read_ahead_ = std::max(read_ahead_, end); read_ahead_ < until;) {
    const uint64_t offset = read_ahead_ % capacity_;
    const uint64_t size = std::min(kStepBytes, capacity_ - offset);
    file_->StartReading(offset, size);
    read_ahead_ += size;
  }
}

SyncTarget IntentLog::BeginSync() {
  paced_ = syncing_ = end_;
  return {file_.get(), SyncTarget::Kind::kFileData};
}

std::error_code IntentLog::EndSync(std::error_code result) {
  if (result) failure_ = result.value();
  if (failure_ == 0) synced_ = syncing_;
  return {};
}

bool IntentLog::Pace() noexcept {
  const LogPosition end = end_;
  if (paced_.exchange(end) == end) return false;
  try {
    file_->StartWriteback();
  } catch (const std::system_error& error) {
    failure_ = error.code().value();
  }
  return true;
}

}  // namespace clogfs
