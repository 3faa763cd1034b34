#include "clogengine/audit/revival/revival.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "clogengine/audit/evidence/replayable_wal.h"
#include "clogengine/audit/judge/counter_rules.h"
#include "clogengine/audit/revival/lost_control.h"
#include "clogengine/audit/trial/trial_server.h"
#include "clogengine/base/problem.h"
#include "clogengine/pg/wal/wal_layout.h"

namespace clogfs {
namespace {

constexpr size_t kMostChangedTables = 20;
constexpr uint64_t kMostPagesAdded = 4096;
constexpr const char* kAfterAReset =
    "Make each standby anew, and take a new backup: older ones cannot follow the new WAL.";

std::function<Bytes()> Holding(Bytes content) {
  return [shared = Share(std::move(content))] { return *shared; };
}

class Reviver {
 public:
  Reviver(const ClusterView& found, const ServerPrograms& programs, const RevivalOptions& options)
      : programs_(programs),
        options_(options),
        data_(found.data),
        remade_(found.control_image.empty()
                    ? std::optional(RemakeControl(found, options.sources.paths, programs, budget_))
                    : std::nullopt),
        view_(ViewWithControl(found, remade_ ? remade_->image : found.control_image)) {}

  Revival Plan() {
    // A standby or a backup fetches its WAL by itself, and must not be given new WAL.
    const bool follows = bounds_.start.may_stop_early;
    if (follows && IsOfNothing()) {
      return Leave(kControlFilePath, "there is no checkpoint from which to make pg_control again",
                   "Make this standby anew, or restore from a backup.");
    }
    if (!follows && !PlanForAPrimary()) return {.leftovers = plan_.leftovers};
    if (remade_ && !plan_.files.reset) {
      plan_.files.edits.push_back({kControlFilePath, Holding(remade_->image)});
    }
    if (remade_ && !remade_->source.empty()) {
      plan_.steps.insert(plan_.steps.begin(), {"control", kControlFilePath,
                                               fmt::format("make {:?} again, from {}",
                                                           kControlFilePath, remade_->source)});
    }
    if (!follows && (remade_ || plan_.files.reset)) Rehearse();
    return plan_;
  }

 private:
  bool IsOfNothing() const { return remade_ && remade_->source.empty(); }

  // A failure does not stop the cure, since damaged pages can be mended only after it.
  void Rehearse() try {
    const bool replays = !bounds_.shut_down && !plan_.files.reset;
    TrialServer server(data_, programs_, 0, replays);
    for (const auto& [path, content] : plan_.files.edits)
      content ? server.Replace(path, content()) : server.Remove(path);
    const auto databases = Catalogs(*view_.folder, data_.version, control_).Databases();
    const std::string database = databases.empty() ? "template1" : databases.begin()->second.name;
    const auto logs = server.Run({{database, {"create temp table t as table pg_class"}}});
    for (const std::string& line : logs.front()) {
      if (line.starts_with("ERROR:")) throw Problem("PostgreSQL failed", line);
    }
    plan_.verified =
        fmt::format("On a trial copy, PostgreSQL {}started, and committed a transaction.",
                    replays ? "replayed the WAL, " : "");
  } catch (const Problem& problem) {
    plan_.doubts.push_back({kControlFilePath, "cannot tell whether the server will start",
                            fmt::format("{}. {}", problem.what(), problem.detail())});
  }

  Revival Leave(const std::string& file, const std::string& message, const std::string& hint) {
    plan_.leftovers.push_back({file, message, hint});
    return {.leftovers = plan_.leftovers};
  }

