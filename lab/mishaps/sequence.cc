#include "lab/mishaps/sequence.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "clogengine/base/problem.h"
#include "clogengine/pg/segment.h"
#include "lab/mishaps/clogfs_operator.h"
#include "lab/mishaps/files.h"
#include "lab/mishaps/load.h"
#include "lab/mishaps/primary.h"
#include "lab/mishaps/refusal.h"

namespace clogfs::lab::mishaps {
namespace {

using Names = std::set<std::string>;

Content ContentOf(const Segments& segments, const std::string& name) {
  const auto found = segments.find(name);
  return found == segments.end() ? Content() : found->second;
}

Names Differing(const Segments& one, const Segments& other) {
  Names names;
  for (const Segments* side : {&one, &other}) {
    for (const auto& [name, content] : *side) {
      if (ContentOf(one, name) != ContentOf(other, name)) names.insert(name);
    }
  }
  return names;
}

PageSet DifferingPages(const Content& one, const Content& other) {
  PageSet pages;
  for (PageNumber page = 0; page < kPagesPerSegment; ++page)
    pages[page] = PageOf(one.value_or(""), page) != PageOf(other.value_or(""), page);
  return pages;
}

bool NamesAny(const std::string& message, const Names& files) {
  return std::any_of(files.begin(), files.end(),
                     [&](const std::string& file) { return message.find(file) != message.npos; });
}

Content Harmed(std::string content, Harm harm, bool last_page_only) {
  const size_t last_page = content.size() - std::min<size_t>(content.size(), kPageBytes);
  if (harm == Harm::kDelete) return std::nullopt;
  if (harm == Harm::kCut) return content.substr(0, last_page);
  const size_t from = last_page_only ? last_page : 0;
  const size_t count = content.size() - from;
  return content.replace(from, count, count, harm == Harm::kZeros ? '\0' : '\x55');
}

class Sequence {
 public:
  Sequence(const Plan& plan, const Origins& origins, const Path& clogfs, const Path& scratch,
           Journal journal)
      : plan_(plan),
        journal_(journal),
        native_(origins.postgres, scratch / "native"),
        subject_(origins.postgres, scratch / "clogfs"),
        operator_(clogfs, subject_, [this](const std::string& text) { Tell(text); }),
        load_(origins, native_, subject_, known_.truth) {
    for (const Cluster* twin : {&native_, &subject_}) {
      RunOrThrow(
          {{"cp", "-a", plan.at_segment_end ? origins.near_segment_end : origins.near_page_end,
            twin->data()}});
      if (plan.minimal_wal) twin->Configure({{"wal_level", "minimal"}});
      if (plan.commit_times) twin->Configure({{"track_commit_timestamp", "on"}});
    }
  }

  void Run() {
    for (auto action = plan_.actions.begin(); action != plan_.actions.end(); ++action) {
      try {
        Do(*action);
      } catch (const NativeFailure& failure) {
        Tell(failure.what());
        load_.MoveTo(native_, subject_);
        // The twins may be out of step, and only a whole restore brings them together again.
        StopBoth(Verb::kKillServer);
        action = std::find_if(action, plan_.actions.end(), [&](const Action& later) {
          return later.verb == Verb::kRestore && snapshots_.contains(later.snapshot);
        });
        if (action == plan_.actions.end()) return CompareWhatIsLeft();
        Count("the native twin failed, and was restored");
        Do(*action);
      }
    }
    Count("ended with the rows compared");
  }

 private:
  // What goes into a snapshot with the files, and comes back with them.
  struct Knowledge {
    Truth truth{Origins::FirstRows()};
    Names damaged;
  };

  struct RightFile {
    std::string name;
    Content native;
    Content subject;
    bool current = false;  // No server has run since it was put aside.
  };

  void Tell(const std::string& text) {
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) journal_.story << "      " << line << "\n";
    journal_.story.flush();
  }

  void Count(const std::string& outcome) {
    Tell("(" + outcome + ")");
    journal_.events << "outcome " << outcome << std::endl;
  }

