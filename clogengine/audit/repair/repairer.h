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

// What a cluster needs in order to start, as files that are put in place or removed, in this order.
struct WholeFiles {
  struct Edit {
    std::string path;                // From the data directory.
    std::function<Bytes()> content;  // Null to remove it.
  };

  std::vector<std::string> directories;
  std::vector<Edit> edits;
  std::optional<ControlFile> reset;  // If new WAL begins.
};

struct UndoPlan {
  bool Acts() const {
    return !steps.empty() || !files.empty() || !table_pages.empty() || ends_unfinished;
  }

  std::vector<UndoEntry> steps;
  std::vector<UndoFile> files;
  std::map<std::string, uint64_t> table_pages;  // By file.
  bool ends_unfinished = false;
  // What has changed since, or is another cluster's too. Then nothing is undone.
  std::vector<Leftover> leftovers;
};

class Repairer {
 public:
  Repairer(const ClusterView& view, Disk& disk, Clock& clock, LinkTest links = {});

  // A cut may have torn a table's page. This comes before any plan is made.
  void CompleteTablePages();
  // Those whose hints an interrupted repair has begun on.
  std::set<std::string> InterruptedTables() const { return tables_.Interrupted(); }
  const PageEditor& page_editor() const { return tables_; }
  const UndoFolder& undo_folder() const { return undo_; }
  Disk& disk() { return disk_; }
  const LinkTest& links() const { return links_; }
  void Apply(const RepairPlan& plan, const std::function<Bytes(SegmentId)>& image_of,
             const std::function<void(const EditTaker&)>& edit_tables, ByteView misread = {});
  // Unless new WAL begins, a plan that is applied next adds to its record, for one undo.
  void Apply(const WholeFiles& files);

  UndoPlan PlanUndo() const;
  void Undo(const UndoPlan& plan);

  bool StateIsValid() const;
  bool IsUnfinished() const;
  // Takes the native files as right, even if a repair is unfinished.
  void Accept();

 private:
  std::optional<Bytes> Native(SegmentId segment) const;
  void Put(const std::string& path, const std::optional<Bytes>& content);
  void MakeDirectory(const std::string& path);
  void BeginUndoFolder(const RepairPlan& plan);
  void RetireUndoFolder();
  void VoidState();

  const ClusterView& view_;
  Disk& disk_;
  Clock& clock_;
  const LinkTest links_;
  const std::shared_ptr<Directory> global_;
  const UndoFolder undo_;
  PageEditor tables_;
  bool goes_on_ = false;
};

}  // namespace clogfs