  // False if it must be left as it is.
  bool PlanForAPrimary() {
    WalArchives archives;
    for (const NamedArchive& one : sources_.archives) archives.push_back(one.archive);
    const ReplayableWal wal = FindReplayableWal(archives, control_, data_.version);
    if (sources_.command && !sources_.command->breakdown().empty())
      throw Problem("the restore command failed", sources_.command->breakdown());
    const Census census = TakeCensus(view_, budget_);
    if (!census.is_complete) {
      Leave("base", "not every table can be read, so nothing tells how far the cluster had got",
            fmt::format("\"{}\" names those.", Invocation(data_, "check --deep")));
      return false;
    }
    const bool stopped_cleanly = bounds_.shut_down && census.highest_lsn <= control_.checkpoint;
    if (!wal.has_checkpoint) {
      return (stopped_cleanly ||
              MayLose(IsOfNothing()
                          ? "pg_control is lost, and no folder has WAL to make it from"
                          : fmt::format("no source has the WAL from {} on, which replay needs",
                                        wal::LocationText(control_.redo)),
                      census)) &&
             Reset(census);
    }
    const bool is_whole =
        census.highest_lsn <= wal.end && !Precedes(wal.next_xid, census.right.next_xid);
    const std::string shortfall = fmt::format(
        "the WAL ends at {}, and the files are of a later time", wal::LocationText(wal.end));
    if (!bounds_.shut_down) {
      if (!is_whole && !MayLose(shortfall, census)) return false;
      PutBack(wal, is_whole);
      if (!is_whole) LeaveReplay();
      return true;
    }
    // Whoever ran pg_resetwal has given up the WAL already.
    if (!stopped_cleanly || census.right != NextEntries::Of(control_))
      return (bounds_.IsFreshFromAReset() || MayLose(shortfall, census)) && Reset(census);
    PutBack(wal, true);
    return true;
  }

  std::string ChangedTables(const Census& census) const {
    ClusterEvidence evidence(view_, bounds_, {.time = std::chrono::minutes(1)});
    std::vector<std::string> names;
    const std::vector<Table>& tables = evidence.tables().all();
    for (const bool of_the_catalog : {false, true}) {
      for (const Table& table : tables) {
        if (census.changed.contains(table.file) &&
            (table.name.schema == "pg_catalog") == of_the_catalog)
          names.push_back(table.Text());
      }
    }
    const size_t more = names.size() - std::min(names.size(), kMostChangedTables);
    names.resize(names.size() - more);
    if (names.empty()) return "No table has a page from after the checkpoint";
    return fmt::format("These may be inconsistent, and so may any index: {}{}",
                       fmt::join(names, ", "), more > 0 ? fmt::format(" and {} more", more) : "");
  }

  bool MayLose(const std::string& why, const Census& census) {
    loss_ = IsOfNothing()
                ? "If the server had crashed, commits are lost, and any table may be inconsistent."
                : fmt::format("Commits are lost. {}.", ChangedTables(census));
    if (options_.accepts_loss) return true;
    Leave(wal_folder_, why,
          fmt::format(
              "Name any archive, standby or backup that has more, with --from{}, "
              "or restore from a backup. If there is none, \"{} --accept-loss --apply\" goes on "
              "without it. {}",
              IsOfNothing() ? "" : " or --restore-command", RepairInvocation(data_), loss_));
    return false;
  }

  void LeaveReplay() {
    plan_.next = fmt::format("{} && {} --accept-loss --apply", programs_.ReplayCommand(),
                             RepairInvocation(data_));
    Leave(wal_folder_, "the counters can be set only once the WAL has been replayed",
          fmt::format("Let no client in, and run \"{}\".", plan_.next));
  }

  void MakeWalFolder() {
    for (const std::string name : {"/archive_status", "/summaries"}) {
      const bool is_wanted = name != "/summaries" || data_.version >= kPostgres17;
      if (is_wanted &&
          (!view_.folder->Stat(wal_folder_) || !view_.folder->Stat(wal_folder_ + name)))
        plan_.files.directories.push_back(wal_folder_ + name);
    }
  }

  void PutBack(const ReplayableWal& wal, bool is_whole) {
    if (wal.borrowed.empty()) return;
    MakeWalFolder();
    std::set<std::string> from;
    for (const auto& [name, file] : wal.borrowed) {
      const NamedArchive& source = sources_.archives.at(file.archive);
      from.insert(source.kind == NamedArchive::Kind::kCommand ? source.name
                                                              : fmt::format("{:?}", source.name));
      const auto read = [archive = source.archive, name = file.name] {
        const std::shared_ptr<File> opened = archive->Open(name);
        if (!opened)
          throw Problem(fmt::format("a source no longer has {}", name), "", "Run this again.");
        return ReadWhole(*opened);
      };
      plan_.files.edits.push_back({wal_folder_ + "/" + name, read});
    }
    plan_.steps.push_back(
        {"wal", wal_folder_,
         fmt::format("put {} of WAL back, from {}. It is sound up to {}{}{}",
                     Counted(wal.borrowed.size(), "file"), fmt::join(from, " and "),
                     wal::LocationText(wal.end),
                     wal.last_commit_time
                         ? ", with a last commit at " + wal::TimeText(*wal.last_commit_time)
                         : "",
                     bounds_.shut_down ? "" : ". Any later commit is lost"),
         is_whole ? "" : loss_});
  }

