// Pages as clogfs found them, before the server changed them. The provenance of a segment says only
// where its found part ends, and a transaction that was open then may end within that part.
// They are kept in memory, for a worker's life.

#pragma once

#include <map>
#include <mutex>

#include "clogengine/pg/segment.h"

namespace clogfs {

class FoundPages {
 public:
  // Null unless the server alone has brought the page from there to this checksum.
  SharedBytes Before(PageId page, uint32_t crc) const {
    const std::lock_guard lock(mutex_);
    const auto kept = pages_.find(page);
    return kept != pages_.end() && kept->second.crc_now == crc ? kept->second.found : nullptr;
  }

  void NoteServerWrite(PageId page, SharedBytes found, uint32_t crc_now) {
    const std::lock_guard lock(mutex_);
    if (pages_.size() < kMostPages || pages_.contains(page))
      pages_[page] = {std::move(found), crc_now};
  }

  bool IsFull() const {
    const std::lock_guard lock(mutex_);
    return pages_.size() == kMostPages;
  }

 private:
  // A server changes only those of its open and prepared transactions.
  static constexpr size_t kMostPages = 256;

  struct Page {
    SharedBytes found;
    uint32_t crc_now = 0;
  };

  mutable std::mutex mutex_;
  std::map<PageId, Page> pages_;
};

}  // namespace clogfs
