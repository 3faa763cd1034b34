#include "clogengine/audit/repair/choices.h"

#include <fmt/format.h>

#include "clogengine/audit/evidence/replayable_wal.h"
#include "clogengine/base/problem.h"
#include "clogengine/pg/wal/wal_layout.h"

namespace clogfs {
namespace {

struct Standby {
  std::string path;
  WalLocation end = 0;  // A promotion replays all that it has received.
  std::string fault;    // Empty if its deep check finds no error.
};

// What the primary did from some place on.
struct Sequel {
  std::map<WalLocation, uint64_t> commits_after;
  // The first record after the last sound point that may carry a wrong answer to a standby.
  std::optional<WalLocation> first_act;
};

std::string FaultOf(const DataDirectory& standby, const DataDirectory& primary,
                    const RescueOptions& options, const Viewer& view) try {
  SourceOptions sources = options.sources;
  std::erase_if(sources.paths, [&](const std::string& path) {
    return std::filesystem::equivalent(path, standby.path);
  });
  sources.paths.push_back(primary.PathOf(wal::Folder(primary.version)));
  const std::unique_ptr<Judge> judge = JudgeUntilSure(
      [&] { return view(standby); }, {.evidence = {.sources = sources, .meter = options.meter}});
  const Verdicts& verdicts = judge->verdicts();
  return verdicts.Count(Severity::kError) > 0 ? verdicts.findings.front().message : "";
} catch (const std::exception& error) {
  return std::string("it cannot be checked: ") + error.what();
}

std::vector<Standby> StandbysAmongSources(Judge& judge, const RescueOptions& options,
                                          const Viewer& view) {
  const DataDirectory& data = judge.view().data;
  const std::vector<EvidenceSource>& told = judge.verdicts().sources;
  std::vector<Standby> all;
  for (const Backup& one : judge.evidence().backups()) {
    const auto source = std::ranges::find(told, one.name, &EvidenceSource::name);
    if (!AsksForArchiveRecovery(*one.folder) || one.folder->Stat("backup_label") ||
        source == told.end() || source->trust != EvidenceSource::Trust::kProves)
      continue;
    const ReplayableWal wal =
        FindReplayableWal(OwnWal(*one.folder, data.version), one.control, data.version);
    all.push_back({one.name, std::max(wal.end, one.control.min_recovery_point),
                   FaultOf(FindDataDirectory(one.name), data, options, view)});
  }
  return all;
}

// Empty if the WAL cannot be read to its end.
std::optional<Sequel> ReadSequel(Judge& judge, const std::optional<LastSoundPoint>& sound,
                                 const std::vector<Standby>& standbys) {
  Sequel sequel;
  if (sound) sequel.commits_after[sound->location] = 0;
  for (const Standby& one : standbys) sequel.commits_after[one.end] = 0;
  if (sequel.commits_after.empty()) return std::nullopt;
  std::set<std::pair<uint32_t, uint32_t>> misjudged;
  for (const AffectedRelation& one : judge.verdicts().rows.affected)
    misjudged.emplace(one.table.id.database, one.table.id.file);
  const PostgresVersion version = judge.view().data.version;
  const auto take = [&](const WalRecord& record) {
    if (const auto end = DecodeTransactionEnd(record, version); end && end->committed) {
      for (auto& [from, commits] : sequel.commits_after) commits += record.start >= from;
    }
    if (!sound || record.start < sound->location || sequel.first_act) return;
    // The image of a page has its hints.
    bool acts = RemovesRows(record) || DecodeRowChange(record, version);
    ForEachFileChange(record, version, [&](const FileChange& change) {
      acts |= misjudged.contains({change.database, change.file});
    });
    if (acts) sequel.first_act = record.start;
  };
  return judge.evidence().RereadWal(sequel.commits_after.begin()->first, take)
             ? std::optional(sequel)
             : std::nullopt;
}

Choice RepairInPlace(const Rescue& rescue) {
  uint64_t pruned = 0;
  for (const HarmedTable& one : rescue.aftermath().tables) pruned += one.pruned;
  uint64_t held = 0;
  for (const SalvagedRows& one : rescue.salvaged()) held += one.rows;
  const bool is_whole = rescue.plan().leftovers.empty() && rescue.aftermath().is_complete;
  const bool is_counted = rescue.aftermath().is_complete;
  std::string loss;
  if (pruned > 0) {
    loss = fmt::format("It loses {}{} that the server has pruned. ", is_counted ? "" : "at least ",
                       Counted(pruned, "row"));
  }
  if (!is_counted) {
    loss += rescue.plan().next.empty() || rescue.plan().next_does_all
                ? "The WAL at hand does not tell all that was pruned. "
                : "All that was pruned shows only after replay, which you can try on a copy. ";
  }
  if (held > 0)
    loss += fmt::format("It holds back {}, and writes them out. ", Counted(held, "row"));
  if (!rescue.plan().next.empty())
    loss +=
        "Rows that clash with later changes are written out. --hints, without --apply, shows "
        "which. ";
  return {"repair", "", is_whole, 0,
          fmt::format("repair in place. {}Later commits stay, even those that rest on a wrong "
                      "answer.",
                      is_whole ? "It loses no row. " : loss)};
}

Choice Promote(const Standby& standby, const std::optional<LastSoundPoint>& sound,
               const std::optional<Sequel>& sequel) {
  Choice choice{"promote", standby.path};
  if (sequel) choice.commits_lost = sequel->commits_after.at(standby.end);
  if (!standby.fault.empty()) {
    choice.message =
        fmt::format("the standby {:?} is no way out: {}.", standby.path, standby.fault);
    return choice;
  }
  choice.is_sound = sound && sequel && sequel->first_act.value_or(standby.end) >= standby.end;
  const std::string lacks = fmt::format(
      "{} after {}", choice.commits_lost ? Counted(*choice.commits_lost, "commit") : "all commits",
      wal::LocationText(standby.end));
  choice.message =
      choice.is_sound
          ? fmt::format(
                "promote {:?}. This standby is sound: promoting it loses {}. Keep this "
                "primary stopped, or the standby replays the damage.",
                standby.path, lacks)
          : fmt::format(
                "the standby {:?} {} received what this primary did by wrong answers, so "
                "it may be as damaged, and need the same repair. It lacks {}.",
                standby.path, sound && sequel ? "has" : "may have", lacks);
  return choice;
}

// A target time would let in all that comes before the next commit.
Choice Recover(const LastSoundPoint& sound, uint64_t commits_lost, PostgresVersion version) {
  const std::string location = wal::LocationText(sound.location);
  const std::string time = wal::TimeText(sound.commit_time);
  return {"recover", location, true, commits_lost,
          fmt::format("restore a backup from before {}, and recover it with {}. That loses {}, and "
                      "has no wrong answer if the files were damaged only once.",
                      time,
                      version < kPostgres10
                          ? fmt::format("recovery_target_xid = '{}'", sound.xid)
                          : fmt::format("recovery_target_lsn = '{}' and recovery_target_inclusive "
                                        "= off",
                                        location),
                      Counted(commits_lost, "later commit"))};
}

}  // namespace

std::vector<Choice> WeighChoices(Rescue& rescue, const RescueOptions& options, const Viewer& view) {
  Judge& judge = rescue.judge();
  if (!rescue.HasServedWrongAnswers() || judge.bounds().start.may_stop_early) return {};
  const std::optional<LastSoundPoint>& sound = rescue.aftermath().last_sound;
  const std::vector<Standby> standbys = StandbysAmongSources(judge, options, view);
  const std::optional<Sequel> sequel = ReadSequel(judge, sound, standbys);
  std::vector<Choice> choices = {RepairInPlace(rescue)};
  for (const Standby& one : standbys) choices.push_back(Promote(one, sound, sequel));
  if (sound && sequel) {
    choices.push_back(
        Recover(*sound, sequel->commits_after.at(sound->location), judge.view().data.version));
  } else {
    choices.push_back({"recover", "", false, std::nullopt,
                       "restore from a backup, and recover it to a time before the damage. The WAL "
                       "at hand does not tell when that was."});
  }
  return choices;
}

}  // namespace clogfs
