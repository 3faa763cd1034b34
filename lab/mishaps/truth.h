// Which rows should be there, by the commits that the server acknowledged.
//
// A whole restore takes the truth back to the snapshot's. Files of two ages have no single truth,
// so then there are several histories, and to be no worse in one of them is enough.

#pragma once

#include <set>

namespace clogfs::lab::mishaps {

using Rows = std::set<int>;  // No number is used twice, even after a restore.

// What one transaction does.
struct Change {
  Rows added;
  Rows removed;
};

class Truth {
 public:
  explicit Truth(const Rows& rows) : histories_{rows} {}

  void Commit(const Change& change);
  // For a commit that got no answer.
  void CommitPerhaps(const Change& change);
  // Takes the other's histories as possible too.
  void Admit(const Truth& other);

  // The rows that `native` has right and `subject` has wrong, in the history that has the fewest.
  Rows WorseRows(const Rows& native, const Rows& subject) const;
  bool Allows(const Rows& rows) const { return histories_.contains(rows); }

 private:
  std::set<Rows> histories_;
};

}  // namespace clogfs::lab::mishaps
