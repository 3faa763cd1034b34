#include "lab/drills/campaign.h"

#include <fmt/format.h>

#include "clogengine/base/problem.h"
#include "lab/drills/verdict.h"

namespace clogfs::lab::drills {
namespace {

using Counts = std::map<std::string, uint64_t>;

// It stands for a base backup too.
std::unique_ptr<Cluster> MakeBase(const Installation& postgres, const Path& home, bool checksums) {
  auto base = std::make_unique<Cluster>(postgres, home);
  std::vector<std::string> options;
  if (checksums) options.emplace_back("--data-checksums");
  if (!checksums && postgres.version >= kPostgres18) options.emplace_back("--no-data-checksums");
  if (postgres.version >= kPostgres11) options.emplace_back("--wal-segsize=1");
  base->Initialize(options);
  base->Configure({{"fsync", "off"},
                   {"autovacuum", "off"},
                   {"shared_buffers", "16MB"},
                   {"bgwriter_lru_maxpages", "0"},
                   {"max_connections", "20"}});
  base->KeepWal();
  base->Start();
  MakeBooks(*base);
  base->Stop();
  return base;
}

void Drill(const Cluster& base, const Path& folder, uint64_t seed, Counts& counts) {
  Dice dice(seed);
  const Accident accident = Accident::Draw(dice);
  Transcript transcript;
  try {
    Books books(dice);
    const Scene scene = Enact(accident, base, folder, books, dice);
    FollowHints(scene, dice.Percent(70), transcript);
    counts["standbys called sound, promoted, and right"] += TryPromotion(scene, books, transcript);
    if (dice.Percent(30))
      counts["recovery targets tried, and right"] += TryRecovery(scene, base, books, transcript);
    ++counts["ending: " + JudgeRescue(accident, scene, books, transcript)];
    ++counts[fmt::format("commands pasted: {}", transcript.commands)];
    ++counts["drills"];
  } catch (const std::exception& error) {
    throw Problem(error.what(),
                  fmt::format("{} The drill had {}.\n{}", Problem::From(error).detail(),
                              accident.Text(), transcript.text),
                  fmt::format("To repeat it: clogfs-lab rescues --bindir {} --seed {} --clusters 0 "
                              "--drills 1",
                              base.postgres().bindir.native(), seed));
  }
}

}  // namespace

void RunDrills(const Installation& postgres, uint64_t seed, uint64_t count, const Path& scratch,
               std::ostream& out) {
  Counts counts;
  std::array<std::unique_ptr<Cluster>, 2> bases;
  MakeClusterFolder(scratch / "trials");
  setenv("TMPDIR", (scratch / "trials").c_str(), 1);
  for (const uint64_t end = seed + count; seed < end; ++seed) {
    std::unique_ptr<Cluster>& base = bases.at(seed % 2);
    if (!base) base = MakeBase(postgres, scratch / fmt::format("base{}", seed % 2), seed % 2 == 1);
    const Path folder = scratch / "drill";
    MakeClusterFolder(folder);
    Drill(*base, folder, seed, counts);
    remove_all(folder);
  }
  out << "\n";
  for (const auto& [what, number] : counts) out << fmt::format("{:>11}  {}\n", number, what);
  out << fmt::format("\nEach drill ended within {} commands, and no row went unseen.\n",
                     kMostCommands);
}

}  // namespace clogfs::lab::drills
