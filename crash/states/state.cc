#include "crash/states/state.h"

#include <algorithm>
#include <unordered_map>

namespace clogfs::crash {
namespace {

// Spreads each bit of the input over the output.
uint64_t Mix(uint64_t one, uint64_t other) {
  const __uint128_t product = __uint128_t{one + 0x9e3779b97f4a7c15} * (other ^ 0xd1b54a32d192ed03);
  const uint64_t folded = static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  return (folded ^ folded >> 29) * 0xbf58476d1ce4e5b9;
}

// A unit has the writes from before this position.
Position CutoffOf(const Loss& loss, uint64_t unit) {
  const uint64_t at = unit * loss.UnitBytes();
  if (at + loss.UnitBytes() <= loss.begin || at >= loss.end) return kNever;
  if (loss.seed == 0) return loss.from;
  const uint64_t dice = Mix(loss.seed, unit) >> 16;
  if (dice % 3 == 0 || loss.last < loss.from) return loss.from;
  return dice % 3 == 1 ? kNever : loss.from + dice / 3 % (loss.last - loss.from + 2);
}

void VisitTorn(const Loss& loss, Position position, const Operation& write,
               const PartVisitor& visit) {
  const uint64_t unit_bytes = loss.UnitBytes();
  uint64_t kept_from = write.offset;
  for (uint64_t at = std::max(write.offset, loss.begin / unit_bytes * unit_bytes);
       at < std::min(write.End(), loss.end);) {
    const uint64_t next = std::min(write.End(), (at / unit_bytes + 1) * unit_bytes);
    if (position >= CutoffOf(loss, at / unit_bytes)) {
      if (kept_from < at) visit(position, write, kept_from, at);
      kept_from = next;
    }
    at = next;
  }
  if (kept_from < write.End() || loss.keeps_size) visit(position, write, kept_from, write.End());
}

}  // namespace

std::vector<Loss> AtRisk(const History& history, Position point) {
  if (history.model() == Model::kKill) return {};
  const Trace& trace = history.trace();
  std::map<NodeId, Loss> files;
  std::vector<bool> is_synced(history.nodes());
  is_synced[kMarksNode] = true;
  bool all_are_synced = false;
  trace.Backward(trace.manifest().start, point, [&](Position position, const Operation& one) {
    all_are_synced |= one.kind == Operation::kSyncAll;
    if (one.kind == Operation::kSync) is_synced[one.node] = true;
    if (all_are_synced || !one.ChangesContent() || is_synced[one.node]) return;
    Loss& loss =
        files.try_emplace(one.node, Loss{.node = one.node, .last = position, .begin = UINT64_MAX})
            .first->second;
    loss.from = position;
    if (one.kind == Operation::kResize) return;
    loss.begin = std::min(loss.begin, one.offset);
    loss.end = std::max(loss.end, one.End());
  });

  std::vector<Loss> all;
  for (const auto& [node, loss] : files) {
    if (!history.IsGone(node, point)) all.push_back(loss);
  }
  for (const NameChange& change : history.changes()) {
    if (change.position >= point) break;
    if (change.durable_from > point)
      all.push_back({Loss::Grain::kName, change.operation.node, change.position});
  }
  return all;
}

std::vector<bool> SurvivingNames(const History& history, const State& state) {
  std::vector<Position> lost;
  for (const Loss& loss : state.losses) {
    if (loss.grain == Loss::Grain::kName) lost.push_back(loss.from);
  }
  return history.Survivors(state.point, lost);
}

void ForEachSurvivingPart(const Trace& trace, const State& state, Position from,
                          const PartVisitor& visit) {
  std::unordered_map<NodeId, const Loss*> losses;
  for (const Loss& loss : state.losses) {
    if (loss.grain != Loss::Grain::kName) losses[loss.node] = &loss;
  }
  trace.Backward(from, state.point, [&](Position position, const Operation& one) {
    if (!one.ChangesContent()) return;
    const auto found = losses.find(one.node);
    const Loss* loss = found != losses.end() ? found->second : nullptr;
    if (loss == nullptr || position < loss->from ||
        (loss->IsTorn() && one.kind == Operation::kResize)) {
      visit(position, one, one.offset, one.End());
    } else if (loss->IsTorn()) {
      VisitTorn(*loss, position, one, visit);
    }
  });
}

uint64_t SignatureOf(const History& history, const State& state) {
  const std::vector<bool> names = SurvivingNames(history, state);
  uint64_t signature = 0;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i]) signature += Mix(history.changes()[i].position, 0);
  }
  // What is written to a file that no name leads to makes no difference.
  std::vector<int> links(history.nodes());
  for (const auto& [folder, entries] : history.TreeOf(names)) {
    for (const auto& [name, node] : entries) ++links[node];
  }
  const Trace& trace = history.trace();
  ForEachSurvivingPart(trace, state, trace.manifest().start,
                       [&](Position position, const Operation& one, uint64_t begin, uint64_t end) {
                         if (links[one.node] > 0) signature += Mix(Mix(position, begin), end);
                       });
  return signature;
}

}  // namespace clogfs::crash