  void Do(const Action& action) {
    journal_.story << "  " << action.Description() << std::endl;
    if (Perform(action)) {
      journal_.events << "action " << action.Name() << std::endl;
      if (action.linger && MayWriteBeneathMounts(action)) operator_.Linger();
    } else {
      Tell("(does not apply)");
    }
  }

  bool MayWriteBeneathMounts(const Action& action) const {
    switch (action.verb) {
      case Verb::kEvict:
        return operator_.Bypassed();
      case Verb::kRestore:
      case Verb::kRestorePart:
      case Verb::kHarm:
      case Verb::kBringRightFile:
        return true;
      default:
        return false;
    }
  }

  // Returns false if there was nothing to do it to.
  bool Perform(const Action& action) {
    Dice dice(action.seed);
    switch (action.verb) {
      case Verb::kRun:
      case Verb::kStartOnMounts:
      case Verb::kStartWithoutClogfs:
      case Verb::kStartPastMounts:
        Open(action, dice);
        break;
      case Verb::kWork:
        load_.Work(dice);
        break;
      case Verb::kEvict:
        Evict(action.far);
        break;
      case Verb::kCheckpoint:
        load_.Checkpoint();
        break;
      case Verb::kRead:
        CompareRows();
        break;
      case Verb::kFreeze:
        CountTruncation([&] { load_.Freeze(); });
        break;
      case Verb::kStop:
      case Verb::kStopImmediately:
      case Verb::kKillServer:
      case Verb::kKillDaemonAndServer:
        StopBoth(action.verb);
        break;
      case Verb::kSnapshot:
        Snapshot(action);
        break;
      case Verb::kRestore:
      case Verb::kRestorePart:
      case Verb::kFinishRestore:
        return Restore(action);
      case Verb::kHarm:
        return DoHarm(action, dice);
      case Verb::kBringRightFile:
        return BringRightFile(action.beneath, dice.Percent(70));
      case Verb::kStalePidFile:
        native_files_.LeaveStalePidFile();
        subject_files_.LeaveStalePidFile();
        break;
      case Verb::kMount:
        operator_.Mount();
        break;
      case Verb::kMountAndUnmount:
        operator_.Mount();
        [[fallthrough]];
      case Verb::kUnmount:
        operator_.Unmount();
        break;
      case Verb::kKillDaemon:
        operator_.KillDaemon();
        break;
      case Verb::kKillWorker:
        return operator_.KillAndAwaitReplacement(Victim::kWorker);
      case Verb::kKillKeeper:
        return operator_.KillAndAwaitReplacement(Victim::kKeeper);
      case Verb::kKillDaemonAndUnmount:
        return operator_.KillDaemonAndUnmount();
      case Verb::kAttach:
        return operator_.Attach([&] { load_.Checkpoint(); },
                                [&](const std::string& said) {
                                  return NamesAny(said, known_.damaged) ||
                                         NamesAny(said, put_on_purpose_);
                                });
      case Verb::kUpgrade:
        return operator_.Upgrade();
      case Verb::kSidecarMount:
        if (operator_.MountFromSidecar().exit_code != 0) Count("a sidecar's mount was refused");
        break;
      case Verb::kCheckAndRepair:
      case Verb::kSidecarCheckAndRepair:
        CheckAndRepair(action.verb == Verb::kSidecarCheckAndRepair);
        break;
    }
    return true;
  }

  void Open(const Action& start, Dice& dice) {
    for (const Cluster* twin : {&native_, &subject_})
      ForceAutovacuum(*twin, start.opening == Opening::kAutovacuum);
    // A primary that was copied from damaged files would pass the damage on in its WAL.
    if (start.opening == Opening::kStandby && known_.damaged.empty())
      return FollowAndPromote(start.verb, dice);
    if (start.opening != Opening::kAutovacuum) return StartBoth(start.verb);
    CountTruncation([&] {
      StartBoth(start.verb);
      load_.AwaitAutovacuum();
    });
    Count("autovacuum froze the tables");
  }

