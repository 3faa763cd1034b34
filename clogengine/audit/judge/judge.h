// The one place where a page is judged. The start gate, check, impact, explain and repair all show
// or act on what it decides, and differ only in how much evidence they can wait for.
//
// The survey gives the facts of each page: whether a server could have written it, and what the
// healing rule makes of it beside the copy. Each segment then goes through three sets of rules, in
// this order:
//
// 1. file_rules.h   which pages are absent or wrong, and whether that has an innocent cause
// 2. copy_rules.h   which of those clogfs's own copies put back
// 3. entry_rules.h  what each entry should be, by the WAL, the backups and the rows
//
// row_needs.h and row_rules.h then tell what that means for the rows. Nothing here changes a file.

#pragma once

#include "clogengine/audit/evidence/cluster_evidence.h"
#include "clogengine/audit/judge/file_rules.h"
#include "clogengine/audit/judge/row_needs.h"

namespace clogfs {

struct JudgeOptions {
  EvidenceOptions evidence;  // If it is quick, the rules for entries and rows are left out.
  bool for_repair = false;   // Keeps the right images.
  NeedOptions needs;
  Question asked;   // Which rows depend on these?
  Question wanted;  // These are wanted back, even if they look sound or VACUUM has removed them.
};

struct JudgedSegment {
  SegmentCase of;
  Restoration restoration;
  Rebuilt rebuilt;                // It has no entries if no evidence tells of any.
  std::vector<Verdict> verdicts;  // Beyond those of the rules for files.
};

struct EntryVerdict {
  std::optional<EntryValue> in_file;  // Empty if its page is absent or lost.
  std::optional<EntryValue> value;    // What it should be. Empty if that is unknown.
  std::string proof;                  // The source of that, if there is one besides the file.
  std::optional<Finding> finding;     // The gravest about its page.
};

class Judge {
 public:
  // Throws a Problem for a source that is none.
  Judge(ClusterView view, JudgeOptions options);

  // Use only one of these three. This one reaches pg_control and the SLRU directories only through
  // the view's `control_image` and `survey`, so a daemon may call it while it serves nothing.
  const Verdicts& JudgeForAStart();
  const Verdicts& JudgeCluster();
  EntryVerdict JudgeEntry(Slru slru, WideEntry entry);

  // By the evidence that has been read, and before anything unknown is filled in.
  JudgedSegment JudgeSegment(SegmentId segment);
  // The segment as it should be, for a repair.
  Bytes ImageOf(SegmentId segment);

  const Verdicts& verdicts() const { return verdicts_; }
  const ClusterView& view() const { return view_; }
  const Bounds& bounds() const { return bounds_; }
  ClusterEvidence& evidence() { return evidence_; }
  const RowNeeds& needs() const { return needs_; }

 private:
  // What the rules for files have found in one SLRU.
  struct JudgedFiles {
    std::optional<SegmentsFacts> facts;
    std::map<SegmentNumber, Suspicion> suspicions;
    std::vector<Verdict> excuses;  // They may be of runs of segments.
  };

  bool IsQuick() const { return options_.evidence.IsQuick(); }
  void Add(const Verdict& verdict);
  void ReadAll();
  void JudgeSlrus();
  void JudgeOwnWal();
  void JudgeControlFile();
  void JudgeAgeOfTables();
  void JudgeUndoFolder();
  JudgedFiles& JudgeFilesOf(Slru slru);
  PageSet Excused(SegmentId segment, FindingKind kind);
  void Want(GivenXid given);
  void Want(SegmentId segment, PageSet pages);
  void JudgeSlru(Slru slru);
  void Record(JudgedSegment judged);
  void FitEnd(SegmentId segment, Bytes& content) const;
  void Conclude();

  const ClusterView view_;
  const JudgeOptions options_;
  Bounds bounds_;
  ClusterEvidence evidence_;
  RowNeeds needs_;
  std::map<Slru, JudgedFiles> files_;
  // Only those that the evidence changes, since the copies may put back gigabytes.
  std::map<SegmentId, std::pair<Scratch::Block, size_t>> images_;
  std::optional<std::pair<WalLocation, JudgedSegment>> last_asked_;  // With the chain's start.
  Verdicts verdicts_;
};

// A server changes the files meanwhile, so then it looks again until two looks find the same
// errors.
std::unique_ptr<Judge> JudgeUntilSure(const std::function<ClusterView()>& look,
                                      const JudgeOptions& options);

}  // namespace clogfs
