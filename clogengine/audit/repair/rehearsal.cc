#include "clogengine/audit/repair/rehearsal.h"

#include <fmt/format.h>

namespace clogfs {
namespace {

using Kind = Objection::Kind;

HoldReason ReasonFor(const Objection& objection) {
  return objection.kind == Kind::kValues ? HoldReason::kValueGone
         : objection.kind == Kind::kKeys ? HoldReason::kKeyTaken
                                         : HoldReason::kBreaksARule;
}

}  // namespace

Rehearsal::Rehearsal(Judge& judge, const ServerPrograms& programs, const RepairPlan& plan,
                     const Misreading& misreading, HintRepair* hints,
                     const std::set<std::string>& interrupted)
    : judge_(judge), programs_(programs), hints_(hints) {
  for (const SegmentVerdict& step : plan.steps) segments_.push_back(step.segment);
  std::set<std::string> edited = interrupted;
  if (hints != nullptr) {
    for (const HintedRelation& one : hints->relations()) edited.insert(one.table.file);
  }
  for (const Table& table : tables_) {
    if (hints != nullptr && table.IsListed() && edited.contains(table.file))
      changed_.insert(&checks_.SubjectFor(table));
  }
  FindMisreadValues(misreading);
  if (changed_.empty() && only_read_.empty()) return;

  answer_ = Try(Holding::kAsDecided);
  while (hints != nullptr && HoldCauses(answer_.objections)) {
    hints->Settle();
    answer_ = Try(Holding::kAsDecided);
  }
  std::set<const Table*> reindexed;
  for (const Table* table : answer_.present) {
    if (changed_.contains(table)) reindexed.insert(table);
  }
  std::set<const Table*> failing;
  for (const Objection& one : answer_.objections) {
    if (one.kind == Kind::kKeys) failing.insert(reindexed.extract(one.table));
  }
  to_reindex_ = InOrderOfReindexing(reindexed);
  std::ranges::copy(InOrderOfReindexing(failing), std::back_inserter(to_reindex_));
  for (const Table* table : changed_) {
    if (table->oid < kFirstUserOid || table->name.toast_of) continue;
    if (std::vector<RowPlace> rows = hints->RowsLeftOut(*table); !rows.empty())
      left_out_[table] = std::move(rows);
  }
}

// A server sets no hints on long values, so VACUUM may have taken them from rows that look sound.
void Rehearsal::FindMisreadValues(const Misreading& misreading) {
  if (!judge_.verdicts().coverage.HasAllRows()) return;
  for (size_t i = 0; i < tables_.size(); ++i) {
    if (tables_[i].has_toast && tables_[i].oid >= kFirstUserOid &&
        misreading.Meets(judge_.evidence().rows().SpansOf(i).xids))
      only_read_.insert(&checks_.SubjectFor(tables_[i]));
  }
}

std::unique_ptr<TrialServer> Rehearsal::Prepare(Holding holding) const {
  uint64_t bytes = 0;
  for (const Table& table : tables_) {
    const Table* subject = table.IsListed() ? &checks_.SubjectFor(table) : nullptr;
    if (changed_.contains(subject) || only_read_.contains(subject)) bytes += table.bytes;
  }
  const DataDirectory& data = judge_.view().data;
  auto server = std::make_unique<TrialServer>(data, programs_, bytes);
  for (const SegmentId segment : segments_)
    server->Replace(PathOf(segment, data.version), judge_.ImageOf(segment));
  if (hints_ != nullptr) {
    hints_->ForEachEdit(
        [&](const PageEdit& edit) { server->Write(edit.path, edit.offset, edit.after); }, holding);
  }
  return server;
}

TrialAnswer Rehearsal::Try(Holding holding) const {
  using enum TrialChecks::Freezing;
  constexpr size_t kMostFrozenOneByOne = 100;
  if (changed_.size() > kMostFrozenOneByOne && judge_.view().data.version >= kPostgres11) {
    TrialAnswer answer = checks_.Examine(*Prepare(holding), changed_, only_read_, kAtOnce);
    const std::set<const Table*> present(answer.present.begin(), answer.present.end());
    if (std::ranges::includes(present, changed_) &&
        std::ranges::count(answer.objections, Kind::kFreezing, &Objection::kind) == 0)
      return answer;
  }
  return checks_.Examine(*Prepare(holding), changed_, only_read_, kOneByOne);
}

bool Rehearsal::FailedBefore(const Objection& one) {
  if (!as_found_) as_found_ = Try(Holding::kAll);
  return std::ranges::any_of(as_found_->objections, [&](const Objection& other) {
    return other.table == one.table && other.kind == one.kind &&
           (one.rows.empty() || other.message == one.message);
  });
}

// From the narrowest blame to the widest. False if it holds nothing more.
bool Rehearsal::HoldCauses(const std::vector<Objection>& objections) {
  bool holds = false;
  for (const Objection& one : objections) {
    // No row is given up for a constraint that is broken anyway.
    if (one.kind != Kind::kConstraints || !FailedBefore(one))
      holds |= hints_->HoldReturning(*one.table, one.rows, ReasonFor(one));
  }
  for (const bool widely : {false, true}) {
    if (holds) break;
    for (const Objection& one : objections) {
      if (FailedBefore(one)) continue;
      for (const Table* table : one.related)
        holds |= hints_->HoldChanging(*table, !widely, ReasonFor(one));
      if (widely) holds |= hints_->HoldChanging(*one.table, false, ReasonFor(one));
    }
  }
  return holds;
}

std::string Rehearsal::Verified() const {
  if (answer_.present.empty()) return "";
  return fmt::format(
      "On a trial copy, PostgreSQL read every value of {}{}.",
      Counted(answer_.present.size(), "table"),
      to_reindex_.empty()
          ? ""
          : fmt::format(
                ". It rebuilt the indexes, checked the constraints and froze the rows of {} "
                "that the repair edits",
                Counted(to_reindex_.size(), "table")));
}

std::vector<Leftover> Rehearsal::Damage() const {
  std::vector<Leftover> all;
  for (const Objection& one : answer_.objections) {
    RowSample sample;
    for (const RowPlace place : one.rows) sample.Add(place);
    all.push_back(
        {one.table->file,
         one.rows.empty()
             ? fmt::format("PostgreSQL finds {} damaged: {}", one.table->Text(), one.message)
             : fmt::format("PostgreSQL finds {} of {} damaged, such as {}: {}",
                           Counted(sample.rows, "row"), one.table->Text(), sample.Text(),
                           one.message),
         "No repair undoes that. The server may have removed what they need while it misjudged it. "
         "Take that from a backup, or delete those rows by their ctid."});
  }
  return all;
}

std::map<const Table*, Bytes> Rehearsal::CopyOutHeldRows() const {
  if (left_out_.empty()) return {};
  return checks_.CopyOut(*Prepare(Holding::kNone), changed_, left_out_);
}

}  // namespace clogfs
