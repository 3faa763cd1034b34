#include "crash/search/faults.h"

#include <algorithm>

#include "crash/states/kinds.h"
#include "crash/states/shrink.h"

namespace clogfs::crash {

std::string Faults::KindOfFile(const Loss& loss) const {
  return WithoutNumbers(history_.PathOf(loss.node, kNever));
}

// It begins with a slash, to tell it from a path.
Faults::Cause Faults::MessageOf(const Fault& fault) {
  const std::string& said = fault.failure.said;
  return {"/" + WithoutNumbers(said.substr(0, said.find('\n')))};
}

// The kinds of file that must lose something. If none must, only the message is left to go by. So
// it is for an allowed fault, behind which no other of the same files may hide.
Faults::Cause Faults::CauseOf(const Fault& fault) const {
  if (fault.state.losses.empty() || fault.is_allowed) return MessageOf(fault);
  Cause cause;
  for (const Loss& loss : fault.state.losses) cause.insert(KindOfFile(loss));
  return cause;
}

const Fault* Faults::Explain(Fault found, const Trier& try_state,
                             std::chrono::steady_clock::time_point deadline) {
  const auto still_fails = [&](const State& state) {
    std::optional<Failure> failure = try_state(state);
    if (!failure) return false;
    found.state = state;
    found.failure = std::move(*failure);
    return true;
  };

  for (size_t i = 0; i < faults_.size(); ++i) {
    if (!faults_[i].is_allowed || causes_[i] != MessageOf(found) || !allows_(found)) continue;
    ++faults_[i].states;
    return nullptr;
  }

  // If it passes without the losses of the known faults, it is one of those.
  State rest = found.state;
  std::optional<size_t> known;
  const Cause lost = CauseOf(found);
  for (size_t i = causes_.size(); i-- > 0;) {
    if (faults_[i].is_allowed || !std::ranges::includes(lost, causes_[i])) continue;
    if (std::erase_if(rest.losses,
                      [&](auto& loss) { return causes_[i].contains(KindOfFile(loss)); }))
      known = i;
  }
  if (known && !still_fails(rest)) {
    ++faults_[*known].states;
    return nullptr;
  }

  if (!found.state.losses.empty() && !still_fails({found.state.point})) {
    Shrink(history_, found.state, [&](const State& smaller) {
      found.is_smallest = std::chrono::steady_clock::now() < deadline;
      return found.is_smallest && still_fails(smaller);
    });
  }
  found.is_allowed = allows_(found);
  const Cause cause = CauseOf(found);
  for (size_t i = 0; i < faults_.size(); ++i) {
    if (causes_[i] != cause || faults_[i].is_allowed != found.is_allowed) continue;
    ++faults_[i].states;
    return nullptr;
  }
  found.recurs = still_fails(State(found.state));
  causes_.push_back(cause);
  return &faults_.emplace_back(std::move(found));
}

}  // namespace clogfs::crash
