#include "crash/postgres/ledger.h"

#include <fmt/format.h>

#include "fusefs/ipc/fields.h"

namespace clogfs::crash {
namespace {

constexpr size_t kMostDifferences = 3;

void Apply(const Ledger::Step& step, Digest& digest) {
  for (const auto& [database, item, value] : step.changes) {
    if (!value.empty()) {
      digest[database][item] = value;
    } else if (digest[database].erase(item); digest[database].empty()) {
      digest.erase(database);
    }
  }
}

std::string ValueIn(const Digest& digest, const std::string& database, const std::string& item) {
  const auto items = digest.find(database);
  return items != digest.end() && items->second.contains(item) ? items->second.at(item) : "";
}

// What turns one into the other.
std::vector<Ledger::Change> ChangesBetween(const Digest& before, const Digest& after) {
  std::vector<Ledger::Change> changes;
  for (const auto& [database, items] : after) {
    for (const auto& [item, value] : items) {
      if (ValueIn(before, database, item) != value) changes.push_back({database, item, value});
    }
  }
  for (const auto& [database, items] : before) {
    for (const auto& [item, value] : items) {
      if (ValueIn(after, database, item).empty()) changes.push_back({database, item, ""});
    }
  }
  return changes;
}

std::vector<Ledger::Change> Disagreements(const Digest& right, const Digest& found) {
  std::vector<Ledger::Change> changes = ChangesBetween(right, found);
  std::erase_if(changes, [&](const Ledger::Change& one) {
    const bool was_not_read = one.value.empty() && one.item.starts_with("catalog ");
    return !right.contains(one.database) || !found.contains(one.database) || was_not_read ||
           one.value == kUnknown || ValueIn(right, one.database, one.item) == kUnknown;
  });
  // The user's own tables say more than the catalogs.
  std::ranges::stable_sort(changes, {}, [](auto& one) { return one.item.starts_with("catalog "); });
  return changes;
}

}  // namespace

// Names may be in any encoding, which JSON's text could not hold.
Ledger Ledger::Load(File& file) {
  Ledger ledger;
  FromJson(Json::from_msgpack(ReadWhole(file)), ledger.steps_);
  for (size_t i = 1; i < ledger.steps_.size(); ++i) {
    for (const Change& change : ledger.steps_[i].changes) ledger.changing_.insert(change.item);
  }
  return ledger;
}

void Ledger::Save(File& file) const {
  Bytes packed;
  Json::to_msgpack(ToJson(steps_), packed);
  file.Write(0, packed);
}

bool Ledger::Add(Step step, const Digest& digest) {
  step.changes = ChangesBetween(last_, digest);
  if (!steps_.empty() && step.changes.empty() && step.is_atomic) {
    // It is the last step over again, so that is what it may promise.
    step.promised = std::min(step.promised, steps_.size() - 1);
    if (step.promised == steps_.back().promised) return false;
  }
  last_ = digest;
  steps_.push_back(std::move(step));
  return true;
}

// From the last that was promised to the one that was under way.
std::pair<size_t, size_t> Ledger::StepsPossibleAt(Position point) const {
  const size_t next = std::ranges::upper_bound(steps_, point, {}, &Step::position) - steps_.begin();
  return {steps_.at(next - 1).promised, std::min(next, steps_.size() - 1)};
}

bool Ledger::KnowsWhatIsRightAt(Position point) const {
  const auto [first, last] = StepsPossibleAt(point);
  return std::all_of(steps_.begin() + first + 1, steps_.begin() + last + 1,
                     std::mem_fn(&Step::is_atomic));
}

std::optional<std::string> Ledger::Objection(Position point, const Digest& found) const {
  const auto [first, last] = StepsPossibleAt(point);
  Digest right;
  std::string objection;
  for (size_t i = 0; i <= last; ++i) {
    Apply(steps_[i], right);
    if (i < first) continue;
    const std::vector<Change> wrong = Disagreements(right, found);
    if (wrong.empty()) return std::nullopt;
    // Held against the last promise, and then against the statement that was under way.
    if (i != first && (i != last || objection.starts_with(wrong[0].item + " "))) continue;
    for (size_t k = 0; k < std::min(wrong.size(), i == first ? kMostDifferences : 1); ++k) {
      const std::string is = ValueInWords(wrong[k].value);
      const std::string was = ValueInWords(ValueIn(right, wrong[k].database, wrong[k].item));
      objection +=
          fmt::format("{}{} {}{}, but {} it {}.", objection.empty() ? "" : "\n", wrong[k].item, is,
                      is == was ? " with other values" : "", steps_[i].label, was);
    }
  }
  return objection;
}

}  // namespace clogfs::crash