  // The server reads the page of its next entry, and rows may name those before it.
  void AddPagesUpTo(Slru slru, WideEntry from, WideEntry next) {
    const uint64_t span = std::min(Steps(slru, from, next), kMostPagesAdded * EntriesPerPage(slru));
    std::map<SegmentId, PageNumber> last_pages;
    for (uint64_t back = 1; back <= std::max<uint64_t>(span, next % EntriesPerPage(slru) != 0);
         back += (next - back) % EntriesPerPage(slru) + 1) {
      const PageId page = PageHolding(slru, next - back);
      last_pages.try_emplace(page.segment, page.page);
    }
    for (const auto& [segment, page] : last_pages) {
      Bytes content = view_.survey->Read(segment, 0, kSegmentBytes);
      if (content.size() >= (page + 1) * kPageBytes) continue;
      content.resize((page + 1) * kPageBytes);
      segments_[segment] = std::move(content);
    }
  }

  // The outcomes went with the WAL. VACUUM fails for ever where a row and pg_xact disagree.
  void SettleOpenXids(const Census& census) {
    const Xid end = bounds_.oldest_prepared.value_or(census.right.next_xid);
    const size_t per_segment = kSegmentBytes / kPageBytes * EntriesPerPage(Slru::kXact);
    for (Xid xid = census.first_open; Precedes(xid, end); ++xid) {
      const SegmentId segment = PageHolding(Slru::kXact, xid).segment;
      if (!segments_.contains(segment))
        segments_[segment] = view_.survey->Read(segment, 0, kSegmentBytes);
      Bytes& content = segments_[segment];
      const size_t index = xid % per_segment;
      if (xid < kFirstNormalXid || index >= 4 * content.size() ||
          !GetEntry(Slru::kXact, content, index).Empty())
        continue;
      const size_t place = xid - census.first_open;
      const bool committed =
          place < census.hinted_committed.size() && census.hinted_committed[place];
      PutEntry(Slru::kXact, content, index, committed ? kCommittedValue : kAbortedValue);
    }
  }

  ControlFile WithCounters(const NextEntries& right) const {
    ControlFile fields = control_;
    fields.next_xid_epoch += right.next_xid < fields.next_xid ? 1 : 0;
    fields.next_xid = right.next_xid;
    fields.next_multixact = right.next_multixact;
    fields.next_member = right.next_member;
    fields.state = ClusterState::kShutDown;
    if (control_.oldest_xid_database != 0) return fields;
    // Those were guessed too.
    const auto databases = Catalogs(*view_.folder, data_.version, fields).Databases();
    if (!databases.whole || databases.empty()) return fields;
    fields.oldest_xid = fields.next_xid;
    fields.oldest_multixact = fields.next_multixact;
    for (const auto& [oid, one] : databases) {
      if (one.horizon.xid < kFirstNormalXid) continue;
      if (!Follows(one.horizon.xid, fields.oldest_xid)) {
        fields.oldest_xid = one.horizon.xid;
        fields.oldest_xid_database = oid;
      }
      if (Precedes(one.horizon.multixact, fields.oldest_multixact))
        fields.oldest_multixact = one.horizon.multixact;
    }
    return fields;
  }

