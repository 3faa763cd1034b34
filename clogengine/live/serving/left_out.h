#pragma once

#include <mutex>
#include <optional>
#include <set>

#include "clogengine/pg/segment.h"

namespace clogfs {

// The segments that the server wrote faster than the catalog could take them, until the scrubber
// gets to them. A new worker needs no list: it scrubs everything.
class LeftOut {
 public:
  void Add(SegmentId segment) {
    const std::lock_guard lock(mutex_);
    segments_.insert(segment);
  }

  bool Contains(SegmentId segment) const {
    const std::lock_guard lock(mutex_);
    return segments_.contains(segment);
  }

  bool Empty() const {
    const std::lock_guard lock(mutex_);
    return segments_.empty();
  }

  std::optional<SegmentId> Take() {
    const std::lock_guard lock(mutex_);
    if (segments_.empty()) return std::nullopt;
    return segments_.extract(segments_.begin()).value();
  }

 private:
  mutable std::mutex mutex_;
  std::set<SegmentId> segments_;
};

}  // namespace clogfs
