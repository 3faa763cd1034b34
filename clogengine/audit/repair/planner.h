// What repair would write, and from where. From clogfs's own copies it only ever puts back whole
// pages that once existed, and never extends a file past a page that it lacks, since the hole would
// read as zeros. A Rescue then adds what other evidence can rebuild.

#pragma once

#include "clogengine/audit/evidence/own_copies.h"
#include "clogengine/audit/repair/page_edits.h"
#include "clogengine/audit/report/check.h"
#include "clogengine/audit/report/explain.h"
#include "clogengine/audit/trouble.h"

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
  PageSet disputed;                // Those of the pages that could be right as they are.
  std::function<Bytes()> rebuilt;  // If set, it gives the whole file, those pages included.
};

// Something that the plan leaves as it is.
struct Leftover {
  std::string file;
  std::string message;
  std::string hint;
  // The pages that no copy has, if that is the matter.
  std::optional<SegmentId> segment;
  PageSet pages;
  bool says_no_more = false;
};

struct RepairPlan {
  std::vector<std::string> directories;  // To be made first.
  std::vector<RepairStep> steps;
  std::vector<Leftover> leftovers;
  Troubles troubles;  // What the steps from the copies leave to be rebuilt or confirmed.
  std::function<void(const EditTaker&)> edit_tables;  // Null unless hints are to be mended.
};

RepairPlan PlanRepair(const ClusterView& view, const CheckReport& report, Sources& sources,
                      const RepairWishes& wishes);

// The segment as it will be. A plan holds no pages, since it may cover gigabytes.
Bytes Repaired(Bytes content, const RepairStep& step, Sources& sources);

}  // namespace clogfs
