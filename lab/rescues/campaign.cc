#include "lab/rescues/campaign.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "clogengine/audit/repair/rescue.h"
#include "clogengine/base/problem.h"
#include "clogengine/state/state_folder.h"
#include "fusefs/mounts/owner.h"
#include "iosched/linux_disk.h"
#include "lab/rescues/obstacle.h"
#include "lab/rescues/truth.h"

namespace clogfs::lab::rescues {
namespace {

using Counts = std::map<std::string, uint64_t>;

void RequireNoError(const Path& data, const SourceOptions& sources, const std::string& when) {
  Judge judge(ViewOfFolder(data), {.evidence = {.sources = sources}});
  if (judge.JudgeCluster().Count(Severity::kError) == 0) return;
  throw Problem(fmt::format("check --deep finds an error in \"{}\" {}", data.native(), when),
                judge.verdicts().findings.front().message + ".");
}

// What one run of "repair --apply" comes to.
struct RepairResult {
  bool Has(FindingKind kind) const {
    return std::ranges::count(verdicts.findings, kind, &Finding::kind) > 0;
  }
  bool ExitsWithZero() const { return plan.leftovers.empty() && !was_cut_off; }

  Verdicts verdicts;
  RepairPlan plan;
  bool was_cut_off = false;
};

class Trial {
 public:
  // The obstacles have dice of their own, so that they change no other choice of a seed.
  Trial(const Past& past, const Path& folder, Dice& dice, uint64_t seed, Counts& counts)
      : past_(past),
        data_(FindDataDirectory(past.cluster->data())),
        folder_(folder),
        dice_(dice),
        obstacle_dice_(~seed),
        counts_(counts),
        truth_(past) {}

  void RequireNoFalseAlarm() const {
    SourceOptions all{{past_.impostors.begin(), past_.impostors.end()}};
    all.paths.insert(all.paths.end(), past_.backups.begin(), past_.backups.end());
    all.paths.push_back(past_.archive);
    RequireNoError(data_.path, all, "before any damage");
    for (const Path& backup : past_.backups)
      RequireNoError(backup, {{past_.archive.native(), data_.path}}, "as it was taken");
  }

  void RunRound(bool is_last) {
    const bool whole_wal = is_last || dice_.Percent(35);
    const Sabotage sabotage(past_, folder_ / "taken", whole_wal, dice_);
    RescueOptions options{.sources = sabotage.sources(),
                          .allow_stale = !whole_wal && dice_.Percent(15)};
    if (!whole_wal && dice_.Percent(30)) options.assume = kAbortedValue;
    // A server may leave out commit times, so an old file of them is only in doubt.
    for (const SegmentId segment : sabotage.damaged()) {
      if (segment.slru == Slru::kCommitTs) options.wanted.segments.push_back(segment);
    }
    Obstacle obstacle(past_, folder_ / "aside", obstacle_dice_);
    const std::string_view obstacle_name = obstacle.Name();
    try {
      const SlruFiles damaged = ReadSlrus(data_.path, data_.version);
      has_assumed_ = false;
      if (obstacle.kind() != Obstacle::Kind::kNone) RunInto(obstacle, sabotage, options, damaged);
      RunFreely(obstacle, sabotage, options, whole_wal);
      Undo(damaged);
    } catch (const Problem& problem) {
      throw Problem(problem.what(),
                    fmt::format("{} The round had {}. Its obstacle was {}. Its sources were {} {}.",
                                problem.detail(), fmt::join(sabotage.deeds(), ", "), obstacle_name,
                                fmt::join(sabotage.sources().paths, ", "),
                                sabotage.sources().restore_command));
    }
    ++counts_["rounds"];
    counts_["rounds with whole WAL"] += whole_wal;
    ++counts_[fmt::format("obstacle: {}", obstacle_name)];
    for (const std::string& deed : sabotage.deeds())
      ++counts_["sabotage: " + deed.substr(0, deed.find(':'))];
  }

