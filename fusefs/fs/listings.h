// What each open directory held when its reader last started from the top.
//
// An entry's position is a hash of its name. So a reader skips and repeats nothing when a new
// worker lists the directory afresh, whatever was added or removed meanwhile.

#pragma once

#include <unistd.h>

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "iosched/disk.h"

namespace clogfs {

class Listings {
 public:
  using Listing = std::multimap<off_t, DirectoryEntry>;

  uint64_t Open() {
    const std::lock_guard lock(mutex_);
    return ++last_handle_;
  }

  // Calls `list` for a reader at position 0, or one that an earlier worker served.
  std::shared_ptr<const Listing> Of(uint64_t handle, off_t position,
                                    const std::function<std::vector<DirectoryEntry>()>& list) {
    const std::lock_guard lock(mutex_);
    if (position == 0 || !listings_.contains(handle)) {
      auto listing = std::make_shared<Listing>();
      for (const DirectoryEntry& entry : list()) listing->emplace(PositionOf(entry.name), entry);
      listings_[handle] = std::move(listing);
    }
    return listings_.at(handle);
  }

  void Close(uint64_t handle) {
    const std::lock_guard lock(mutex_);
    listings_.erase(handle);
  }

 private:
  static off_t PositionOf(const std::string& name) {
    if (name == "." || name == "..") return static_cast<off_t>(name.size());
    return static_cast<off_t>(std::hash<std::string>()(name) >> 2) + 3;
  }

  std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<const Listing>> listings_;
  uint64_t last_handle_ = static_cast<uint64_t>(getpid()) << 40;  // Unlike any earlier worker's.
};

}  // namespace clogfs
