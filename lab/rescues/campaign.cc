#include "lab/rescues/campaign.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "clogengine/audit/cluster/native_survey.h"
#include "clogengine/audit/deep_check.h"
#include "clogengine/audit/repair/repairer.h"
#include "clogengine/audit/rescue.h"
#include "clogengine/base/problem.h"
#include "clogengine/state/state_folder.h"
#include "fusefs/mounts/owner.h"
#include "iosched/linux_disk.h"
#include "lab/rescues/load.h"
#include "lab/rescues/sabotage.h"

namespace clogfs::lab::rescues {
namespace {

using Counts = std::map<std::string, uint64_t>;

ClusterView ViewOfFolder(const Path& data) {
  return ViewNativeFiles(FindDataDirectory(data), OpenLinuxDirectory(data), RocksDbOpener(data),
                         false);
}

CheckReport CheckAll(const ClusterView& view) {
  return Check(view, RocksDbOpener(view.data.path), SlrusOf(view.data.version));
}

void RequireNoError(const Path& data, const OutsideWishes& sources, const std::string& when) {
  const ClusterView view = ViewOfFolder(data);
  CheckReport report = CheckAll(view);
  CheckDeeply(view, sources, {}, report);
  if (report.Count(Severity::kError) == 0) return;
  throw Problem(fmt::format("check --deep finds an error in \"{}\" {}", data.native(), when),
                report.findings.front().message + ".");
}

std::string SkippedBy(Evidence& evidence) {
  std::string text;
  for (const PassedOver& one : evidence.passed_over().named) text += " " + one.message + ".";
  return text;
}

class Trial {
 public:
  Trial(const Past& past, const Path& folder, Dice& dice, Counts& counts)
      : past_(past),
        data_(FindDataDirectory(past.cluster->data())),
        folder_(folder),
        dice_(dice),
        counts_(counts),
        truth_(ReadSlrus(past.truth, data_.version)) {}

  void RequireNoFalseAlarm() const {
    OutsideWishes all{{past_.impostors.begin(), past_.impostors.end()}};
    all.paths.insert(all.paths.end(), past_.backups.begin(), past_.backups.end());
    all.paths.push_back(past_.archive);
    RequireNoError(data_.path, all, "before any damage");
    for (const Path& backup : past_.backups) {
      RequireNoError(backup, {{past_.archive.native(), data_.path}}, "as it was taken");
    }
  }

  // The last round is left in place, for a server to judge.
  void RunRound(bool is_last) {
    const bool whole_wal = is_last || dice_.Percent(35);
    const Sabotage sabotage(past_, folder_ / "taken", whole_wal, dice_);
    try {
      const SlruFiles damaged = ReadSlrus(data_.path, data_.version);
      Repair(sabotage, whole_wal);
      is_last ? AskTheServer() : Undo(damaged);
    } catch (const Problem& problem) {
      throw Problem(problem.what(), fmt::format("{} The round had {}. Its sources were {} {}.",
                                                problem.detail(), fmt::join(sabotage.deeds(), ", "),
                                                fmt::join(sabotage.sources().paths, ", "),
                                                sabotage.sources().restore_command));
    }
    ++counts_["rounds"];
    counts_["rounds with whole WAL"] += whole_wal;
    for (const std::string& deed : sabotage.deeds())
      ++counts_["sabotage: " + deed.substr(0, deed.find(':'))];
  }

 private:
  // An abort and no outcome come to the same. A server can leave out a commit time, and before 14
  // the offset of a multixact that a crash cut off.
  bool IsTrue(SegmentId segment, uint32_t index, EntryValue value) const {
    const auto file = truth_.find(segment);
    const EntryValue truth =
        file == truth_.end() ? EntryValue() : GetEntry(segment.slru, file->second, index);
    if (segment.slru == Slru::kXact)
      return (value == kCommittedValue) == (truth == kCommittedValue);
    if (value.Empty() || !truth.Empty()) return value == truth || (value.Empty() && truth.Empty());
    const clogfs::Entry entry = EntriesOf(segment).first + index;
    if (segment.slru != Slru::kCommitTs) return IsOffsets(segment.slru);
    return IsTrue(PageHolding(Slru::kXact, entry).segment, entry % EntriesPerSegment(Slru::kXact),
                  kCommittedValue);
  }

  Problem Wrong(const char* what, SegmentId segment, uint32_t index, EntryValue value) const {
    return Problem(
        fmt::format("{} {} of \"{}\" {}", EntryNoun(segment.slru), EntriesOf(segment).first + index,
                    PathOf(segment, data_.version), what),
        fmt::format("It has {} and {}.", value.main, value.extra));
  }

