// What has been healed and what is lost, for the daemon's log and for `clogfs status`.

#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "clogengine/segment.h"
#include "clogengine/surroundings.h"

namespace clogfs {

struct DamageReport {
  struct Healing {
    Clock::Date when;
    SegmentId segment;
    size_t pages = 0;
    bool was_missing = false;
  };

  static constexpr size_t kMostListed = 20;

  std::vector<Healing> healings;  // The last few, oldest first.
  // Recorded pages for which neither side had the right bytes when they were last looked at.
  std::map<SegmentId, PageSet> lost;  // The first few segments.
  uint64_t pages_lost = 0;
  uint64_t copies_mended = 0;  // Pages of the copy that were put right.
};

class DamageHistory {
 public:
  DamageHistory(PostgresVersion version, Clock& clock) : version_(version), clock_(clock) {}

  void NoteHealing(SegmentId segment, size_t pages, bool was_missing);
  void NoteMendedCopy(PageId page);
  void NoteLoss(PageId page);
  // For pages that are sound again, or whose record is dropped.
  void ForgetLosses(SegmentId segment, PageSet pages = PageSet().set());
  void ForgetAllLosses();

  bool HasLosses(SegmentId segment) const;
  DamageReport Report() const;

 private:
  const PostgresVersion version_;
  Clock& clock_;

  mutable std::mutex mutex_;
  std::deque<DamageReport::Healing> healings_;
  std::map<SegmentId, PageSet> lost_;
  uint64_t copies_mended_ = 0;
};

}  // namespace clogfs
