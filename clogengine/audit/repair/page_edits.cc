#include "clogengine/audit/repair/page_edits.h"

#include <fmt/core.h>

#include "clogengine/base/encoding.h"
#include "clogengine/base/problem.h"
#include "clogengine/pg/heap/table_files.h"
#include "clogengine/state/state_folder.h"

namespace clogfs {
namespace {

bool IsEitherOrTorn(ByteView page, const PageEdit& edit) {
  if (page.size() != kPageBytes) return false;
  constexpr size_t kSector = 512;
  for (size_t at = 0; at < kPageBytes; at += kSector) {
    const auto has = [&](ByteView side) {
      return page.substr(at, kSector) == side.substr(at, kSector);
    };
    if (!has(edit.before) && !has(edit.after)) return false;
  }
  return true;
}

}  // namespace

Bytes EncodeEdits(const std::vector<PageEdit>& edits) {
  Bytes batch;
  for (const PageEdit& edit : edits) {
    Put(batch, static_cast<uint16_t>(edit.path.size()));
    batch += edit.path;
    Put(batch, edit.offset);
    batch += edit.before;
    batch += edit.after;
  }
  Put(batch, Crc32c(batch));
  return batch;
}

std::vector<PageEdit> DecodeEdits(ByteView batch) {
  const ByteView covered = batch.substr(0, batch.size() - std::min<size_t>(batch.size(), 4));
  if (Crc32c(covered) != GetAt<uint32_t>(batch, covered.size()))
    throw Malformed("its CRC is wrong");
  std::vector<PageEdit> edits;
  for (Decoder data(covered); !data.Done();) {
    const PageEdit& edit = edits.emplace_back(
        PageEdit{std::string(data.Take(data.Get<uint16_t>())), data.Get<uint64_t>(),
                 Bytes(data.Take(kPageBytes)), Bytes(data.Take(kPageBytes))});
    if (edit.path.starts_with('/') || edit.path.find("..") != std::string::npos) {
      throw Malformed("it names a file outside the data directory");
    }
  }
  return edits;
}

void PageEditor::Add(PageEdit edit) {
  pending_.push_back(std::move(edit));
  if (pending_.size() == kPagesInBatch) Flush();
}

void PageEditor::Flush() {
  if (pending_.empty()) return;
  undo_.AddPageBatch(disk_, EncodeEdits(pending_));
  Write(pending_, &PageEdit::after);
  pending_.clear();
}

void PageEditor::Redo() const {
  // A batch is begun only once the one before is durable.
  const size_t batches = undo_.Progress() == RepairProgress::kRepairing ? undo_.PageBatches() : 0;
  if (batches > 0) Write(Batch(batches - 1), &PageEdit::after);
}

void PageEditor::ForEachInterruptedEdit(const EditTaker& take) const {
  for (size_t number = undo_.Progress() == RepairProgress::kRepairing ? undo_.PageBatches() : 0;
       number-- > 0;) {
    for (PageEdit& edit : Batch(number)) take(std::move(edit));
  }
}

std::set<std::string> PageEditor::Interrupted() const {
  std::set<std::string> tables;
  ForEachInterruptedEdit([&](const PageEdit& edit) {
    tables.insert(edit.path.substr(0, edit.path.find_first_of("._", edit.path.rfind('/'))));
  });
  return tables;
}

PageEditor::UndoSurvey PageEditor::SurveyUndo() const {
  UndoSurvey survey;
  // A repair that took two runs may have edited a page twice.
  std::set<std::pair<std::string, uint64_t>> unmatched;
  for (const bool again : {false, true}) {
    for (size_t number = 0; number < undo_.PageBatches() && (!again || !unmatched.empty());
         ++number) {
      for (const PageEdit& edit : Batch(number)) {
        const Bytes page = Current(edit);
        const bool matches = IsEitherOrTorn(page, edit);
        if (again && matches) unmatched.erase({edit.path, edit.offset});
        if (!again && !matches) unmatched.emplace(edit.path, edit.offset);
        if (!again && matches && page != edit.before) ++survey.pages[edit.path];
      }
    }
  }
  for (const auto& [path, offset] : unmatched) survey.changed_since.insert(path);
  return survey;
}

void PageEditor::Undo() const {
  for (size_t number = undo_.PageBatches(); number-- > 0;) Write(Batch(number), &PageEdit::before);
}

Bytes PageEditor::Current(const PageEdit& edit) const {
  return ReadIfPossible(*data_, edit.path, edit.offset, kPageBytes);
}

void PageEditor::Write(const std::vector<PageEdit>& edits, Bytes PageEdit::*side) const {
  for (auto edit = edits.begin(); edit != edits.end();) {
    const std::string& path = edit->path;
    std::unique_ptr<File> file;
    for (; edit != edits.end() && edit->path == path; ++edit) {
      if (!IsEitherOrTorn(Current(*edit), *edit)) continue;
      if (!file) file = data_->Open(path, Access::kReadWrite);
      file->Write(edit->offset, (*edit).*side);
    }
    if (file) SyncOrThrow(disk_, {{file.get()}}, path);
  }
}

std::vector<PageEdit> PageEditor::Batch(size_t number) const try {
  return DecodeEdits(undo_.PageBatch(number));
} catch (const Malformed& error) {
  throw Problem(fmt::format("cannot read the old pages in \"global/{}\"", undo_.Path()),
                fmt::format("Batch {} is damaged: {}.", number, error.what()),
                "Move that folder away. The repair can then no longer be undone.");
}

}  // namespace clogfs