  void Repair(const Sabotage& sabotage, bool whole_wal) {
    const AsOwner as_owner(data_);
    const ClusterView view = ViewOfFolder(data_.path);
    const CheckReport report = CheckAll(view);
    // Nothing shows that a file of commit times is an old one, where a server may leave them out.
    // And a restore command is followed only as far back as the damage that is known.
    RepairWishes named;
    const bool fetches = !sabotage.sources().restore_command.empty();
    for (const SegmentId segment : sabotage.damaged()) {
      if (segment.slru == Slru::kCommitTs || fetches) named.segments.push_back(segment);
    }
    Sources sources(view, RocksDbOpener(data_.path));
    RepairPlan plan = PlanRepair(view, report, sources, named);
    std::map<SegmentId, Rebuilt> results;
    RescueWishes wishes{.outside = sabotage.sources(),
                        .use_unproven = !whole_wal && dice_.Percent(15)};
    if (!whole_wal && dice_.Percent(30)) wishes.assume = kAbortedValue;
    wishes.observe = [&](SegmentId segment, const Rebuilt& rebuilt) { results[segment] = rebuilt; };
    Rescue rescue(view, report, sources, wishes, {}, plan);

    for (const auto& [segment, rebuilt] : results)
      RequireProofsTrue(segment, rebuilt, rescue.evidence());
    if (whole_wal && (rescue.tally().unknown > 0 || !plan.leftovers.empty())) {
      throw Problem(fmt::format("{} entries are unknown with whole WAL", rescue.tally().unknown),
                    (plan.leftovers.empty() ? "" : plan.leftovers.front().message + ". ") +
                        rescue.evidence().sources().front().remark + SkippedBy(rescue.evidence()));
    }
    if (rescue.blocked() && !plan.steps.empty()) throw Problem("a refused repair has steps");
    counts_["rounds refused, since rows need unknown entries"] += rescue.blocked();
    counts_["entries left unknown"] += rescue.tally().unknown;

    SystemClock clock;
    const std::unique_ptr<Disk> disk = MakePoolDisk();
    Repairer(view, *disk, clock).Apply(plan, sources);
    if (!whole_wal) return;
    RequireNoError(data_.path, sabotage.sources(), "after the repair");
    // After a crash, the files lack what recovery will bring.
    if (!past_.crashed) RequireFilesTrue(view.control);
  }

  void RequireProofsTrue(SegmentId segment, const Rebuilt& rebuilt, const Evidence& evidence) {
    std::array<uint64_t, 3> by_kind{};
    for (const PageNumber page : Numbers(rebuilt.rewritten)) {
      const uint32_t per_page = EntriesPerPage(segment.slru);
      for (uint32_t i = page * per_page; i < (page + 1) * per_page && i < rebuilt.bases.size();
           ++i) {
        if (rebuilt.bases[i] >= kAsInTheFile) continue;
        const EvidenceSource& source = evidence.sources().at(rebuilt.bases[i]);
        if (source.standing != EvidenceSource::Standing::kProves) continue;
        const EntryValue value = GetEntry(segment.slru, rebuilt.content, i);
        if (!IsTrue(segment, i, value))
          throw Wrong(("is wrongly proven by " + source.name).c_str(), segment, i, value);
        ++by_kind.at(static_cast<size_t>(source.kind));
      }
    }
    counts_["entries proven by the WAL, and right"] += by_kind[0];
    counts_["entries proven by backups, and right"] += by_kind[1];
    counts_["entries proven by hint bits, and right"] += by_kind[2];
  }

  void RequireFilesTrue(const ControlFile& control) const {
    SlruFiles files = ReadSlrus(data_.path, data_.version);
    const WideEntry oldest_member =
        OffsetIn(truth_, control.oldest_multixact).value_or(control.next_member);
    for (const auto& [segment, content] : truth_) {
      const Slru slru = segment.slru;
      const WideEntry oldest = IsMembers(slru)       ? oldest_member
                               : IsOffsets(slru)     ? control.oldest_multixact
                               : slru == Slru::kXact ? control.oldest_xid
                                                     : control.oldest_commit_ts_xid;
      const WideEntry first = EntriesOf(segment).first;
      if (files[segment] == content) continue;
      for (uint32_t i = 0; i < PagesIn(content.size()) * EntriesPerPage(slru); ++i) {
        if (Steps(slru, oldest, first + i) >= Steps(slru, oldest, NextEntry(control, slru)) ||
            Wrapped(slru, first + i) < 3)
          continue;
        const EntryValue value = GetEntry(slru, files[segment], i);
        // No row leads to an entry that the server left empty.
        if (slru != Slru::kXact && GetEntry(slru, content, i).Empty()) continue;
        if (!IsTrue(segment, i, value)) throw Wrong("is wrong after the repair", segment, i, value);
      }
    }
  }

  std::optional<WideEntry> OffsetIn(const SlruFiles& files, clogfs::Entry multixact) const {
    const Slru slru = OffsetsSlru(data_.version);
    const auto file = files.find(PageHolding(slru, multixact).segment);
    if (file == files.end()) return std::nullopt;
    return GetEntry(slru, file->second, multixact % EntriesPerSegment(slru)).main;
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

  void AskTheServer() const {
    Cluster& cluster = *past_.cluster;
    cluster.Start();
    const std::string digest = DigestOfTables(cluster);
    cluster.Connect().Query("vacuum freeze");
    cluster.Stop();
    if (digest == past_.digest) return;
    throw Problem("the server sees other rows",
                  fmt::format("It has {}, not {}.", digest, past_.digest));
  }

  const Past& past_;
  const DataDirectory data_;
  const Path folder_;
  Dice& dice_;
  Counts& counts_;
  const SlruFiles truth_;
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
      Trial trial(past, folder, dice, counts);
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
