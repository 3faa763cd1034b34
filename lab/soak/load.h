// The soak's one client. Its work comes in equal steps, so that a slow machine does the same work
// as a fast one.

#pragma once

#include "clogengine/pg/control_file.h"
#include "lab/crash/ledger.h"
#include "lab/rig.h"

namespace clogfs::lab {

// Initializes a cluster whose XIDs, multixacts and members all wrap round within about this many of
// the load's XIDs, and leaves it stopped.
void PrepareForWraparound(Cluster& cluster, uint32_t xids_left);

// What the load has seen happen, in pg_control and in the SLRU directories.
struct Milestones {
  uint64_t xids = 0;
  uint64_t checkpoints = 0;
  std::map<Slru, uint64_t> truncated_segments;
  std::map<Slru, uint64_t> wraparounds;  // pg_commit_ts goes round with pg_xact.
};

class SoakLoad {
 public:
  SoakLoad(const Cluster& server, Ledger& ledger);

  // A few transactions for the ledger, this many XIDs besides, and a checkpoint.
  void Step(uint64_t xids);
  // Freezes the cluster, so that the server truncates its SLRUs.
  void Truncate();

  const Milestones& milestones() const { return milestones_; }

 private:
  void Transact();
  void Checkpoint();
  ControlFile ReadControl() const;
  std::vector<std::pair<Slru, Path>> SegmentFiles() const;

  const Cluster& server_;
  Ledger& ledger_;
  Connection session_;
  Dice dice_{1};
  ControlFile control_;
  Milestones milestones_;
};

}  // namespace clogfs::lab