  void CountTruncation(const std::function<void()>& freeze) {
    const size_t before = native_files_.NativeSegments().size();
    freeze();
    if (native_files_.NativeSegments().size() < before) Count("a segment was truncated");
  }

  void FollowAndPromote(Verb how, Dice& dice) {
    Primary of_native(native_);
    Primary of_subject(subject_);
    const auto on_each = [&](const std::function<void(Cluster & twin, Cluster & primary)>& step) {
      try {
        step(native_, of_native.server());
      } catch (const std::runtime_error& error) {
        throw NativeFailure(error.what());
      }
      step(subject_, of_subject.server());
    };
    on_each([](Cluster&, Cluster& primary) {
      if (!primary.AwaitConnections()) throw Problem("a primary does not start", primary.LogTail());
    });
    StartBoth(how);
    for (int round = 0; round < 2; ++round) {
      load_.MoveTo(of_native.server(), of_subject.server());
      load_.Work(dice);
      if (dice.Percent(60)) load_.Checkpoint();
      if (dice.Percent(40)) load_.Evict(false);
      load_.Work(dice);
      const bool restart_point = dice.Percent(60);
      on_each([&](Cluster& twin, Cluster& primary) {
        twin.CatchUpWith(primary);
        if (restart_point) twin.Connect().Query("checkpoint");
      });
      if (round > 0 || dice.Percent(50)) break;
      StopBoth(dice.Percent(50) ? Verb::kStop : Verb::kKillDaemonAndServer);
      StartBoth(how);
      Count("a standby was stopped or killed, and went on");
    }
    load_.MoveTo(native_, subject_);
    on_each([](Cluster& twin, Cluster& primary) {
      primary.Kill();
      twin.Promote();
      twin.Connect().Query("checkpoint");  // Or else the promotion's own would race with a stop.
    });
    Count("a standby was promoted");
  }

  void StartBoth(Verb how) {
    std::optional<RefusalOracle> oracle;
    for (;;) {
      if (!known_.damaged.empty() || !put_on_purpose_.empty()) oracle.emplace(native_);
      native_.Launch();
      if (native_.AwaitConnections()) break;
      if (right_files_.empty()) throw NativeFailure("The native twin does not start.");
      Count("the native twin did not start without the right file");
      BringRightFile(/*beneath=*/true, /*in_place=*/true);
    }
    for (RightFile& file : right_files_) file.current = false;
    // First as the message says, and if that does not do, in spite of the damage.
    for (int attempt = 0;; ++attempt) {
      const std::optional<std::string> refusal = operator_.Start(how, attempt == 2);
      if (!refusal) break;
      if (!NamesAny(*refusal, known_.damaged) && !NamesAny(*refusal, put_on_purpose_)) {
        throw Problem("clogfs's twin stays down, and names no file that was damaged or changed");
      }
      if (attempt == 2) throw Problem("clogfs's twin stays down even with --allow-damage");
      if (attempt == 1) {
        Count("a start took --allow-damage");
        continue;
      }
      const auto reason = oracle.value().WhyRefuse(known_.truth, changed_pages_);
      if (!reason) throw Problem("a start was refused, though no row hangs on the damage");
      Count("a start was refused, and " + *reason);
      FollowHint(*refusal, false);
    }
    if (how == Verb::kRun || how == Verb::kStartOnMounts) {
      std::erase_if(put_on_purpose_,
                    [&](const auto& name) { return !known_.damaged.contains(name); });
    }
  }

  void FollowHint(const std::string& message, bool from_sidecar) {
    const bool accept = NamesAny(message, put_on_purpose_) && NamesAny(message, {"--accept"});
    if (operator_.Repair(accept, from_sidecar).exit_code == 0) {
      Count(accept ? "a file was accepted" : "a repair succeeded");
    }
  }

  void CheckAndRepair(bool from_sidecar) {
    const Outcome checked = operator_.Check(from_sidecar);
    if (subject_.Running()) {
      operator_.Repair(false, from_sidecar);
    } else if (checked.exit_code == 1) {
      FollowHint(checked.out, from_sidecar);
    }
  }

