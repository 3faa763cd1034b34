#include "clogengine/live/start_gate.h"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "clogengine/base/problem.h"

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

}  // namespace

std::vector<Damage> StartGate::Inspect(SecondCopy* copy, const Suspicions& suspicions,
                                       Moment moment) {
  try {
    return inspect_({files_, control_.Image(), copy, suspicions, moment});
  } catch (const std::runtime_error& error) {
    // Going on would serve the copy's side of a dispute, or record known damage as good.
    if (!suspicions.disputed.empty() || !suspicions.wrong.empty()) throw;
    spdlog::warn("the files could not be checked for damage: {}", error.what());
    return {};
  }
}

std::map<SegmentId, PageSet> StartGate::Judge(SecondCopy* copy, const Suspicions& suspicions,
                                              Moment moment) {
  std::vector<Damage> errors;
  std::vector<Damage> warnings;
  std::map<SegmentId, PageSet> damaged;
  for (Damage& damage : Inspect(copy, suspicions, moment)) {
    if (damage.is_certain && damage.pages.any()) damaged[damage.segment] |= damage.pages;
    (damage.is_certain ? errors : warnings).push_back(std::move(damage));
  }
  history_.NoteJudgement(damaged);
  if (!warnings.empty()) spdlog::warn("{} {}", Listed(warnings), warnings.front().hint);
  if (errors.empty()) return damaged;

  const bool starts = moment == Moment::kMount || moment == Moment::kServerStart;
  if (starts && !settings_.allow_damage) {
    throw Problem("refusing to let a server start on damaged files", Listed(errors),
                  errors.front().hint +
                      " With --allow-damage clogfs goes on, and the server may lose rows for good.",
                  Problem::Kind::kDamage);
  }
  spdlog::error("going on with damaged files: {} {}", Listed(errors), errors.front().hint);
  return damaged;
}

}  // namespace clogfs
