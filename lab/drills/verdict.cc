#include "lab/drills/verdict.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <fstream>
#include <regex>

#include "clogengine/base/problem.h"
#include "clogengine/pg/data_directory.h"

namespace clogfs::lab::drills {
namespace {

Versions Without(Versions rows, const Versions& others) {
  std::erase_if(rows, [&](const auto& one) { return others.contains(one.first); });
  return rows;
}

void RequireRows(const Versions& live, const Versions& right, const char* when) {
  if (live == right) return;
  throw Problem(
      fmt::format("{}, the rows are not the ledger's", when),
      fmt::format("It lacks {}, and has {} too.", Without(right, live), Without(live, right)));
}

// What the plan has owned up to, for a table and its partitions.
class Admissions {
 public:
  Admissions(const Scene& scene, const Transcript& transcript) : text_(transcript.text) {
    std::error_code none;
    for (const Path& file :
         std::filesystem::directory_iterator(scene.victim().data() / "clogfs-salvage", none)) {
      std::ifstream rows(file);
      for (std::string row; file.extension() == ".copy" && std::getline(rows, row);)
        salvaged_.insert(std::stoll(row));
    }
  }

  bool IsSalvaged(int64_t version) const { return salvaged_.contains(version); }
  bool Names(const std::string& table) const {
    return std::regex_search(text_, std::regex("cannot repair: .* of \"public\".\"" + table));
  }
  uint64_t Pruned(const std::string& table) const {
    const std::regex line("pruned (\\d+) live row.* of \"public\".\"(" + table + "\\w*)\"");
    std::map<std::string, uint64_t> most;
    for (std::sregex_iterator at(text_.begin(), text_.end(), line), end; at != end; ++at)
      most[at->str(2)] = std::max<uint64_t>(most[at->str(2)], std::stoull(at->str(1)));
    uint64_t sum = 0;
    for (const auto& [partition, rows] : most) sum += rows;
    return sum;
  }