  void StopBoth(Verb how) {
    if (how == Verb::kKillDaemonAndServer) operator_.KillDaemon();
    bool native_is_clean = true;
    for (Cluster* twin : {&native_, &subject_}) {
      if (how == Verb::kStopImmediately) {
        twin->StopImmediately();
      } else if (how != Verb::kStop) {
        twin->Kill();
      } else {
        try {
          twin->Stop();
        } catch (const Problem&) {
          if (twin == &subject_ && native_is_clean) throw;
          native_is_clean = false;
        }
      }
    }
    load_.ForgetSessions();
    operator_.AwaitDepartingDaemon();
    if (!native_is_clean) throw NativeFailure("The native twin did not stop cleanly.");
  }

  void Evict(bool far) {
    const Segments before = native_files_.NativeSegments();
    if (load_.Evict(far)) Count("the XIDs moved on to another page");
    const Names written = Differing(before, native_files_.NativeSegments());
    if (std::any_of(written.begin(), written.end(), [&](auto& name) { return IsXact(name); })) {
      Count("a page of pg_xact was written between checkpoints");
    }
  }

  bool IsXact(const std::string& name) const {
    return name.starts_with(SlruPath(Slru::kXact, native_.postgres().version));
  }

  void Snapshot(Action action) {
    if (!native_files_.Snapshot(action)) throw Problem("could not copy the native twin");
    const Segments before = subject_files_.NativeSegments();
    // A mount may be dead, and a daemon may remove a file of its own during the copy.
    for (int attempt = 0; !subject_files_.Snapshot(action); ++attempt) {
      if (attempt == 3) throw Problem("could not copy clogfs's twin");
      action.beneath = true;
    }
    const Segments copied = subject_files_.SegmentsOfSnapshot(action.snapshot);
    for (const auto& [name, content] : before) {
      if (!copied.contains(name)) throw Problem("a backup of clogfs's twin lacks " + name);
    }
    snapshots_[action.snapshot] = known_;
  }

  bool Restore(const Action& action) {
    const auto snapshot = snapshots_.find(action.snapshot);
    if (snapshot == snapshots_.end()) return false;
    Names changed;
    for (const Files* files : {&native_files_, &subject_files_}) {
      const Segments now = files->NativeSegments();
      const Segments then = files->SegmentsOfSnapshot(action.snapshot);
      for (const std::string& name : Differing(now, then)) {
        changed.insert(name);
        changed_pages_[name] |= DifferingPages(ContentOf(now, name), ContentOf(then, name));
      }
    }
    if (!native_files_.Restore(action)) throw Problem("could not restore the native twin");
    if (!subject_files_.Restore(action)) {
      Count("a restore failed on the mounts, and was repeated without");
      operator_.Unmount();
      if (!subject_files_.Restore(action)) throw Problem("could not restore clogfs's twin");
    }
    operator_.AwaitDepartingDaemon();

    put_on_purpose_.insert(changed.begin(), changed.end());
    if (action.verb == Verb::kRestorePart) {
      known_.truth.Admit(snapshot->second.truth);
      known_.damaged.insert(snapshot->second.damaged.begin(), snapshot->second.damaged.end());
      known_.damaged.merge(changed);
    } else {
      known_ = snapshot->second;
    }
    right_files_.clear();
    return true;
  }

