// The one place to ask what is damaged: whether a page may be served or cached, what the next copy
// must condemn, and what the daemon's log and `clogfs status` say. What must outlive the worker is
// stored in the copy or among the debts, and is read from there.

#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "clogengine/live/healing/treatment.h"
#include "clogengine/live/lifecycle.h"
#include "clogengine/live/syncing/takeover_debts.h"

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
  PagesBySegment lost;  // The first few segments.
  uint64_t pages_lost = 0;
  // Pages that are disputed, or known to be damaged with no good copy ever recorded.
  PagesBySegment damaged;  // The first few segments.
  uint64_t pages_damaged = 0;
  // Pages that another program changed under the running server, which got them.
  PagesBySegment replaced;     // The first few segments.
  std::string doubt;           // What the start gate could not tell.
  uint64_t copies_mended = 0;  // Pages of the copy that were put right.
};

class DamageLedger {
 public:
  DamageLedger(const EngineWorld& world, const Lifecycle& lifecycle, TakeoverDebts& debts)
      : version_(world.version), clock_(world.clock), lifecycle_(lifecycle), debts_(debts) {}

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

  // Pages that differed from a copy which is gone. The next judgement takes them as lost.
  void Suspect(PagesBySegment pages);
  PagesBySegment Suspected() const;
  // What the start gate found. It shows until a copy has it on record. Unless it is `final`, the
  // files may yet change, and must be judged again first.
  void NoteJudgement(PagesBySegment damaged, bool final);
  bool IsJudged() const;
  bool HasUnrecordedDamage() const;
  // For the copy to record, or for nobody if the files are to be judged again.
  PagesBySegment TakeUnrecorded();
  void NoteRecorded();
  // Empty for none.
  void NoteDoubt(std::string doubt);

  // Pages that were lost when a damaged state was given up. They are still not to be served.
  void RefuseLostPages();
  // Throws EIO for such a page, and for one that has lost writes.
  void RequireServable(SegmentId segment, PageSet pages) const;
  // Returns those of the pages that were refused.
  PageSet EndRefusal(SegmentId segment, PageSet pages);
  void EndRefusals();

  // Apart from what the copy has condemned.
  bool HasUnrecordedDamage(SegmentId segment) const;
  bool IsDamaged(SegmentId segment) const;
  DamageReport Report() const;

 private:
  const PostgresVersion version_;
  Clock& clock_;
  const Lifecycle& lifecycle_;
  TakeoverDebts& debts_;

  mutable std::mutex mutex_;
  std::deque<DamageReport::Healing> healings_;
  PagesBySegment replaced_;
  PagesBySegment lost_;
  PagesBySegment disputed_;
  PagesBySegment suspected_;
  PagesBySegment judged_;
  bool judgement_is_final_ = false;
  PagesBySegment refused_;
  std::atomic<bool> refuses_any_ = false;  // Spares each read and write the lock.
  std::string doubt_;
  uint64_t copies_mended_ = 0;
};

}  // namespace clogfs
