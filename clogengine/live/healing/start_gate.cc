#include "clogengine/live/healing/start_gate.h"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "clogengine/base/problem.h"
#include "clogengine/live/healing/damage_ledger.h"

namespace clogfs {
namespace {

constexpr size_t kMostNamed = 4;

std::string Listed(const std::vector<Damage>& damage) {
  std::string text;
  for (size_t i = 0; i < std::min(damage.size(), kMostNamed); ++i) {
    text += (i > 0 ? " " : "") + damage[i].message + ".";
  }
  if (damage.size() <= kMostNamed) return text;
  return fmt::format("{} \"clogfs check\" lists {} more.", text, damage.size() - kMostNamed);
}

struct Sorted {
  explicit Sorted(std::vector<Damage> all) {
    for (Damage& one : all) {
      if (one.IsCertain() && one.pages.any()) damaged[one.segment] |= one.pages;
      by_kind[one.kind].push_back(std::move(one));
    }
  }

  void Tell(DamageLedger& ledger, const char* what_follows_a_doubt) {
    using enum Damage::Kind;
    const std::vector<Damage>& untold = by_kind[kUntold];
    ledger.NoteDoubt(Listed(untold));
    if (!untold.empty()) {
      spdlog::warn("could not tell whether the files are damaged: {} {}", Listed(untold),
                   what_follows_a_doubt);
    } else if (const auto& warnings = by_kind[kWarning]; !warnings.empty()) {
      spdlog::warn("{} {}", Listed(warnings), warnings.front().hint);
    }
    if (const auto& harmless = by_kind[kHarmless]; !harmless.empty())
      spdlog::warn("going on with damage that no row depends on: {}", Listed(harmless));
    if (const auto& harmful = by_kind[kHarmful]; !harmful.empty())
      spdlog::error("going on with damaged files: {} {}", Listed(harmful), harmful.front().hint);
  }

  std::map<Damage::Kind, std::vector<Damage>> by_kind;
  PagesBySegment damaged;
};

}  // namespace

std::vector<Damage> StartGate::Inspect(SecondCopy* copy, const Suspicions& suspicions,
                                       Moment moment) {
  try {
    Inspection inspection{files_, control_.Image(), copy, suspicions, moment};
    // A start follows a mount, and an adoption that start. They wait for one search between them.
    if (inspection.control_image == searched_in_vain_ || (is_unfinished_ && !MayRefuse(moment)))
      inspection.time.emplace();
    std::vector<Damage> damage = inspect_(inspection);
    is_unfinished_ = std::ranges::count(damage, Damage::Kind::kUntold, &Damage::kind) > 0;
    searched_in_vain_ = is_unfinished_ ? inspection.control_image : Bytes();
    return damage;
  } catch (const std::runtime_error& error) {
    // Going on would serve the copy's side of a dispute, or record known damage as good.
    if (!suspicions.disputed.empty() || !suspicions.wrong.empty()) throw;
    spdlog::warn("the files could not be checked for damage: {}", error.what());
    return {};
  }
}

bool StartGate::Judge(SecondCopy* copy, const Suspicions& suspicions, Moment moment,
                      bool files_are_final) {
  Sorted found(Inspect(copy, suspicions, moment));
  const std::vector<Damage>& harmful = found.by_kind[Damage::Kind::kHarmful];
  const bool refuses = !harmful.empty() && MayRefuse(moment) && !settings_.allow_damage;
  // A dispute on which no row hangs stays open, so neither side is condemned.
  const bool stays_open = harmful.empty() && copy != nullptr && !copy->salvaged();
  for (const auto& [segment, pages] : stays_open ? suspicions.disputed : PagesBySegment()) {
    if ((found.damaged[segment] &= ~pages).none()) found.damaged.erase(segment);
  }
  damage_.NoteJudgement(found.damaged, files_are_final && !refuses);
  if (refuses) {
    throw Problem("refusing to let a server start on damaged files", Listed(harmful),
                  harmful.front().hint +
                      " With --allow-damage clogfs goes on, and the server may lose rows for good.",
                  Problem::Kind::kDamage);
  }
  found.Tell(damage_, "The search goes on once a server runs.");
  return !harmful.empty();
}

PagesBySegment StartGate::SearchToTheEnd(SecondCopy* copy) {
  const Suspicions none;
  Sorted found(inspect_({files_, control_.Image(), copy, none, Moment::kServerRuns, std::nullopt}));
  spdlog::info("the search for damage has ended");
  found.Tell(damage_, "\"clogfs check --deep\" names the rows.");
  return found.damaged;
}

}  // namespace clogfs