 private:
  const std::string& text_;
  std::set<int64_t> salvaged_;
};

// No row goes unseen, and none is there that should not be, but in a table that is named.
void RequireAllAdmitted(const Versions& live, const Books& books, const Admissions& admitted) {
  const Versions right = books.RightRows();
  std::map<std::string, uint64_t> gone;
  for (const auto& [version, table] : Without(right, live)) {
    if (admitted.IsSalvaged(version) || ++gone[table] <= admitted.Pruned(table)) continue;
    throw Problem(fmt::format("the row {} of {} is dropped unseen", version, table));
  }
  for (const auto& [version, table] : Without(live, right)) {
    if (!admitted.Names(table))
      throw Problem(
          fmt::format("the dead row {} of {} is there, and nothing says so", version, table));
  }
}

// One that is held back stays committed, if the server took it so.
bool IsEndedByAnAbort(const Books& books, int64_t version) {
  return std::ranges::any_of(books.ledger(), [&](const Transaction& one) {
    return !one.committed && one.ended.contains(version);
  });
}

// One that has come back lacks only what the server had destroyed.
void RequireWholeTransactions(const Versions& live, const Books& books,
                              const Admissions& admitted) {
  const Versions lacking = Without(books.RightRows(), live);
  for (const Transaction& one : books.ledger()) {
    if (!one.committed || !live.contains(one.log_row)) continue;
    for (const auto& [version, table] : one.made) {
      if (lacking.contains(version) && admitted.IsSalvaged(version) &&
          !IsEndedByAnAbort(books, version))
        throw Problem(
            fmt::format("the transaction {} is back without its row {}", one.log_row, version));
    }
  }
}

void RequireSoundTables(const Cluster& cluster) {
  RunOrThrow(cluster.Tool("pg_dump", {"-a", "-f", "/dev/null"}));
  Connection session = cluster.Connect("postgres", {{"statement_timeout", "30s"}});
  session.Query("reindex schema public");
  session.Query("begin; alter table children add foreign key (id) references parents; rollback");
  session.Query("vacuum freeze");
}

}  // namespace

std::string JudgeRescue(const Accident& accident, const Scene& scene, const Books& books,
                        const Transcript& transcript) {
  if (transcript.commands > kMostCommands) throw Problem("the hints go on for too long");
  // pg_resetwal gives a cluster whose pg_control is lost another identity.
  const Outcome check = CheckDeeply(scene, accident.loss != Accident::Loss::kBlindReset);
  if (check.exit_code != 0) {
    if (scene.is_of_the_standby && transcript.Has("Make this standby anew"))
      return "make the standby anew";
    if (scene.lacks_evidence && !transcript.has_accepted_loss &&
        transcript.Has("restore from a backup"))
      return "restore from a backup";
    throw Problem("the hints end, and check --deep still finds an error", check.out);
  }
  Cluster& cluster = scene.is_of_the_standby ? *scene.standby : *scene.primary;
  cluster.Start();
  const Versions live = LiveRows(cluster);
  const bool has_harm = transcript.exit_code != 0 || transcript.Has("are no longer whole");
  // Only the WAL tells what was pruned.
  const bool cannot_tell = accident.standby == Accident::Standby::kOnlyProof &&
                           (transcript.Has("whether a server has read the wrong pages") ||
                            transcript.Has("rows unseen"));
  const bool is_right = live == books.RightRows();
  if (has_harm && accident.service == Accident::Service::kNone)
    throw Problem("a repair fails, though no server has misjudged a row");
  if (!has_harm && !cannot_tell) RequireRows(live, books.RightRows(), "after exit status 0");
  if (has_harm && !cannot_tell) {
    const Admissions admitted(scene, transcript);
    RequireAllAdmitted(live, books, admitted);
    RequireWholeTransactions(live, books, admitted);
  }
  if (!scene.is_of_the_standby && !transcript.Has("PostgreSQL finds")) RequireSoundTables(cluster);
  cluster.Kill();
  return transcript.has_accepted_loss ? "the rows of the last checkpoint, with --accept-loss"
         : is_right                   ? "the ledger's rows"
         : transcript.Has("PostgreSQL finds")
             ? "exit status 1, and a table that PostgreSQL finds damaged"
         : !cannot_tell ? "exit status 1, and each other row accounted for"
         : has_harm     ? "exit status 1, and rows that only the lost WAL would account for"
                        : "exit status 0 and other rows, where it said that it could not tell";
}

bool TryPromotion(const Scene& scene, const Books& books, const Transcript& transcript) {
  if (!transcript.Has("This standby is sound")) return false;
  scene.standby->Start();
  scene.standby->Promote();
  RequireRows(LiveRows(*scene.standby), books.RightRows(scene.before_damage),
              "on the sound standby");
  RequireSoundTables(*scene.standby);
  scene.standby->Kill();
  return true;
}

bool TryRecovery(const Scene& scene, const Cluster& base, const Books& books,
                 const Transcript& transcript) {
  std::smatch target;
  if (!std::regex_search(transcript.text, target,
                         std::regex("(recovery_target_\\w+) = '([^']+)'( and)?")))
    return false;
  Cluster restored(base.postgres(), scene.archive.parent_path() / "restored");
  restored.InitializeAsCopyOf(base);
  restored.ConfigureRecovery(
      {{"restore_command", fmt::format("cp {}/%f %p || cp {}/%f %p", ShellWord(scene.archive),
                                       ShellWord(scene.primary->WalFolder()))},
       {target.str(1), target.str(2)},
       {"recovery_target_inclusive", target[3].matched ? "off" : "on"},
       {"recovery_target_action", "promote"}});
  restored.Start();
  if (!Eventually([&] { return restored.Connect().Value("select pg_is_in_recovery()") == "f"; }))
    throw Problem("the backup stays in recovery", restored.LogTail());
  const Versions live = LiveRows(restored);
  size_t count = scene.before_damage;
  while (count > 1 && !live.contains(books.ledger()[count - 1].log_row)) --count;
  RequireRows(live, books.RightRows(count), "at the recovery target");
  return true;
}

}  // namespace clogfs::lab::drills