 private:
  RepairResult Repair(RescueOptions options, const Obstacle& obstacle) {
    const AsOwner as_owner(data_);
    const ClusterView view = ViewOfFolder(data_.path);
    SystemClock clock;
    const std::unique_ptr<Disk> disk = obstacle.MakeDisk();
    Repairer repairer(view, *disk, clock);
    options.sources = obstacle.Spoilt(options.sources);
    Rescue rescue([this] { return ViewOfFolder(data_.path); }, options, repairer);
    RepairResult result{rescue.judge().verdicts(), rescue.plan()};
    const auto [by_wal, by_backups, by_hints] = truth_.RequireProofs(rescue.judge());
    counts_["entries proven by the WAL, and right"] += by_wal;
    counts_["entries proven by backups, and right"] += by_backups;
    counts_["entries proven by hint bits, and right"] += by_hints;
    if (result.verdicts.is_blocked && !result.plan.steps.empty())
      throw Problem("a refused repair has steps");
    try {
      rescue.Apply();
    } catch (const std::system_error&) {
      if (obstacle.kind() != Obstacle::Kind::kInterruption) throw;
      result.was_cut_off = true;
    }
    return result;
  }

  // Leaves the files as they were, but for what an interrupted repair has done.
  void RunInto(Obstacle& obstacle, const Sabotage& sabotage, const RescueOptions& options,
               const SlruFiles& damaged) {
    const RepairResult result = Repair(options, obstacle);
    const Coverage& coverage = result.verdicts.coverage;
    const bool has_written = ReadSlrus(data_.path, data_.version) != damaged;
    // After a crash, replay may be about to write the table anew.
    if (obstacle.HidesRows() &&
        (coverage.HasAllRows() || (!past_.crashed && result.ExitsWithZero())))
      throw Problem("a table that cannot be read goes unnoticed");
    for (const SegmentVerdict& step : result.plan.steps) {
      const bool guesses =
          step.tally.unknown > 0 && step.segment.slru != Slru::kCommitTs && !options.assume;
      if (obstacle.HidesRows() && guesses)
        throw Problem("unknown entries are written though a table cannot be read");
    }
    if (obstacle.kind() == Obstacle::Kind::kFailingSource) {
      const bool was_wanted = !coverage.wal.value().gap.empty();
      if (was_wanted && !result.Has(FindingKind::kFailedSource))
        throw Problem("a source that failed goes unnoticed");
      if (result.Has(FindingKind::kFailedSource) && (has_written || result.ExitsWithZero()))
        throw Problem("a repair goes on though a source has failed");
    }
    obstacle.Remove();
    if (result.was_cut_off) {
      Judge judge(ViewOfFolder(data_.path), {.evidence = {.time = std::chrono::seconds(0)}});
      const bool refuses = std::ranges::count(judge.JudgeForAStart().findings,
                                              FindingKind::kUnfinishedRepair, &Finding::kind) > 0;
      const bool is_whole =
          UndoFolder(judge.view().folder->OpenDirectory("global"), data_.version).Progress() ==
          RepairProgress::kFinished;
      if (has_written && !refuses && !is_whole)
        throw Problem("a server may start on half a repair");
      has_assumed_ = has_written && options.assume && result.verdicts.tally.needed > 0;
      ++counts_["repairs cut off"];
      return;
    }
    RequireRowsIfDone(result, sabotage, options);
    Undo(damaged);
  }

  void RunFreely(const Obstacle& none, const Sabotage& sabotage, RescueOptions options,
                 bool whole_wal) {
    RepairResult result = Repair(options, none);
    // It cannot know that the WAL is whole. Whoever does can say that the WAL is right.
    const bool was_in_doubt =
        whole_wal && past_.crashed && result.Has(FindingKind::kDoubtedOutcome);
    if (was_in_doubt) {
      if (result.ExitsWithZero()) throw Problem("a repair that cannot tell exits with 0");
      ++counts_["rounds that cannot tell a flipped bit from lost WAL, and say so"];
      options.assume = kAbortedValue;
      result = Repair(options, none);
      options.assume.reset();
    }
    for (const SegmentVerdict& one : result.verdicts.segments) {
      // A segment from before the oldest entry is wanted back whole.
      const bool has_skipped = result.Has(FindingKind::kRemoved) &&
                               PageHolding(Slru::kCommitTs, past_.first_xid).segment == one.segment;
      const uint64_t skipped = has_skipped ? past_.first_xid - EntriesOf(one.segment).first : 0;
      if (!whole_wal || one.tally.unknown <= skipped + (was_in_doubt ? one.tally.needed : 0))
        continue;
      throw Problem(fmt::format("{} entries of {:?} are unknown with whole WAL", one.tally.unknown,
                                PathOf(one.segment, data_.version)),
                    result.verdicts.sources.front().remark);
    }
    if (whole_wal && !result.ExitsWithZero())
      throw Problem("a fault is left with whole WAL", result.plan.leftovers.front().message + ".");
    counts_["rounds refused, since rows need unknown entries"] += result.verdicts.is_blocked;
    counts_["entries left unknown"] += result.verdicts.tally.unknown;
    RequireRowsIfDone(result, sabotage, options);
    if (!whole_wal) return;
    RequireNoError(data_.path, sabotage.sources(), "after the repair");
    // After a crash, the files lack what recovery will bring.
    if (!past_.crashed) truth_.RequireFiles(ViewOfFolder(data_.path).control);
  }

