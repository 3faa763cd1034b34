// Changing pages of tables in place, so that it can be finished or undone after a cut anywhere.
//
// Each batch of pages is durable in the undo folder, old and new, before any of it is written. A
// page that is found to be the one, the other or a mix of both has not been touched by anyone else.

#pragma once

#include <functional>
#include <map>
#include <set>

#include "clogengine/audit/cluster/undo_folder.h"

namespace clogfs {

struct PageEdit {
  std::string path;  // From the data directory.
  uint64_t offset = 0;
  Bytes before;
  Bytes after;
};

using EditTaker = std::function<void(PageEdit)>;

Bytes EncodeEdits(const std::vector<PageEdit>& edits);
// Throws Malformed.
std::vector<PageEdit> DecodeEdits(ByteView batch);

class PageEditor {
 public:
  static constexpr size_t kPagesInBatch = 512;

  PageEditor(std::shared_ptr<Directory> data, Disk& disk, const UndoFolder& undo)
      : data_(std::move(data)), disk_(disk), undo_(undo) {}

  // The edits become durable in their order, a batch at a time. The undo folder must exist.
  void Add(PageEdit edit);
  void Flush();

  // Completes the batches of an interrupted repair.
  void Redo() const;
  void ForEachInterruptedEdit(const EditTaker& take) const;
  // The first files of the tables that those batches edit.
  std::set<std::string> Interrupted() const;

  struct UndoSurvey {
    std::map<std::string, uint64_t> pages;  // By file, how many an undo would put back.
    std::set<std::string> changed_since;
  };

  UndoSurvey SurveyUndo() const;
  void Undo() const;

 private:
  Bytes Current(const PageEdit& edit) const;
  // Gives each page that side of its edit, unless it has since been changed otherwise.
  void Write(const std::vector<PageEdit>& edits, Bytes PageEdit::*side) const;
  std::vector<PageEdit> Batch(size_t number) const;

  const std::shared_ptr<Directory> data_;
  Disk& disk_;
  const UndoFolder& undo_;
  std::vector<PageEdit> pending_;
};

}  // namespace clogfs
