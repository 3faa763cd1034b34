// How far a cluster had got, by its pages and its SLRUs alone. It trusts neither pg_control's
// counters nor the WAL nor the catalogs, since it is for when those are in doubt.

#pragma once

#include <set>

#include "clogengine/audit/cluster/survey.h"
#include "clogengine/base/budget.h"

namespace clogfs {

struct NextEntries {
  static NextEntries Of(const ControlFile& control) {
    return {control.next_xid, control.next_multixact, control.next_member};
  }
  bool operator==(const NextEntries&) const = default;

  Xid next_xid = 0;
  Entry next_multixact = 0;
  WideEntry next_member = 0;
};

struct Census {
  // pg_control's, unless the files or the rows show that to be wrong.
  NextEntries right;
  WalLocation highest_lsn = 0;  // Of any page, those of indexes too.
  // The first files of the relations with a page past the redo point.
  std::set<std::string> changed;
  // From this XID on, only the WAL had the outcomes. Whether a row knows of a commit, for each.
  Xid first_open = 0;
  std::vector<bool> hinted_committed;
  bool has_checksums = false;
  bool is_complete = true;  // Every file was read.
};

Census TakeCensus(const ClusterView& view, const Budget& budget);

// These two read no table.
// Whether the next XID's own page has later outcomes.
bool HasOutcomesAhead(const ClusterView& view);
// Whether the counter has left the last multixact without the offset at which its members end.
bool HasSkippedMultixacts(const ClusterView& view);

}  // namespace clogfs
