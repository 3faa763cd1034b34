// Changing the native files of a cluster that neither a server nor a daemon uses.
//
// Invariants:
// - A segment is replaced whole or not at all, and only once its old bytes are durably kept.
// - So are a table's pages before they change. See page_edits.h.
// - Before a segment gets content that the copy contradicts, the state is durably void.
// - Whatever is interrupted can be run again, and an interrupted repair can be undone.

#pragma once

#include "clogengine/audit/cluster/undo_folder.h"
#include "clogengine/audit/repair/planner.h"
#include "clogengine/host/surroundings.h"

namespace clogfs {

struct UndoPlan {
  bool Acts() const { return !steps.empty() || !table_pages.empty(); }

  std::vector<UndoEntry> steps;
  std::map<std::string, uint64_t> table_pages;  // By file.
  // Files that have changed since. Undoing would lose that, so then nothing is undone.
  std::vector<Leftover> leftovers;
};

class Repairer {
 public:
  Repairer(const ClusterView& view, Disk& disk, Clock& clock);

  // A cut may have torn a table's page. This comes before any plan is made.
  void CompleteTablePages();
  // Those whose hints an interrupted repair has begun on. Ask before Apply.
  std::set<std::string> InterruptedTables() const { return tables_.Interrupted(); }
  void Apply(const RepairPlan& plan, Sources& sources);

  UndoPlan PlanUndo() const;
  void Undo(const UndoPlan& plan);

  bool StateIsValid() const;
  // Has the next mount adopt the native files. The catalog then goes to the trash.
  void Accept();

 private:
  std::optional<Bytes> Native(SegmentId segment) const;
  void Put(SegmentId segment, const std::optional<Bytes>& content);
  void BeginUndoFolder(const RepairPlan& plan);
  void RetireUndoFolder();

  const ClusterView& view_;
  Disk& disk_;
  Clock& clock_;
  const std::shared_ptr<Directory> global_;
  const UndoFolder undo_;
  PageEditor tables_;
};

}  // namespace clogfs
