#include "clogengine/audit/evidence/cluster_evidence.h"

#include <fmt/format.h>

#include "clogengine/base/encoding.h"
#include "clogengine/base/problem.h"
#include "clogengine/pg/wal/wal_layout.h"

namespace clogfs {
namespace {

using Trust = EvidenceSource::Trust;

WalArchives ArchivesOf(const NamedSources& sources) {
  WalArchives archives;
  for (const NamedArchive& one : sources.archives) archives.push_back(one.archive);
  return archives;
}

// After a crash, pg_resetwal throws away the WAL that would have filled the last pages, and rows
// may remain that tell of it. Whoever ran it has accepted that loss.
std::set<PageId> GivenUpByReset(const Bounds& bounds, Slru slru,
                                const std::map<PageId, bool>& in_doubt) {
  if (!bounds.last_reset) return {};
  std::set<PageId> pages;
  for (PageId page = PageHolding(slru, NextEntry(*bounds.last_reset, slru));;) {
    if (page == PageHolding(slru, bounds.Of(slru).oldest_in_use)) return {};
    page = PageHolding(slru, EntriesOn(page).first - 1);
    if (!in_doubt.contains(page) || !pages.insert(page).second) return pages;
  }
}

}  // namespace

ClusterEvidence::ClusterEvidence(const ClusterView& view, const Bounds& bounds,
                                 const EvidenceOptions& options)
    : view_(view),
      bounds_(bounds),
      options_(options),
      sources_(OpenSources(view, options.sources)),
      budget_{.meter = options.meter},
      wal_(bounds, sources_.backups,
           options.IsQuick()      ? WalEvidence::Detail::kPages
           : options.with_parents ? WalEvidence::Detail::kParents
                                  : WalEvidence::Detail::kEntries,
           scratch_),
      walker_(bounds.start, ArchivesOf(sources_), budget_,
              std::bind_front(&ClusterEvidence::Complain, this)),
      rows_(bounds, !options.IsQuick(), scratch_) {}

// The time counts from the first doubt.
void ClusterEvidence::StartClock() {
  if (options_.time)
    budget_.deadline =
        std::min(budget_.deadline, std::chrono::steady_clock::now() + *options_.time);
}

void ClusterEvidence::Complain(const WalFileId& file, const std::string& matter, bool io_error) {
  const NamedArchive& place = sources_.archives.at(file.archive);
  const uint64_t size = view_.control.wal_segment_bytes;
  if (!io_error && wal::StartOf(file.name.substr(0, 24), size) + size > place.ends_after) return;
  const bool is_fetched = place.kind == NamedArchive::Kind::kCommand;
  const std::string path = is_fetched ? file.name : place.name + "/" + file.name;
  coverage_.Add(
      {io_error && file.archive > 0 ? Unseen::kFailedSource : Unseen::kUnusedFile, path,
       fmt::format("{:?}{} {}", path, is_fetched ? " from the restore command" : "", matter)});
}

// A quick look goes on without a WAL that it cannot understand. It makes no claim from a lack.
void ClusterEvidence::Walk(const std::function<void()>& walk) try {
  StartClock();
  walk();
} catch (const Problem& problem) {
  if (!options_.time) throw;
  coverage_.Add({Unseen::kUnusedFile, sources_.archives.front().name,
                 std::string("clogfs ") + problem.what()});
}

void ClusterEvidence::ReadPrepared() {
  constexpr size_t kFilesInATask = 256;
  const std::vector<std::pair<Xid, std::string>> files(bounds_.prepared.begin(),
                                                       bounds_.prepared.end());
  using Found = std::pair<std::vector<Xid>, std::vector<Unseen>>;
  Ahead<Found> tasks(
      (files.size() + kFilesInATask - 1) / kFilesInATask, SIZE_MAX, [&](size_t task) {
        Found found;
        for (size_t i = task * kFilesInATask;
             i < std::min((task + 1) * kFilesInATask, files.size()); ++i) {
          const auto& [top, path] = files[i];
          found.first.push_back(top);
          try {
            const Bytes content = ReadWhole(*view_.folder->Open(path, Access::kRead));
            std::ranges::copy(DecodeTwoPhaseFile(content, view_.data.version),
                              std::back_inserter(found.first));
          } catch (const std::runtime_error& error) {
            if (view_.server_runs) continue;
            found.second.push_back({Unseen::kUnusedFile, path,
                                    fmt::format("{:?} cannot be used: {}", path, error.what())});
          }
        }
        return found;
      });
  while (!tasks.Done()) {
    const auto [xids, unseen] = tasks.Take();
    for (const Xid xid : xids) wal_.TakePrepared(xid);
    for (const Unseen& one : unseen) coverage_.Add(one);
  }
}

const RecentWal& ClusterEvidence::Recent() {
  RecentWal& recent = wal_.recent();
  if (std::exchange(has_replayed_, true)) return recent;
  if (!options_.IsQuick()) ReadPrepared();
  Walk([this] { walker_.Replay(wal_); });
  recent.complete = bounds_.shut_down || chain().has_all_recent;
  // A truncation does not move a standby's minRecoveryPoint.
  recent.may_lack_truncations = !recent.complete || bounds_.start.backup_of_standby;
  return recent;
}

void ClusterEvidence::ReadWalFor(Slru slru, WideEntry entry) {
  Recent();
  const bool had_gap = !chain().gap.empty();
  // Against the clock, the rows come first.
  if (!options_.time) {
    walker_.WalkBack(
        wal_, [&] { return chain().start > bounds_.start.redo || !wal_.Covering(slru, entry); });
  }
  if (options_.allow_stale && !had_gap) walker_.WalkBeyondGap(wal_);
  coverage_.wal = chain();
}

// For a catalog's row. A hint that it aborted proves nothing, since zeros make the server set one.
std::optional<bool> ClusterEvidence::OutcomeOf(Mention mention) {
  constexpr size_t kMostSegmentsKept = 64;
  if (IsPrepared(mention.entry)) return std::nullopt;
  const Claim claim = wal_.Of(Slru::kXact, mention.entry);
  if (claim.IsFinal()) return claim.Value() == kCommittedValue;
  if (mention.hint == Hint::kCommitted) return true;
  const PageId page = PageHolding(Slru::kXact, mention.entry);
  if (!statuses_.contains(page.segment)) {
    if (statuses_.size() == kMostSegmentsKept) statuses_.clear();
    const SegmentFacts facts = view_.survey->InspectOne(page.segment);
    Bytes& content = statuses_[page.segment] = ReadSegment(view_, page.segment, facts);
    const PageSet unsound = facts.Unsound() | MadeUpPages(page.segment, content, UnusedFrom());
    content.resize(kSegmentBytes);
    for (const PageNumber one : Numbers(unsound))
      content.replace(one * kPageBytes, kPageBytes, kPageBytes, 0);
  }
  const EntryValue status = GetEntry(Slru::kXact, statuses_[page.segment],
                                     mention.entry % EntriesPerSegment(Slru::kXact));
  if (status == kAbortedValue && mention.hint == Hint::kAborted) return false;
  return status == kCommittedValue && mention.hint == Hint::kNone ? std::optional(true)
                                                                  : std::nullopt;
}

Tables& ClusterEvidence::tables() {
  if (tables_) return *tables_;
  if (!options_.time) ReadWalFor(Slru::kXact, bounds_.Of(Slru::kXact).oldest);
  const bool knows_changes = Recent().complete && !options_.IsQuick();
  const auto awaits_replay = [this, knows_changes](const FileChange& place) {
    return !bounds_.shut_down && (!knows_changes || wal_.Changes(place));
  };
  return tables_.emplace(view_, bounds_, std::bind_front(&ClusterEvidence::OutcomeOf, this),
                         awaits_replay, budget_, coverage_);
}

void ClusterEvidence::ReadRows() { coverage_.has_read_rows = rows_.Read(tables(), Recent(), {}); }

OwnCopies& ClusterEvidence::Copies() {
  return copies_ ? *copies_ : copies_.emplace(view_, bounds_, walker_);
}

// Offsets rise with the multixacts. The next one must follow closely, since an offset is also
// written ahead, for a multixact that may never be made.
bool ClusterEvidence::AMultixactBeginsOn(PageId page) const {
  const Slru slru = page.segment.slru;
  Entry first = bounds_.control.oldest_multixact;
  if (!IsMembers(slru) || !bounds_.checkpoint ||
      !Precedes(first, bounds_.checkpoint->next_multixact))
    return false;
  const ControlFile& reached = *bounds_.checkpoint;
  const auto place_of = [&](WideEntry member) {
    return Steps(slru, bounds_.Of(slru).oldest_in_use, member);
  };
  for (Entry count = reached.next_multixact - first; count > 0;) {
    const Entry middle = first + count / 2;
    const WideEntry offset = OffsetOf(view_, middle);
    if (offset == 0) return false;
    if (PageHolding(slru, offset) == page) {
      const bool is_last = middle + 1 == reached.next_multixact;
      return MemberRange{slru, offset, is_last ? reached.next_member : OffsetOf(view_, middle + 1)}
                 .Size() > 0;
    }
    const bool before = place_of(offset) < place_of(EntriesOn(page).last);
    first = before ? middle + 1 : first;
    count = before ? count - count / 2 - 1 : count / 2;
  }
  return false;
}

// The witnesses are asked in the order of their cost.
std::set<PageId> ClusterEvidence::WhichWereUsed(const std::map<PageId, bool>& pages) {
  StartClock();
  const Slru slru = pages.begin()->first.segment.slru;
  const std::set<PageId> given_up = GivenUpByReset(bounds_, slru, pages);
  std::set<PageId> used;
  std::map<PageId, bool> open = pages;
  const auto strike = [&](const auto& shows_use) {
    std::erase_if(open, [&](const auto& one) {
      return shows_use(one.first, one.second) && used.insert(one.first).second;
    });
    return open.empty();
  };
  try {
    strike([this](PageId page, bool is_present) {
      return !budget_.IsSpent() && Copies().ShowsUse(page, is_present);
    });
  } catch (const std::system_error& error) {
    coverage_.Add({Unseen::kUnusedFile, "global",
                   std::string("clogfs's own copies cannot be read: ") + error.what()});
  }
  // A commit need not have a timestamp: recovery in older releases left some out.
  if (slru != Slru::kCommitTs && !strike([&](PageId page, bool) {
        return !given_up.contains(page) && !budget_.IsSpent() && AMultixactBeginsOn(page);
      })) {
    Recent();
    const auto by_wal = [&] {
      return strike([this](PageId page, bool) { return wal_.HasWritten(page); });
    };
    // The rows get half of the time.
    const Budget::Instant halfway =
        budget_.deadline - (budget_.deadline - std::chrono::steady_clock::now()) / 2;
    const auto wants_more = [&] {
      return !by_wal() && !wal_.Covering(slru, bounds_.Of(slru).oldest) &&
             std::chrono::steady_clock::now() < halfway;
    };
    options_.time ? Walk([&] { walker_.WalkBack(wal_, wants_more); })
                  : ReadWalFor(slru, bounds_.Of(slru).oldest);
    by_wal();
    for (const PageId page : given_up) open.erase(page);
    // Rows come in no order, so one page at a time is enough to wait for.
    const auto by_rows = [&] {
      while (!open.empty() && rows_.ShowsUse(open.begin()->first))
        used.insert(open.extract(open.begin()).key());
      return open.empty();
    };
    if (!IsMembers(slru) && !by_rows()) rows_.Read(tables(), Recent(), by_rows);
    strike([this](PageId page, bool) { return rows_.ShowsUse(page); });
    if (!open.empty() && chain().CouldBeLonger())
      Walk([&] {
        walker_.WalkBack(
            wal_, [&] { return !by_wal() && !wal_.Covering(slru, bounds_.Of(slru).oldest); });
      });
    by_wal();
  }
  if (!open.empty() && budget_.IsSpent()) {
    const std::string folder = SlruPath(slru, view_.data.version);
    coverage_.Add({Unseen::kOutOfTime, folder,
                   fmt::format("cannot tell whether {} blank or absent pages of {:?} were in use: "
                               "the search ran out of time",
                               open.size(), folder)});
  }
  return used;
}

bool ClusterEvidence::IsPrepared(Xid xid) const {
  return wal_.IsPrepared(xid) || wal_.recent().outcomes.prepared.contains(xid);
}

std::optional<Xid> ClusterEvidence::UnusedFrom() const {
  if (!bounds_.shut_down && (view_.server_runs || !chain().has_own_end)) return std::nullopt;
  return wal_.Next(Slru::kXact);
}

Entry ClusterEvidence::FutureFrom(Slru slru, bool is_recent) const {
  constexpr Entry kMostUnseen = 100'000'000;  // Where the WAL at hand does not tell.
  const bool is_followed = view_.server_runs && wal_.recent().complete && !is_recent;
  return wal_.Next(slru) + (UnusedFrom() ? 0 : is_followed ? kMostXidsUnlogged : kMostUnseen);
}

EvidenceSource ClusterEvidence::Assess(size_t index) const {
  const Backup& backup = sources_.backups[index];
  const ControlFile& theirs = backup.control;
  const ControlFile& ours = view_.control;
  const auto as = [&](Trust trust, std::string remark) {
    return EvidenceSource{backup.name, EvidenceSource::Kind::kBackup, trust, std::move(remark)};
  };
  if (!backup.why_foreign.empty()) return as(Trust::kUnused, backup.why_foreign);
  const auto xids_since = static_cast<int64_t>(ours.FullNextXid() - theirs.FullNextXid());
  if (xids_since >= int64_t{1} << 31) return as(Trust::kUnused, "It is of an earlier epoch.");
  if (wal_.TraceOf(index).checkpoint) return as(Trust::kProves, "");
  if (walker_.TimelineAt(theirs.checkpoint) != theirs.timeline ||
      (chain().start <= theirs.checkpoint && theirs.checkpoint < chain().end)) {
    return as(Trust::kUnused, "It is of another line of history.");
  }
  if (theirs.checkpoint > ours.checkpoint || xids_since < 0 ||
      (theirs.checkpoint == ours.checkpoint && theirs.checkpoint_time != ours.checkpoint_time)) {
    return as(Trust::kUnused, "It is ahead of this cluster, or of another line of history.");
  }
  if (chain().CouldBeLonger()) return as(Trust::kUnused, "The WAL has all that is needed.");
  return as(Trust::kUnproven,
            "Its checkpoint is not in the WAL at hand, so it could be of another line of history.");
}

// For a backup whose checkpoint is in the chain.
std::function<bool(Xid)> ClusterEvidence::EndedIn(size_t backup) const {
  const BackupTrace& trace = wal_.TraceOf(backup);
  if (trace.checkpoint->state == ClusterState::kShutDown || !trace.running) {
    return [this, &trace](Xid xid) {
      return HadEnded(*trace.checkpoint, Slru::kXact, xid) && !IsPrepared(xid);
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

std::vector<BackupSegment> ClusterEvidence::BackupsOf(SegmentId segment) {
  std::vector<BackupSegment> all;
  for (size_t i = 0; i < sources_.backups.size(); ++i) {
    const Backup& backup = sources_.backups[i];
    const Trust trust = Assess(i).trust;
    // Members that wrap have no epoch, but a turn would have left no multixact of that time.
    if (trust == Trust::kUnused ||
        (segment.slru == Slru::kMembers &&
         Precedes(backup.control.next_multixact, view_.control.oldest_multixact))) {
      continue;
    }
    BackupSegment one{SourceOfArchive(sources_.archives.size() + i), trust == Trust::kProves};
    const std::string path = PathOf(segment, view_.data.version);
    try {
      if (backup.folder->Stat(path))
        one.content = backup.folder->Open(path, Access::kRead)->Read(0, kSegmentBytes);
    } catch (const std::system_error& error) {
      const std::string file = backup.name + "/" + path;
      coverage_.Add({Unseen::kFailedSource, file,
                     fmt::format("{:?} cannot be read: {}", file, error.code().message())});
    }
    one.unused_from = backup.shut_down ? backup.control.next_xid : UnusedFrom();
    if (HoldsXids(segment.slru)) {
      // What it has far ahead of its counter is of the turn before.
      one.covers = one.proves ? EndedIn(i) : [next = backup.control.next_xid](Xid xid) {
        return Distance(next, xid) < 1 << 30;
      };
    } else {
      const WideEntry next = wal_.Next(segment.slru);
      const uint64_t since = Steps(segment.slru, NextEntry(backup.control, segment.slru), next);
      one.covers = [=](WideEntry entry) { return Steps(segment.slru, entry, next) > since; };
    }
    if (!one.content.empty()) all.push_back(std::move(one));
  }
  return all;
}

std::vector<EvidenceSource> ClusterEvidence::Conclude() {
  if (!coverage_.wal) return {};
  using Kind = EvidenceSource::Kind;
  const std::string& gap = chain().gap;
  const bool may_have_more = chain().more_beyond_gap || (options_.allow_stale && !gap.empty());
  std::vector<EvidenceSource> all = {
      {sources_.archives.front().name, Kind::kWal, Trust::kProves,
       view_.data.version < kPostgres95 ? "The WAL of 9.4 is not read."
       : !chain().Anchored() ? "No source has the checkpoint that pg_control names, so no WAL can "
                               "be tied to this cluster."
       : gap.empty()         ? ""
                             : fmt::format("Older entries would need the WAL segment {}.", gap)},
      {"the rows' hint bits", Kind::kRows},
      {"the WAL beyond the gap", Kind::kWal, may_have_more ? Trust::kUnproven : Trust::kUnused,
       may_have_more ? "It could be of another line of history." : ""}};
  for (const NamedArchive& one : std::span(sources_.archives).subspan(1)) {
    EvidenceSource& source = all.emplace_back(EvidenceSource{one.name});
    if (one.kind == NamedArchive::Kind::kOfADataDirectory || view_.data.version < kPostgres95)
      continue;
    const bool is_command = one.kind == NamedArchive::Kind::kCommand;
    if (is_command && !gap.empty()) source.remark = sources_.command->first_refusal();
    // An archive does not tell a file that is absent from one that it cannot get at. So one that
    // gives nothing has failed, unless nothing was wanted and it may well be empty.
    std::string why = sources_.WhyUseless(one, view_);
    const bool may_be_empty = gap.empty() && (is_command ? ArchivedSegments(view_).empty() &&
                                                               sources_.command->breakdown().empty()
                                                         : one.archive->SegmentNames().empty());
    if (!why.empty() && may_be_empty) {
      source = {one.name, Kind::kWal, Trust::kUnused, "It gave nothing, and nothing was needed."};
      continue;
    }
    if (!why.empty()) why = "gives no WAL of this cluster. " + why;
    if (is_command && !sources_.command->breakdown().empty())
      why = "failed. " + sources_.command->breakdown();
    if (why.empty()) continue;
    source = {one.name, Kind::kWal, Trust::kUnused, "It " + why};
    if (why.ends_with('.')) why.pop_back();
    coverage_.Add({Unseen::kFailedSource, one.name,
                   (is_command ? one.name : fmt::format("{:?}", one.name)) + " " + why});
  }
  for (size_t i = 0; i < sources_.backups.size(); ++i) {
    all.push_back(Assess(i));
    const Backup& backup = sources_.backups[i];
    if (!backup.why_foreign.empty()) {
      coverage_.Add({Unseen::kFailedSource, backup.name,
                     fmt::format("{:?} is of another cluster", backup.name)});
    }
  }
  return all;
}

}  // namespace clogfs