  bool DoHarm(const Action& action, Dice& dice) {
    const Segments native = native_files_.NativeSegments();
    const bool in_xact = action.harm != Harm::kDelete || dice.Percent(70);
    // Of two wrong files neither is the better, though each has some rows right by luck.
    std::vector<std::string> intact;
    for (const auto& [name, content] : native) {
      if (IsXact(name) == in_xact && !known_.damaged.contains(name)) intact.push_back(name);
    }
    const bool old = action.harm == Harm::kOldFile;
    if (intact.empty() || (old && !snapshots_.contains(action.snapshot))) return false;
    const std::string name = intact[dice.Between(0, intact.size() - 1)];
    const bool last_page_only = dice.Percent(30);
    const bool in_place = dice.Percent(70);
    const auto harm = [&](const Files& files) {
      const Content right = ContentOf(files.NativeSegments(), name);
      const Content wrong = old ? ContentOf(files.SegmentsOfSnapshot(action.snapshot), name)
                                : Harmed(right.value_or(""), action.harm, last_page_only);
      changed_pages_[name] |= DifferingPages(right, wrong);
      return files.Put(name, wrong, action.beneath, in_place);
    };
    Tell(name + (last_page_only && action.harm <= Harm::kAllCommitted ? ", its last page" : ""));
    right_files_.push_back({name, native.at(name), ContentOf(subject_files_.NativeSegments(), name),
                            !native_.Running()});
    if (!harm(native_files_)) throw Problem("could not change the native twin");
    if (!harm(subject_files_)) Count("the mounts refused a harmful change");
    known_.damaged.insert(name);
    put_on_purpose_.erase(name);
    return true;
  }

  bool BringRightFile(bool beneath, bool in_place) {
    if (right_files_.empty()) return false;
    const RightFile file = right_files_.back();
    right_files_.pop_back();
    Tell(file.name + (file.current ? "" : ", by now perhaps out of date"));
    changed_pages_[file.name] |=
        DifferingPages(ContentOf(subject_files_.NativeSegments(), file.name), file.subject);
    if (!native_files_.Put(file.name, file.native, true, in_place) ||
        !(subject_files_.Put(file.name, file.subject, beneath, in_place) ||
          subject_files_.Put(file.name, file.subject, true, in_place))) {
      throw Problem("could not bring a file back");
    }
    if (file.current) known_.damaged.erase(file.name);
    put_on_purpose_.insert(file.name);
    return true;
  }

  void CompareRows() {
    const auto [native, subject] = load_.ReadRows();
    std::vector<std::string> worse;
    for (const int row : known_.truth.WorseRows(native, subject)) {
      worse.push_back(fmt::format("{} {}", row, native.contains(row) ? "is missing" : "shows"));
    }
    if (!worse.empty()) {
      throw Problem("clogfs's twin has rows wrong that the native twin has right",
                    fmt::format("Row {}.", fmt::join(worse, ", ")));
    }
    if (known_.truth.Allows(native)) return Count("both twins had every row right");
    Count(native == subject ? "both twins had the same rows wrong"
                            : "clogfs's twin had better rows");
  }

  bool StartsAndCompares() {
    try {
      Do({.verb = Verb::kRun});
      Do({.verb = Verb::kRead});
      return true;
    } catch (const NativeFailure& failure) {
      Tell(failure.what());
      StopBoth(Verb::kKillServer);
      return false;
    }
  }

  void CompareWhatIsLeft() {
    bool compared = StartsAndCompares();
    if (!compared && !snapshots_.empty()) {
      Do({.verb = Verb::kRestore, .snapshot = snapshots_.begin()->first, .copier = Copier::kRsync});
      compared = StartsAndCompares();
    }
    Count(compared ? "ended early with the rows compared, after the native twin failed"
                   : "ended with the native twin down or unreadable");
  }

  const Plan& plan_;
  const Journal journal_;
  Cluster native_;
  Cluster subject_;
  const Files native_files_{native_};
  const Files subject_files_{subject_};
  ClogfsOperator operator_;
  Knowledge known_;
  Load load_;
  std::map<size_t, Knowledge> snapshots_;
  std::vector<RightFile> right_files_;
  // Changed by a restore or by hand, and not since seen by a server under clogfs.
  Names put_on_purpose_;
  PagesByName changed_pages_;  // Likewise, but ever.
};

}  // namespace

void RunSequence(const Plan& plan, const Origins& origins, const Path& clogfs, const Path& scratch,
                 Journal journal) {
  EnterNamespaceForMounts();
  Sequence(plan, origins, clogfs, scratch, journal).Run();
}

}  // namespace clogfs::lab::mishaps
