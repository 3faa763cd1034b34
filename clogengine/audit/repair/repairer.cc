#include "clogengine/audit/repair/repairer.h"

#include <fmt/core.h>

#include "clogengine/audit/cluster/notes.h"
#include "clogengine/state/state_folder.h"
#include "clogengine/state/trash.h"
#include "iosched/descriptor.h"

namespace clogfs {
namespace {

constexpr auto kEntries = SyncTarget::Kind::kDirectory;
// Only a daemon prunes the trash or makes a state, so nothing here depends on them.
constexpr EngineSettings kSettings;

}  // namespace

Repairer::Repairer(const ClusterView& view, Disk& disk, Clock& clock, LinkTest links)
    : view_(view),
      disk_(disk),
      clock_(clock),
      links_(std::move(links)),
      global_(view.folder->OpenDirectory("global/.")),
      undo_(global_, view.data.version),
      tables_(view.folder, disk, undo_) {}

std::optional<Bytes> Repairer::Native(SegmentId segment) const {
  return ReadIfPresent(*view_.folder, PathOf(segment, view_.data.version));
}

void Repairer::Put(const std::string& path, const std::optional<Bytes>& content) {
  const size_t name_at = path.rfind('/') + 1;
  const auto folder = view_.folder->OpenDirectory(path.substr(0, name_at) + ".");
  const std::string name = path.substr(name_at);
  // A file follows its directory in allowing the group to read, as PostgreSQL's do.
  const mode_t mode = folder->Stat(".").value().st_mode & 0640;
  if (content) return ReplaceFile(disk_, *folder, name, *content, mode);
  folder->Unlink(name);
  SyncOrThrow(disk_, {{folder.get(), kEntries}}, name);
}

// With its parent. They follow the data directory in allowing the group to read, as initdb's do.
void Repairer::MakeDirectory(const std::string& path) {
  Directory& data = *view_.folder;
  const mode_t mode = S_IRWXU | (data.Stat(".").value().st_mode & (S_IRGRP | S_IXGRP));
  for (const std::string& name : {path.substr(0, path.find('/')), path}) {
    if (data.Stat(name)) continue;
    data.MakeDirectory(name, mode);
    const auto above = data.OpenDirectory(name + "/..");
    SyncOrThrow(disk_, {{above.get(), kEntries}}, name);
  }
}

void Repairer::CompleteTablePages() {
  if (ForeignAmong(InterruptedTables(), links_).empty()) tables_.Redo();
}

void Repairer::Apply(const RepairPlan& plan, const std::function<Bytes(SegmentId)>& image_of,
                     const std::function<void(const EditTaker&)>& edit_tables, ByteView misread) {
  for (const std::string& path : plan.directories) MakeDirectory(path);
  const bool writes = !plan.steps.empty() || !plan.tables.empty();
  if (writes) BeginUndoFolder(plan);
  // Once the state is void, a second run could no longer tell which pages are damaged.
  for (const bool voids : {false, true}) {
    for (const SegmentVerdict& step : plan.steps) {
      if (VoidsState(step) != voids) continue;
      const Bytes after = image_of(step.segment);
      if (voids) VoidState();
      undo_.Add(disk_, step.segment, Native(step.segment), after);
      Put(PathOf(step.segment, view_.data.version), after);
    }
  }
  if (!plan.tables.empty()) edit_tables(std::bind_front(&PageEditor::Add, &tables_));
  tables_.Flush();
  if (plan.earlier == RepairPlan::Earlier::kNone ? writes
                                                 : plan.earlier == RepairPlan::Earlier::kFinished)
    undo_.Finish(disk_, misread);
}

// A second run after a cut plans afresh, from what the first has left.
void Repairer::Apply(const WholeFiles& files) {
  for (const std::string& path : files.directories) MakeDirectory(path);
  if (undo_.Exists()) RetireUndoFolder();
  undo_.Make(disk_);
  if (files.reset) NoteReset(view_, *files.reset);
  for (const auto& [path, content] : files.edits) {
    const std::optional<Bytes> after = content ? std::optional(content()) : std::nullopt;
    undo_.AddFile(disk_, path, ReadIfPresent(*view_.folder, path), after);
    Put(path, after);
  }
  undo_.Finish(disk_);
  goes_on_ = !files.reset;
}

// A run that completes an interrupted repair adds to its record, so that one undo reverses both.
void Repairer::BeginUndoFolder(const RepairPlan& plan) {
  if (std::exchange(goes_on_, false)) undo_.Reopen();
  std::set<SegmentId> planned;
  for (const SegmentVerdict& step : plan.steps) planned.insert(step.segment);
  std::vector<UndoEntry> again = undo_.Entries();
  std::erase_if(again, [&](const UndoEntry& entry) { return !planned.contains(entry.segment); });
  const auto changed = [&](const UndoEntry& entry) {
    return undo_.Before(entry) != Native(entry.segment);
  };
  if (undo_.Progress() == RepairProgress::kFinished ||
      std::any_of(again.begin(), again.end(), changed)) {
    RetireUndoFolder();
  } else {
    for (const UndoEntry& entry : again) undo_.Drop(entry);
  }
  undo_.Make(disk_);
}

void Repairer::RetireUndoFolder() {
  Trash(global_, disk_, clock_, view_.data.version, kSettings).KeepUndoFolder();
}

UndoPlan Repairer::PlanUndo() const {
  UndoPlan plan{.ends_unfinished = IsUnfinished()};
  std::set<std::string> written = {"global"};
  for (const UndoEntry& entry : undo_.Entries()) {
    written.insert(SlruPath(entry.segment.slru, view_.data.version));
    const std::optional<Bytes> now = Native(entry.segment);
    if (now == undo_.Before(entry)) continue;
    if (now && Crc32c(*now) == entry.crc_after) {
      plan.steps.push_back(entry);
      continue;
    }
    const std::string file = PathOf(entry.segment, view_.data.version);
    plan.leftovers.push_back(
        {file, fmt::format("\"{}\" has changed since the repair", file),
         entry.existed
             ? fmt::format("Undoing would lose that change. The old bytes are in \"global/{}/{}\".",
                           undo_.Path(), entry.name)
             : "Undoing would lose that change."});
  }
  for (const UndoFile& file : undo_.Files()) {
    written.insert(file.path.substr(0, file.path.rfind('/')));
    const std::optional<Bytes> now = ReadIfPresent(*view_.folder, file.path);
    if (now == undo_.Before(file)) continue;
    if ((now ? std::optional(Crc32c(*now)) : std::nullopt) == file.crc_after) {
      plan.files.push_back(file);
    } else {
      plan.leftovers.push_back({file.path,
                                fmt::format("{:?} has changed since the repair", file.path),
                                "Undoing would lose that change."});
    }
  }
  PageEditor::UndoSurvey tables = tables_.SurveyUndo();
  for (const std::string& file : tables.changed_since) {
    plan.leftovers.push_back({file, fmt::format("{:?} has changed since the repair", file),
                              "Undoing would lose that change."});
  }
  plan.table_pages = std::move(tables.pages);
  for (const auto& [file, pages] : plan.table_pages) written.insert(file);
  std::ranges::copy(ForeignAmong(written, links_), std::back_inserter(plan.leftovers));
  if (!plan.leftovers.empty()) return {.leftovers = plan.leftovers};
  return plan;
}

void Repairer::Undo(const UndoPlan& plan) {
  if (!plan.Acts()) return;
  if (!plan.table_pages.empty()) undo_.BeginUndo(disk_);
  tables_.Undo();
  if (!plan.steps.empty()) VoidState();
  Trash trash(global_, disk_, clock_, view_.data.version, kSettings);
  for (const UndoEntry& entry : plan.steps) {
    trash.KeepDisplaced(entry.segment, Native(entry.segment).value());
    Put(PathOf(entry.segment, view_.data.version), undo_.Before(entry));
  }
  for (const UndoFile& file : plan.files) Put(file.path, undo_.Before(file));
  RetireUndoFolder();
}

bool Repairer::StateIsValid() const {
  return StateFolder::Inspect(*global_) == StateCondition::kValid;
}

bool Repairer::IsUnfinished() const {
  return undo_.Progress() == RepairProgress::kRepairing ||
         undo_.Progress() == RepairProgress::kUndoing;
}

void Repairer::Accept() {
  VoidState();
  if (IsUnfinished()) RetireUndoFolder();
}

// The next mount adopts the native files, and the catalog goes to the trash.
void Repairer::VoidState() {
  const StateFolder state(global_, disk_, {}, kSettings);
  if (!state.Void())
    ThrowErrno(EACCES, "discard the copy in", std::string("global/") + kStateFolder);
  state.SyncVoid();
}

}  // namespace clogfs
