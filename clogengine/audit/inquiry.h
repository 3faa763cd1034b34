// Finds out, for the judgement, what the SLRU files alone cannot tell. It reads the WAL, the
// catalogs, old copies and tables only when a verdict hangs on them.

#pragma once

#include "clogengine/audit/horizons.h"
#include "clogengine/audit/judge/file_rules.h"
#include "clogengine/audit/witnesses.h"

namespace clogfs {

class Inquiry {
 public:
  Inquiry(const ClusterView& view, const StoreOpener& open_store,
          std::chrono::milliseconds witness_time)
      : view_(view), witnesses_(view, open_store, witness_time) {}

  // The offsets must come before the members.
  std::vector<Verdict> Verdicts(Slru slru, const SegmentsFacts& found);

 private:
  Circumstances CircumstancesOf(const Need& need, const ReachedCheckpoint& reached);
  std::optional<WideEntry> SoundOffsetOf(Entry multixact) const;
  WideEntry OldestInUse(Slru slru);
  WideEntry FindOldestInUse(Slru slru);
  Truncation Outlived(SegmentId segment);
  bool ClaimedByHand(PageId page);
  const std::vector<Horizon>& Databases();
  const RecentWal& Recent();

  const ClusterView& view_;
  Witnesses witnesses_;
  SegmentsFacts offsets_;
  std::map<Slru, WideEntry> oldest_;
  std::optional<std::vector<Horizon>> databases_;
  std::optional<RecentWal> recent_;
  std::optional<std::optional<ControlFile>> reset_;
};

}  // namespace clogfs
