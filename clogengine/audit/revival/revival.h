// The cure for a cluster that cannot start, or would give out used XIDs again: its WAL put back,
// its pg_control made again, or its counters set. This comes before any page is judged, since that
// goes by all three.
//
// - It only plans. Each cure is a list of whole files, pg_control last, for the Repairer to write.
// - No WAL is removed, even where new WAL begins above it.
// - A cure that loses a commit is planned only if the user accepts that.

#pragma once

#include "clogengine/audit/repair/repairer.h"
#include "clogengine/audit/trial/server_programs.h"

namespace clogfs {

struct RevivalOptions {
  SourceOptions sources;
  bool accepts_loss = false;
  Meter meter;
};

struct RevivalStep {
  std::string action;  // "wal", "control" or "counters".
  std::string file;
  std::string message;
  std::string hint;
};

struct Revival {
  std::vector<RevivalStep> steps;
  WholeFiles files;
  std::vector<Leftover> leftovers;
  std::vector<Leftover> doubts;
  std::string verified;           // What PostgreSQL has checked. Empty if nothing.
  bool has_new_identity = false;  // So no source is of this cluster any more.
  std::string next;               // The command that must follow. Empty if there is none.
};

// Whether it has found such a thing.
bool NeedsRevival(const Judge& judge);
// New WAL would put clogfs's copy in doubt, and cut off every source, so those have their say
// first.
bool WaitsForPages(const Revival& revival, const Judge& judge, const RepairPlan& plan);

// If pg_control is lost, `view` has no image of it, and no survey. Throws a Problem.
Revival PlanRevival(const ClusterView& view, const ServerPrograms& programs,
                    const RevivalOptions& options, const LinkTest& links);

}  // namespace clogfs
