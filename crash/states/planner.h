// Chooses the states to try, of which there are far too many. It takes turns between the points at
// which something has just been promised and all others, and each time tries what is newest in its
// kind of point, of loss and of what is lost.

#pragma once

#include <optional>
#include <unordered_set>

#include "crash/states/kinds.h"
#include "rig/dice.h"

namespace clogfs::crash {

class Planner {
 public:
  Planner(const History& history, uint64_t seed);

  // No two are equal, and the order depends only on the trace and the seed. Empty once no new one
  // is to be found.
  std::optional<State> Next();

  // The kinds of point, and how many of them have had their turn.
  size_t KindsOfPoint() const;
  size_t KindsOfPointTried() const;

 private:
  enum class Way {
    kLoseAll,
    kLoseNothing,
    kLoseData,
    kLoseNames,
    kTearAll,
    kMix,
    // These are about one kind of loss.
    kLoseKind,
    kKeepKind,
    kLoseOne,
    kKeepOne,
    kLoseTheEndOfOne,
    kTearOne,
  };
  using Choice = std::pair<Way, KindId>;

  struct Points {
    std::vector<Position> left;  // A sample, if there were very many.
    uint64_t seen = 0;
    uint64_t turns = 0;
    uint64_t weight = 1;
    std::map<Choice, uint64_t> tried;
  };
  using Pool = std::map<KindId, Points>;

  void Add(Points& points, Position point);
  std::optional<State> NextFrom(Pool& pool);
  std::optional<State> NewStateAt(Position point, Points& points);
  std::vector<Choice> ChoicesFor(const std::vector<Loss>& at_risk, Points& points);
  std::vector<Loss> Apply(Choice choice, std::vector<Loss> at_risk);
  void Spare(std::vector<Loss>& losses, const std::function<bool(const Loss&)>& is_spared) const;
  Loss Vary(Loss loss, Way way);

  const History& history_;
  Kinds kinds_{history_};
  rig::Dice dice_;
  Pool after_promises_;
  Pool others_;
  uint64_t turns_ = 0;
  std::map<Choice, uint64_t> tried_;
  std::unordered_set<uint64_t> signatures_;
};

}  // namespace clogfs::crash
