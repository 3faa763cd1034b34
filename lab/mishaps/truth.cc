#include "lab/mishaps/truth.h"

#include <algorithm>
#include <iterator>

namespace clogfs::lab::mishaps {

void Truth::Commit(const Change& change) {
  std::set<Rows> after;
  for (Rows rows : histories_) {
    rows.insert(change.added.begin(), change.added.end());
    for (const int row : change.removed) rows.erase(row);
    after.insert(std::move(rows));
  }
  histories_ = std::move(after);
}

void Truth::CommitPerhaps(const Change& change) {
  const Truth without = *this;
  Commit(change);
  Admit(without);
}

void Truth::Admit(const Truth& other) {
  histories_.insert(other.histories_.begin(), other.histories_.end());
}

Rows Truth::WorseRows(const Rows& native, const Rows& subject) const {
  Rows differing;
  std::set_symmetric_difference(native.begin(), native.end(), subject.begin(), subject.end(),
                                std::inserter(differing, differing.end()));
  Rows fewest = differing;
  for (const Rows& history : histories_) {
    Rows worse = differing;
    std::erase_if(worse, [&](int row) { return native.contains(row) != history.contains(row); });
    if (worse.size() < fewest.size()) fewest = std::move(worse);
  }
  return fewest;
}

}  // namespace clogfs::lab::mishaps
