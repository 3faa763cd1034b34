#include "crash/states/planner.h"

#include <algorithm>
#include <set>

namespace clogfs::crash {
namespace {

constexpr size_t kMostPointsOfAKind = 4096;
constexpr KindId kTheEnd = UINT32_MAX;
// Most bugs leave something unsynced for good, and so still show at the end.
constexpr uint64_t kWeightOfTheEnd = 8;
// For a way that throws dice, before it counts as spent at a point.
constexpr int kThrows = 6;

}  // namespace

Planner::Planner(const History& history, uint64_t seed) : history_(history), dice_(seed) {
  const Manifest& manifest = history.trace().manifest();
  after_promises_[kTheEnd] = {.left = {manifest.end}, .weight = kWeightOfTheEnd};
  Add(others_[kTheEnd], manifest.start);
  KindId statement = 0;
  history.trace().Forward(manifest.start, manifest.end, [&](Position at, const Operation& one) {
    const KindId kind = kinds_.Of(one);
    if (one.kind == Operation::kStatement && one.size > 0) {
      statement = kind;
    } else if (one.kind == Operation::kStatement) {
      Add(after_promises_[statement], at + 1);
    } else if (one.node == kMarksNode) {
      Add(after_promises_[kind], at + 1);
    } else if (one.kind != Operation::kDescribe) {
      Add(others_[kind], at + 1);
      // Just before a sync, the most is at risk.
      if (one.kind >= Operation::kSync) Add(others_[kind], at);
    }
  });
}

void Planner::Add(Points& points, Position point) {
  const uint64_t place = dice_.Between(0, points.seen++);
  if (points.left.size() < kMostPointsOfAKind) {
    points.left.push_back(point);
    std::swap(points.left.back(), points.left[place]);
  } else if (place < kMostPointsOfAKind) {
    points.left[place] = point;
  }
}

size_t Planner::KindsOfPoint() const { return after_promises_.size() + others_.size(); }

size_t Planner::KindsOfPointTried() const {
  const auto has_had_a_turn = [](const auto& kind) { return kind.second.turns > 0; };
  return std::ranges::count_if(after_promises_, has_had_a_turn) +
         std::ranges::count_if(others_, has_had_a_turn);
}

std::optional<State> Planner::Next() {
  const bool is_for_promises = turns_++ % 2 == 0;
  std::optional<State> state = NextFrom(is_for_promises ? after_promises_ : others_);
  return state ? state : NextFrom(is_for_promises ? others_ : after_promises_);
}

std::optional<State> Planner::NextFrom(Pool& pool) {
  while (true) {
    Points* next = nullptr;
    std::pair<double, uint64_t> least;
    for (auto& [kind, points] : pool) {
      const std::pair share(static_cast<double>(points.turns + 1) / points.weight, dice_.Any());
      if (points.left.empty() || (next != nullptr && share >= least)) continue;
      next = &points;
      least = share;
    }
    if (next == nullptr) return std::nullopt;
    const size_t place = next->turns++ % next->left.size();
    if (std::optional<State> state = NewStateAt(next->left[place], *next)) return state;
    next->left.erase(next->left.begin() + place);
  }
}

std::optional<State> Planner::NewStateAt(Position point, Points& points) {
  const std::vector<Loss> at_risk = AtRisk(history_, point);
  for (const Choice& choice : ChoicesFor(at_risk, points)) {
    const bool throws_dice =
        choice.first == Way::kTearAll || choice.first == Way::kMix || choice.first >= Way::kLoseOne;
    for (int throws = throws_dice ? kThrows : 1; throws > 0; --throws) {
      State state{point, Apply(choice, at_risk)};
      if (!signatures_.insert(SignatureOf(history_, state)).second) continue;
      ++tried_[choice];
      ++points.tried[choice];
      return state;
    }
  }
  return std::nullopt;
}

// The best first.
std::vector<Planner::Choice> Planner::ChoicesFor(const std::vector<Loss>& at_risk, Points& points) {
  if (at_risk.empty()) return {{Way::kLoseNothing, 0}};
  std::map<Choice, double> weights = {{{Way::kLoseAll, 0}, 8},     {{Way::kTearAll, 0}, 7},
                                      {{Way::kLoseNothing, 0}, 4}, {{Way::kLoseData, 0}, 2},
                                      {{Way::kLoseNames, 0}, 2},   {{Way::kMix, 0}, 3}};
  for (const Loss& loss : at_risk) {
    const KindId kind = kinds_.Of(loss);
    for (const Way way : {Way::kLoseKind, Way::kKeepKind}) weights[{way, kind}] = 1.5;
    for (const Way way : {Way::kLoseOne, Way::kKeepOne}) weights[{way, kind}] = 1;
    if (loss.grain == Loss::Grain::kName) continue;
    weights[{Way::kTearOne, kind}] = 1.5;
    weights[{Way::kLoseTheEndOfOne, kind}] = 1;
  }
  std::vector<std::tuple<double, uint64_t, Choice>> ranked;
  for (const auto& [choice, weight] : weights) {
    const double novelty = weight / (1 + points.tried[choice]) + 2.0 / (1 + tried_[choice]);
    ranked.emplace_back(-novelty, dice_.Any(), choice);
  }
  std::ranges::sort(ranked);
  std::vector<Choice> choices;
  for (const auto& one : ranked) choices.push_back(std::get<Choice>(one));
  return choices;
}

std::vector<Loss> Planner::Apply(Choice choice, std::vector<Loss> at_risk) {
  const auto [way, kind] = choice;
  const auto is_name = [](const Loss& loss) { return loss.grain == Loss::Grain::kName; };
  const auto is_of_the_kind = [&, kind = kind](const Loss& loss) {
    return kinds_.Of(loss) == kind;
  };
  std::vector<Loss> some;
  if (way >= Way::kLoseKind)
    std::ranges::copy_if(at_risk, std::back_inserter(some), is_of_the_kind);
  const Loss one = some.empty() ? Loss() : some[dice_.Between(0, some.size() - 1)];
  switch (way) {
    case Way::kLoseAll:
      break;
    case Way::kLoseNothing:
      return {};
    case Way::kLoseData:
      Spare(at_risk, is_name);
      break;
    case Way::kLoseNames:
      Spare(at_risk, std::not_fn(is_name));
      break;
    case Way::kTearAll:
      Spare(at_risk, is_name);
      for (Loss& loss : at_risk) loss = Vary(loss, Way::kTearOne);
      break;
    case Way::kMix: {
      const uint64_t spared = dice_.Between(10, 90);
      Spare(at_risk, [&](const Loss&) { return dice_.Percent(spared); });
      for (Loss& loss : at_risk) {
        if (!is_name(loss) && dice_.Percent(60))
          loss = Vary(loss, dice_.Percent(60) ? Way::kTearOne : Way::kLoseTheEndOfOne);
      }
      break;
    }
    case Way::kLoseKind:
      return some;
    case Way::kKeepKind:
      Spare(at_risk, is_of_the_kind);
      break;
    case Way::kKeepOne:
      Spare(at_risk, [&](const Loss& loss) { return loss.from == one.from; });
      break;
    default:
      return {Vary(one, way)};
  }
  return at_risk;
}

// A change of names is spared along with those that it depends on.
void Planner::Spare(std::vector<Loss>& losses,
                    const std::function<bool(const Loss&)>& is_spared) const {
  std::set<size_t> needed;
  std::vector<Loss> left;
  for (size_t i = losses.size(); i-- > 0;) {
    const Loss& loss = losses[i];
    if (loss.grain != Loss::Grain::kName) {
      if (!is_spared(loss)) left.push_back(loss);
      continue;
    }
    const size_t index = history_.ChangeAt(loss.from);
    const std::vector<size_t>& earlier = history_.changes()[index].depends_on;
    if (is_spared(loss) || needed.contains(index)) {
      needed.insert(earlier.begin(), earlier.end());
    } else {
      left.push_back(loss);
    }
  }
  losses.assign(left.rbegin(), left.rend());
}

Loss Planner::Vary(Loss loss, Way way) {
  if (way == Way::kLoseTheEndOfOne) loss.from = dice_.Between(loss.from, loss.last);
  if (way == Way::kTearOne && loss.begin < loss.end) {
    loss.grain = dice_.Percent(50) ? Loss::Grain::kBlock : Loss::Grain::kSector;
    loss.seed = dice_.Percent(10) ? 0 : dice_.Any() >> 32;
    loss.keeps_size = loss.seed == 0 || dice_.Percent(50);
  }
  return loss;
}

}  // namespace clogfs::crash
