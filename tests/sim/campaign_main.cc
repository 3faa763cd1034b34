// clogfs-sim: checks crash states, damages or restores, until it has as many as were asked for.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include "tests/sim/damage_trial.h"
#include "tests/sim/random_history.h"
#include "tests/sim/restore_trial.h"
#include "tests/sim/sequences.h"
#include "tests/sim/violation.h"

namespace clogfs::sim {
namespace {

struct Kind {
  const char* name;
  uint64_t share;  // Of the crash states, in tenths.
  std::function<Tally(uint64_t seed)> trial;
  Tally tally;
  uint64_t trials = 0;
};

// A trial's seed picks its sequence too, and consecutive seeds go through all of them. The stride
// is a prime, so that a short campaign does not get only the short sequences.
const Sequence& SequenceFor(uint64_t seed) {
  static const std::vector<Sequence> sequences = AllSequences(3);
  return sequences[seed % sequences.size() * 7919 % sequences.size()];
}

std::vector<Kind> AllKinds() {
  const auto error = [](uint64_t seed) { return Random(seed).OneIn(2) ? EIO : ENOSPC; };
  return {
      {"sequences", 2,
       [](uint64_t seed) { return CrashEverywhere(SequenceFor(seed), Mode::kCheckpoint, seed); }},
      {"faults", 2,
       [=](uint64_t seed) { return FailEverywhere(SequenceFor(seed), error(seed), seed); }},
      {"recovery-crashes", 1,
       [](uint64_t seed) { return CrashEverywhereInRecovery(SequenceFor(seed), seed); }},
      {"recovery-faults", 1,
       [=](uint64_t seed) {
         return FailEverywhereInRecovery(SequenceFor(seed), error(seed), seed);
       }},
      {"histories", 4, [](uint64_t seed) { return RunRandomHistory(seed); }},
  };
}

void PrintRow(std::string_view name, const Tally& tally) {
  fmt::print("{:<18}{:>10}{:>10}{:>10}{:>10}{:>10}{:>11}{:>9}\n", name, tally.States(),
             tally.replayed, tally.adopted, tally.runs, tally.faults, tally.takeovers, tally.stops);
}

int Campaign(std::vector<Kind> kinds, uint64_t states, uint64_t first_seed) {
  const auto started = std::chrono::steady_clock::now();
  Tally total;
  while (total.States() < states) {
    Kind& kind = *std::min_element(kinds.begin(), kinds.end(), [](const Kind& a, const Kind& b) {
      return a.tally.States() * b.share < b.tally.States() * a.share;
    });
    const uint64_t seed = first_seed + kind.trials++;
    try {
      const Tally tally = kind.trial(seed);
      kind.tally += tally;
      total += tally;
    } catch (const std::exception& failure) {
      fmt::print("FAILED after {} crash states: {}\n", total.States(), failure.what());
      fmt::print("To repeat it: clogfs-sim --kind {} --seed {} --states 1\n", kind.name, seed);
      return 1;
    }
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - started;
  fmt::print("{:<18}{:>10}{:>10}{:>10}{:>10}{:>10}{:>11}{:>9}\n", "kind", "states", "replayed",
             "adopted", "runs", "faults", "takeovers", "stops");
  for (const Kind& kind : kinds) PrintRow(kind.name, kind.tally);
  PrintRow("total", total);
  fmt::print("No promise was broken. Seed {}, {:.0f} s, {:.0f} crash states a second.\n",
             first_seed, elapsed.count(), static_cast<double>(total.States()) / elapsed.count());
  return 0;
}

void PrintVerdicts(std::string_view title, const std::map<std::string_view, VerdictCounts>& rows) {
  fmt::print("{:<32}{:>12}\n", title, fmt::join(kVerdictNames, ""));
  for (const auto& [name, counts] : rows) fmt::print("{:<32}{:>12}\n", name, fmt::join(counts, ""));
  fmt::print("\n");
}

int DamageCampaign(uint64_t damages, uint64_t first_seed) {
  DamageTally tally;
  for (uint64_t seed = first_seed; seed < first_seed + damages; ++seed) {
    try {
      RunDamageTrial(seed, tally);
    } catch (const std::exception& failure) {
      fmt::print("FAILED: {}\nTo repeat it: clogfs-sim --damages 1 --seed {}\n", failure.what(),
                 seed);
      return 1;
    }
  }
  PrintVerdicts("damage", tally.by_kind);
  PrintVerdicts("when", tally.by_situation);
  fmt::print("No promise was broken. Seed {}, {} damages.\n", first_seed, damages);
  return 0;
}

int RestoreCampaign(uint64_t restores, uint64_t first_seed) {
  RestoreTally tally;
  for (uint64_t seed = first_seed; seed < first_seed + restores; ++seed) {
    try {
      RunRestoreTrial(seed, tally);
    } catch (const std::exception& failure) {
      fmt::print("FAILED: {}\nTo repeat it: clogfs-sim --restores 1 --seed {}\n", failure.what(),
                 seed);
      return 1;
    }
  }
  for (const auto& [outcome, count] : tally) fmt::print("{:>8}  {}\n", count, outcome);
  fmt::print("No promise was broken. Seed {}, {} restores.\n", first_seed, restores);
  return 0;
}

}  // namespace
}  // namespace clogfs::sim

int main(int argc, char** argv) {
  std::vector<clogfs::sim::Kind> kinds = clogfs::sim::AllKinds();
  std::vector<std::string> names;
  names.reserve(kinds.size());
  for (const auto& kind : kinds) names.emplace_back(kind.name);

  uint64_t states = 1'000'000;
  uint64_t damages = 0;
  uint64_t restores = 0;
  uint64_t seed = 1;
  std::string only;
  CLI::App app("Checks clogfs's engine against its promises in simulated crashes.");
  app.add_option("--states", states, "Stop after this many crash states")->capture_default_str();
  app.add_option("--seed", seed, "The seed of each kind's first trial")->capture_default_str();
  app.add_option("--kind", only, "Run only this kind of trial")->check(CLI::IsMember(names));
  app.add_option("--damages", damages, "Instead of crashing, damage files this many times")
      ->check(CLI::PositiveNumber)
      ->excludes("--states", "--kind");
  app.add_option("--restores", restores, "Instead of crashing, restore a snapshot this many times")
      ->check(CLI::PositiveNumber)
      ->excludes("--states", "--kind", "--damages");
  CLI11_PARSE(app, argc, argv);

  if (damages > 0) return clogfs::sim::DamageCampaign(damages, seed);
  if (restores > 0) return clogfs::sim::RestoreCampaign(restores, seed);
  if (!only.empty()) std::erase_if(kinds, [&](const auto& kind) { return kind.name != only; });
  return clogfs::sim::Campaign(std::move(kinds), states, seed);
}
