// A page that is blank or absent can be right: after a crash in a huge transaction, or where
// pg_resetwal moved a counter. It is damage only if something shows that the file must have had an
// entry there by the last checkpoint. The witnesses are asked in the order of their cost:
//
// - An old catalog or the trash has the page, with entries that were final when it was saved.
// - For members: the offsets say that a multixact begins on the page.
// - The WAL before the redo point has a commit or a multixact for it.
// - A row is hinted as committed, or names a multixact, and the WAL since does not explain that.
//
// An abort is no witness, since zeros say as much.

#pragma once

#include "clogengine/audit/evidence/own_copies.h"
#include "clogengine/audit/wal_scan.h"

namespace clogfs {

struct Doubts {
  Slru slru = Slru::kXact;
  std::set<PageId> blank;
  std::set<PageId> absent;
  // The entries that rows may refer to, up to `next`, which does not count.
  WideEntry oldest = 0;
  WideEntry next = 0;

  uint64_t PlaceOf(WideEntry entry) const { return Steps(slru, oldest, entry); }
};

class Witnesses {
 public:
  // `time` is for all questions together.
  Witnesses(const ClusterView& view, const StoreOpener& open_store, std::chrono::milliseconds time)
      : view_(view), open_store_(open_store), time_left_(time) {}

  // Those of the pages that were in use.
  std::set<PageId> Ask(const Doubts& doubts);

 private:
  void AskSources(const Doubts& doubts, Deadline deadline, std::set<PageId>& open);
  bool HeldSomethingFinal(PageId page, const Offer& offer);

  const ClusterView& view_;
  const StoreOpener& open_store_;
  std::chrono::steady_clock::duration time_left_;
  bool sources_tried_ = false;
  std::optional<Sources> sources_;
  std::map<WalLocation, bool> disowned_;  // By the checkpoint of a source.
};

// Where a multixact's members begin. Empty if its entry is absent or zero.
std::optional<WideEntry> OffsetOf(Entry multixact, const ClusterView& view);

}  // namespace clogfs
