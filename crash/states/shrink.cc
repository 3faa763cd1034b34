#include "crash/states/shrink.h"

#include <algorithm>

namespace clogfs::crash {
namespace {

class Shrinker {
 public:
  Shrinker(const History& history, State state, const std::function<bool(const State&)>& fails)
      : history_(history), state_(std::move(state)), fails_(fails) {}

  State Run() {
    DropLosses();
    for (size_t i = 0; i < state_.losses.size(); ++i) {
      if (state_.losses[i].grain != Loss::Grain::kName) Narrow(i);
    }
    return state_;
  }

 private:
  bool Adopt(State smaller) {
    if (!fails_(smaller)) return false;
    state_ = std::move(smaller);
    return true;
  }

  // The last first, so that of a file's content and its name, the content is blamed.
  void DropLosses() {
    for (size_t run = state_.losses.size(); run > 1 && state_.losses.size() > 1;) {
      run = (std::min(run, state_.losses.size()) + 1) / 2;
      for (size_t end = state_.losses.size(); end > 0; end -= std::min(end, run)) {
        State smaller = state_;
        smaller.losses.erase(smaller.losses.begin() + (end - std::min(end, run)),
                             smaller.losses.begin() + end);
        if (!smaller.losses.empty()) Adopt(std::move(smaller));
      }
    }
  }

  bool AdoptWith(size_t index, const std::function<void(Loss&)>& change) {
    State smaller = state_;
    change(smaller.losses[index]);
    return Adopt(std::move(smaller));
  }

  // The greatest number in [least, most] for which the state still fails, given that it does for
  // the least.
  void Bisect(size_t index, uint64_t least, uint64_t most,
              const std::function<void(Loss&, uint64_t)>& change) {
    for (uint64_t next = most; least < most; next = most - (most - least) / 2) {
      if (AdoptWith(index, [&](Loss& loss) { change(loss, next); })) {
        least = next;
      } else {
        most = next - 1;
      }
    }
  }

  void Narrow(size_t index) {
    // A plain loss is easier to understand than a torn file.
    if (state_.losses[index].IsTorn())
      AdoptWith(index, [](Loss& loss) { loss.grain = Loss::Grain::kFile; });
    const std::vector<Position> lost =
        OperationsLost(history_.trace(), state_.losses[index], state_.point);
    if (lost.empty()) return;
    if (!state_.losses[index].IsTorn())
      return Bisect(index, 0, lost.size() - 1,
                    [&](Loss& loss, uint64_t i) { loss.from = lost[i]; });
    const Loss torn = state_.losses[index];
    const uint64_t unit = torn.UnitBytes();
    const uint64_t units = (torn.end + unit - 1) / unit;
    Bisect(index, torn.begin / unit, units - 1,
           [&](Loss& loss, uint64_t i) { loss.begin = i * unit; });
    Bisect(index, 0, units - 1 - state_.losses[index].begin / unit,
           [&](Loss& loss, uint64_t i) { loss.end = (units - i) * unit; });
  }

  const History& history_;
  State state_;
  const std::function<bool(const State&)>& fails_;
};

}  // namespace

State Shrink(const History& history, State state, const std::function<bool(const State&)>& fails) {
  return Shrinker(history, std::move(state), fails).Run();
}

std::vector<Position> OperationsLost(const Trace& trace, const Loss& loss, Position point) {
  std::vector<Position> lost;
  trace.Forward(loss.from, point, [&](Position position, const Operation& one) {
    const bool is_in_range =
        one.kind != Operation::kResize && one.offset < loss.end && one.End() > loss.begin;
    if (one.node == loss.node && one.ChangesContent() && (!loss.IsTorn() || is_in_range))
      lost.push_back(position);
  });
  return lost;
}

}  // namespace clogfs::crash
