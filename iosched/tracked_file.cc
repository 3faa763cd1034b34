#include "iosched/tracked_file.h"

#include <algorithm>
#include <utility>

namespace clogfs {

TrackedFile::TrackedFile(std::unique_ptr<File> file, GroupCommit& group)
    : file_(std::move(file)), group_(group), group_bytes_(group.held_bytes()) {}

TrackedFile::~TrackedFile() { *group_bytes_ -= kept_bytes_; }

Bytes TrackedFile::Read(uint64_t offset, size_t size) {
  const std::lock_guard lock(mutex_);
  Bytes content = file_->Read(offset, size);
  if (!in_doubt_) return content;
  // The kernel may evict the pages that a failed sync marked clean, and read the old ones back.
  for (const KeptWrite& write : kept_) {
    const uint64_t from = std::max(offset, write.offset);
    const uint64_t to = std::min(offset + content.size(), write.offset + write.data->size());
    if (from < to) write.data->copy(&content[from - offset], to - from, from - write.offset);
  }
  return content;
}

void TrackedFile::Write(uint64_t offset, SharedBytes data) {
  const std::lock_guard lock(mutex_);
  // A batch that takes this file meanwhile waits for the lock in BeginSync, so it covers the write.
  MarkDirty();
  file_->Write(offset, *data);
  std::erase_if(kept_, [&](const KeptWrite& old) {
    return old.offset >= offset && old.offset + old.data->size() <= offset + data->size();
  });
  kept_.push_back({++last_serial_, offset, std::move(data)});
  Recount();
}

void TrackedFile::Truncate(uint64_t size) {
  const std::lock_guard lock(mutex_);
  MarkDirty();
  file_->Truncate(size);
  std::erase_if(kept_, [&](const KeptWrite& write) { return write.offset >= size; });
  for (KeptWrite& write : kept_) {
    if (write.offset + write.data->size() > size) {
      write.data = Share(write.data->substr(0, size - write.offset));
    }
  }
  Recount();
}

void TrackedFile::SetAttributes(const Attributes& attributes) {
  file_->SetAttributes(attributes);
  MarkDirty();
}

SyncTarget TrackedFile::BeginSync() {
  const std::lock_guard lock(mutex_);
  if (must_rewrite_) {
    for (const KeptWrite& write : kept_) file_->Write(write.offset, *write.data);
    must_rewrite_ = false;
  }
  in_doubt_ = true;
  syncing_serial_ = paced_serial_ = last_serial_;
  return {file_.get(), SyncTarget::Kind::kFile};
}

std::error_code TrackedFile::EndSync(std::error_code result) {
  const std::lock_guard lock(mutex_);
  if (result) {
    must_rewrite_ = true;
    return result;
  }
  in_doubt_ = false;
  std::erase_if(kept_, [this](const KeptWrite& write) { return write.serial <= syncing_serial_; });
  Recount();
  return result;
}

bool TrackedFile::Pace() noexcept {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(paced_serial_, last_serial_) == last_serial_) return false;
  }
  try {
    file_->StartWriteback();
  } catch (const std::system_error&) {
    // Starting writeback does not consume the file's error: the next sync reports it.
  }
  return true;
}

void TrackedFile::Recount() {
  uint64_t bytes = 0;
  // Small writes count as a block each, which bounds their number too.
  for (const KeptWrite& write : kept_) bytes += std::max<uint64_t>(write.data->size(), 4 * kKiB);
  *group_bytes_ += bytes - kept_bytes_;
  kept_bytes_ = bytes;
}

}  // namespace clogfs