  // Exit status 0 means that a server shows the right rows, unless the user has taken a risk. No
  // program can see a change that leaves a possible file, where nothing else tells of the entry.
  // Then the last lines must have said that they went unchecked.
  void RequireRowsIfDone(const RepairResult& result, const Sabotage& sabotage,
                         const RescueOptions& options) {
    if (!result.ExitsWithZero() || options.allow_stale || has_assumed_ ||
        (options.assume && result.verdicts.tally.needed > 0))
      return;
    const std::string wrong = truth_.WrongRows(folder_ / "server");
    if (wrong.empty()) {
      ++counts_["repairs with exit status 0, and the right rows"];
    } else if (sabotage.MayLeaveNoTrace() && result.verdicts.coverage.unverified_entries > 0) {
      ++counts_["repairs with exit status 0, and a wrong entry among those declared unchecked"];
    } else {
      throw Problem("after exit status 0 the server sees other rows", wrong);
    }
  }

  void Undo(const SlruFiles& damaged) const {
    const AsOwner as_owner(data_);
    const ClusterView view = ViewOfFolder(data_.path);
    SystemClock clock;
    const std::unique_ptr<Disk> disk = MakePoolDisk();
    Repairer repairer(view, *disk, clock);
    repairer.Undo(repairer.PlanUndo());
    if (ReadSlrus(data_.path, data_.version) != damaged)
      throw Problem("the undo leaves other files");
    remove_all(Path(data_.path) / "global" / kStateFolder);
  }

  const Past& past_;
  const DataDirectory data_;
  const Path folder_;
  Dice& dice_;
  Dice obstacle_dice_;
  Counts& counts_;
  const Truth truth_;
  bool has_assumed_ = false;  // A run that was cut off has written what --unknown told it to.
};

}  // namespace

void RunRescues(const RescueCampaign& campaign, const Path& scratch, std::ostream& out) {
  Counts counts;
  for (uint64_t seed = campaign.seed; seed < campaign.seed + campaign.clusters; ++seed) {
    const Path folder = scratch / std::to_string(seed);
    MakeClusterFolder(folder);
    Dice dice(seed);
    try {
      const Past past = LivePast(campaign.postgres, folder, dice);
      out << fmt::format("PostgreSQL {}, seed {}: {}", campaign.postgres.version.Name(), seed,
                         fmt::join(past.events, ", "))
          << std::endl;
      for (const std::string& event : past.events) ++counts["past: " + event];
      Trial trial(past, folder, dice, seed, counts);
      trial.RequireNoFalseAlarm();
      for (uint64_t round = 1; round <= campaign.rounds; ++round)
        trial.RunRound(round == campaign.rounds);
    } catch (const std::exception& error) {
      throw Problem(
          error.what(), Problem::From(error).detail(),
          fmt::format(
              "To repeat it: clogfs-lab rescues --bindir {} --seed {} --clusters 1 --rounds {}",
              campaign.postgres.bindir.native(), seed, campaign.rounds));
    }
    remove_all(folder);
  }
  out << "\n";
  for (const auto& [what, count] : counts) out << fmt::format("{:>11}  {}\n", count, what);
  out << "\nNo proven entry was wrong, and with whole WAL none was unknown.\n";
}

}  // namespace clogfs::lab::rescues
