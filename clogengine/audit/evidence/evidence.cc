#include "clogengine/audit/evidence/evidence.h"

#include <fmt/core.h>

#include "clogengine/audit/wal_scan.h"

namespace clogfs {
namespace {

using SourceKind = EvidenceSource::Kind;
using Standing = EvidenceSource::Standing;

}  // namespace

Evidence::Evidence(const ClusterView& view, const Outside& outside, const EvidenceWishes& wishes,
                   const Meter& meter)
    : view_(view),
      outside_(outside),
      meter_(meter),
      use_unproven_(wishes.use_unproven),
      wal_(view, outside, wishes.wal, scratch_, passed_over_, meter),
      rows_(scratch_) {
  if (wishes.read_rows) {
    TableScan scan(view, passed_over_, meter);
    rows_.Read(view, scan);
  }
  ListWalSources();
  sources_.push_back({"the rows' hint bits", SourceKind::kRows, Standing::kProves,
                      "A server that ran on a file made up of 0x55 would have set the same."});
  for (size_t i = 0; i < outside.backups.size(); ++i) sources_.push_back(Assess(i));
}

void Evidence::ListWalSources() {
  for (const NamedArchive& archive : outside_.archives) sources_.push_back({archive.name});
  const WalChain& chain = wal_.chain();
  if (view_.data.version < kPostgres95) {
    sources_.front().remark = "The WAL of 9.4 is not read.";
  } else if (!chain.Anchored()) {
    sources_.front().remark =
        "No source has the checkpoint that pg_control names, so no WAL can be tied to this "
        "cluster.";
  } else if (!chain.gap.empty()) {
    sources_.front().remark =
        fmt::format("Older entries would need the WAL segment {}.", chain.gap);
  }
  if (outside_.command && !chain.gap.empty()) {
    sources_.back().remark = outside_.command->first_failure();
  }
  const bool may_have_more = chain.more_beyond_gap || (use_unproven_ && !chain.gap.empty());
  sources_.push_back({"the WAL beyond the gap", SourceKind::kWal,
                      may_have_more ? Standing::kUnproven : Standing::kUnused,
                      may_have_more ? "It could be of another line of history." : ""});
}

EvidenceSource Evidence::Assess(size_t index) const {
  const Backup& backup = outside_.backups[index];
  const ControlFile& theirs = backup.control;
  const BackupTrace& trace = wal_.TraceOf(index);
  const WalChain& chain = wal_.chain();
  const auto as = [&](Standing standing, std::string remark) {
    return EvidenceSource{backup.name, SourceKind::kBackup, standing, std::move(remark)};
  };
  if (!backup.why_foreign.empty()) return as(Standing::kUnused, backup.why_foreign);
  const auto xids_since = static_cast<int64_t>(view_.control.FullNextXid() - theirs.FullNextXid());
  if (xids_since >= int64_t{1} << 31) return as(Standing::kUnused, "It is of an earlier epoch.");
  if (trace.checkpoint) return as(Standing::kProves, "");
  if (trace.on_another_timeline ||
      (chain.start <= theirs.checkpoint && theirs.checkpoint < chain.end)) {
    return as(Standing::kUnused, "It is of another line of history.");
  }
  if (theirs.checkpoint > view_.control.checkpoint || xids_since < 0 ||
      (theirs.checkpoint == view_.control.checkpoint &&
       theirs.checkpoint_time != view_.control.checkpoint_time)) {
    return as(Standing::kUnused, "It is ahead of this cluster, or of another line of history.");
  }
  if (chain.stopped_early) return as(Standing::kUnused, "The WAL has all that is needed.");
  return as(Standing::kUnproven,
            "Its checkpoint is not in the WAL at hand, so it could be of another line of history.");
}

// For a backup whose checkpoint is in the chain.
std::function<bool(Xid)> Evidence::EndedIn(size_t backup) const {
  const BackupTrace& trace = wal_.TraceOf(backup);
  const ControlFile& checkpoint = *trace.checkpoint;
  if (checkpoint.state == ClusterState::kShutDown) {
    return [this, next = checkpoint.next_xid](Xid xid) {
      return Precedes(xid, next) && !wal_.IsPrepared(xid);
    };
  }
  if (!trace.running) {
    return [oldest = checkpoint.oldest_active_xid](Xid xid) {
      return oldest != 0 && Precedes(xid, oldest);
    };
  }
  // Of one that has ended here since, the WAL tells all, its subtransactions included.
  std::set<Xid> open;
  Xid before = trace.running->next;
  for (const Xid xid : trace.running->xids) {
    if (!wal_.Of(Slru::kXact, xid).Value().Empty()) continue;
    open.insert(xid);
    if (trace.running->lacks_subtransactions && Precedes(xid, before)) before = xid;
  }
  return [open, before](Xid xid) { return Precedes(xid, before) && !open.contains(xid); };
}

std::vector<BackupSegment> Evidence::BackupsOf(SegmentId segment) const {
  std::vector<BackupSegment> all;
  for (size_t i = 0; i < outside_.backups.size(); ++i) {
    const Backup& backup = outside_.backups[i];
    BackupSegment one{static_cast<SourceId>(rows_source() + 1 + i)};
    if (sources_[one.source].standing == Standing::kUnused) continue;
    one.proves = sources_[one.source].standing == Standing::kProves;
    one.content =
        ReadIfPossible(*backup.folder, PathOf(segment, view_.data.version), 0, kSegmentBytes);
    one.unused_from = backup.shut_down ? backup.control.next_xid : UnusedFrom();
    if (WalDepth::CounterOf(segment.slru) == WalDepth::CounterOf(Slru::kXact)) {
      const Xid theirs = backup.control.next_xid;
      // What it has far ahead of its counter is of the turn before.
      one.covers =
          one.proves ? EndedIn(i) : [=](Xid xid) { return Distance(theirs, xid) < 1 << 30; };
    } else {
      // Members that wrap have no epoch, but a turn would have left no multixact of that time.
      if (Precedes(backup.control.next_multixact, view_.control.oldest_multixact) &&
          segment.slru == Slru::kMembers) {
        continue;
      }
      const WideEntry next = wal_.Next(segment.slru);
      const uint64_t since = Steps(segment.slru, NextEntry(backup.control, segment.slru), next);
      one.covers = [=](WideEntry entry) { return Steps(segment.slru, entry, next) > since; };
    }
    if (!one.content.empty()) all.push_back(std::move(one));
  }
  return all;
}

std::optional<Xid> Evidence::UnusedFrom() const {
  if (!IsShutDown(view_) && (view_.server_runs || !wal_.chain().has_own_end)) return std::nullopt;
  return wal_.Next(Slru::kXact);
}

}  // namespace clogfs
