// What repair would write, and from where. It only ever puts back whole pages that once existed,
// and never extends a file past a page that it lacks, since the hole would read as zeros.

#pragma once

#include "clogengine/audit/check.h"
#include "clogengine/audit/explain.h"
#include "clogengine/audit/sources.h"

namespace clogfs {

struct RepairWishes {
  // These are wanted back, even if the server removed them.
  std::vector<GivenXid> xids;
  std::vector<SegmentId> segments;
  bool allow_stale = false;
};

// Takes a path as the server's messages have it, or one that ends so. Throws a Problem.
SegmentId ParseSegmentPath(const std::string& path, PostgresVersion version);

struct RepairStep {
  SegmentId segment;
  bool truncated = false;
  PageSet pages;
  PageSet behind;  // Those of the pages that are there, but older than the source's.
  std::vector<std::string> sources;
  Freshness freshness = Freshness::kCertain;  // Of the worst page.
  bool contradicts_copy = false;
  PageSet disputed;  // Those of the pages that could be right as they are.
};

// Something that the plan leaves as it is.
struct Leftover {
  std::string file;
  std::string message;
  std::string hint;
};

struct RepairPlan {
  std::vector<std::string> directories;  // To be made first.
  std::vector<RepairStep> steps;
  std::vector<Leftover> leftovers;
};

RepairPlan PlanRepair(const ClusterView& view, const CheckReport& report, Sources& sources,
                      const RepairWishes& wishes);

// The segment as it will be. A plan holds no pages, since it may cover gigabytes.
Bytes Repaired(Bytes content, const RepairStep& step, Sources& sources);

}  // namespace clogfs
