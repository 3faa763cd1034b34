// What has been healed and what is lost, for the daemon's log and for `clogfs status`.

#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "clogengine/host/surroundings.h"
#include "clogengine/pg/segment.h"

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
  // Pages that are disputed, or known to be damaged with no good copy ever recorded.
  std::map<SegmentId, PageSet> damaged;  // The first few segments.
  uint64_t pages_damaged = 0;
  // Pages that another program changed under the running server, which got them.
  std::map<SegmentId, PageSet> replaced;  // The first few segments.
  std::string doubt;                      // What the start gate could not tell.
  uint64_t copies_mended = 0;             // Pages of the copy that were put right.
};

class DamageHistory {
 public:
  DamageHistory(PostgresVersion version, Clock& clock) : version_(version), clock_(clock) {}

  void NoteHealing(SegmentId segment, size_t pages, bool was_missing);
  void NoteReplaced(SegmentId segment, PageSet pages);
  void NoteMendedCopy(PageId page);
  // What the last look at a segment found, in place of what the one before it did.
  void NoteDiagnosis(SegmentId segment, PageSet disputed, PageSet lost);
  bool IsLost(PageId page) const;
  // For a segment whose record is dropped.
  void Forget(SegmentId segment);
  // For a new copy.
  void ForgetDiagnoses();

  // What the start gate found, for as long as no copy has it on record.
  void NoteJudgement(std::map<SegmentId, PageSet> damaged);
  // Empty for none.
  void NoteDoubt(std::string doubt);

  // Pages that were lost when a damaged state was given up. They are still not to be served.
  void RefuseLostPages();
  bool Refuses(SegmentId segment, PageSet pages) const;
  // Returns those of the pages that were refused.
  PageSet EndRefusal(SegmentId segment, PageSet pages);
  void EndRefusals();

  bool KnowsOfDamage(SegmentId segment) const;
  DamageReport Report(std::map<SegmentId, PageSet> condemned) const;

 private:
  const PostgresVersion version_;
  Clock& clock_;

  mutable std::mutex mutex_;
  std::deque<DamageReport::Healing> healings_;
  std::map<SegmentId, PageSet> replaced_;
  std::map<SegmentId, PageSet> lost_;
  std::map<SegmentId, PageSet> disputed_;
  std::map<SegmentId, PageSet> judged_;
  std::map<SegmentId, PageSet> refused_;
  std::atomic<bool> refuses_any_ = false;  // Spares each read and write the lock.
  std::string doubt_;
  uint64_t copies_mended_ = 0;
};

}  // namespace clogfs