  bool Reset(const Census& census) {
    ControlFile fields = WithCounters(census.right);
    if (control_.oldest_xid_database == 0) fields.has_data_checksums = census.has_checksums;
    WalLocation highest = std::max(census.highest_lsn, control_.checkpoint);
    for (const NamedArchive& one : sources_.archives) {
      for (const std::string& name : one.archive->SegmentNames())
        highest = std::max(highest, wal::StartOf(name.substr(0, 24), control_.wal_segment_bytes));
    }
    const bool was_guessed = control_.next_xid == kFirstNormalXid;
    const ServerPrograms::Reset reset = programs_.ResetWal(
        WithFields(view_.control_image, data_.version, fields), was_guessed,
        std::max(TimelineOf(control_), NewestTimeline(*sources_.archives.front().archive)),
        highest);
    plan_.has_new_identity = was_guessed;
    for (const Slru slru : {Slru::kXact, OffsetsSlru(data_.version), MembersSlru(data_.version)}) {
      const WideEntry before = NextEntry(control_, slru);
      const WideEntry next = NextEntry(fields, slru);
      if (Precedes(slru, before, next)) AddPagesUpTo(slru, was_guessed ? next : before, next);
    }
    SettleOpenXids(census);
    for (auto& [segment, content] : segments_) {
      if (content != view_.survey->Read(segment, 0, kSegmentBytes))
        plan_.files.edits.push_back({PathOf(segment, data_.version), Holding(std::move(content))});
    }
    MakeWalFolder();
    // The summariser would wait for ever for the WAL that follows them.
    for (const DirectoryEntry& one : ListIfPossible(*view_.folder, wal_folder_ + "/summaries"))
      plan_.files.edits.push_back({wal_folder_ + "/summaries/" + one.name, nullptr});
    plan_.files.edits.push_back({wal_folder_ + "/" + reset.segment_name, Holding(reset.segment)});
    plan_.files.edits.push_back({kControlFilePath, Holding(reset.control)});
    plan_.files.reset = ParseControlFile(reset.control, data_.version);

    const std::string counters = CountersText(NextEntries::Of(control_), census.right);
    plan_.steps.push_back(
        {"counters", kControlFilePath,
         fmt::format("begin new WAL at {} with pg_resetwal, {}", reset.segment_name,
                     IsOfNothing()
                         ? fmt::format("and make {:?} from the files and rows. The next XID is "
                                       "{}, and its epoch is unknown",
                                       kControlFilePath, fields.next_xid)
                     : counters.empty() ? "with the counters as they are"
                                        : "since " + counters),
         loss_.empty() ? kAfterAReset : loss_ + " Dump the cluster, and load it into a new one."});
    return true;
  }

  const ServerPrograms& programs_;
  const RevivalOptions& options_;
  const DataDirectory data_;
  const Budget budget_{.meter = options_.meter};
  const std::optional<RemadeControl> remade_;
  const ClusterView view_;
  const ControlFile& control_ = view_.control;
  const Bounds bounds_ = FindBounds(view_);
  const NamedSources sources_ = OpenSources(view_, options_.sources);
  const std::string wal_folder_ = wal::Folder(data_.version);

  Revival plan_;
  std::map<SegmentId, Bytes> segments_;  // As a reset is to leave them.
  std::string loss_;                     // Empty if there is none.
};

}  // namespace

// A pg_control that was guessed has another system ID, and so every source fails.
bool NeedsRevival(const Judge& judge) {
  const std::string folder = wal::Folder(judge.view().data.version);
  const bool has_sources = !judge.verdicts().coverage.Has(Unseen::kFailedSource);
  // A link that leads nowhere shows that a volume is not mounted, and the WAL may be on it.
  const auto is_elsewhere = [&](const Finding& one) {
    return one.kind == FindingKind::kBrokenLink && one.file != folder;
  };
  return !judge.view().server_runs &&
         std::ranges::none_of(judge.verdicts().findings, is_elsewhere) &&
         std::ranges::any_of(judge.verdicts().findings, [&](const Finding& one) {
           return one.kind == FindingKind::kWrongCounters ||
                  (has_sources &&
                   (one.kind == FindingKind::kOldWal || one.kind == FindingKind::kLostWal ||
                    (one.kind == FindingKind::kLostFolder && one.file == folder)));
         });
}

bool WaitsForPages(const Revival& revival, const Judge& judge, const RepairPlan& plan) {
  const Bounds& bounds = judge.bounds();
  const bool may_find_more =
      judge.verdicts().is_blocked && bounds.shut_down && !bounds.wal_has_checkpoint;
  return revival.files.reset && (!plan.steps.empty() || may_find_more);
}

Revival PlanRevival(const ClusterView& view, const ServerPrograms& programs,
                    const RevivalOptions& options, const LinkTest& links) {
  Revival revival = Reviver(view, programs, options).Plan();
  std::set<std::string> folders;
  for (const WholeFiles::Edit& edit : revival.files.edits)
    folders.insert(std::filesystem::path(edit.path).parent_path());
  std::vector<Leftover> foreign = ForeignAmong(folders, links);
  return foreign.empty() ? revival : Revival{.leftovers = std::move(foreign)};
}

}  // namespace clogfs
