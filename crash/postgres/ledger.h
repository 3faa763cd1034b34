// What a script's cluster held after each of its commits, and so what it may hold after a crash.

#pragma once

#include <optional>
#include <set>

#include "crash/postgres/digest.h"
#include "crash/trace/operation.h"
#include "iosched/disk.h"

namespace clogfs::crash {

class Ledger {
 public:
  struct Change {
    std::string database;
    std::string item;
    std::string value;  // Empty if it is gone.
  };

  struct Step {
    Position position = 0;  // It was over by then.
    std::string label;      // Such as: after line 3 (COMMIT).
    bool is_atomic = true;  // Otherwise the cluster held other things on the way to it.
    size_t promised = 0;    // The last step whose WAL was flushed by then.
    std::vector<Change> changes;
  };

  static Ledger Load(File& file);
  void Save(File& file) const;

  size_t size() const { return steps_.size(); }
  // Fills in the step's changes. One that changes nothing at all is left out, and gives false.
  bool Add(Step step, const Digest& digest);

  // The catalogs that the script never changes need not be read.
  bool EverChanges(const std::string& item) const { return changing_.contains(item); }
  // False in a statement that commits more than once.
  bool KnowsWhatIsRightAt(Position point) const;
  // Empty if the digest is one that a crash at the point may leave. Only its databases are
  // compared.
  std::optional<std::string> Objection(Position point, const Digest& found) const;

 private:
  std::pair<size_t, size_t> StepsPossibleAt(Position point) const;

  std::vector<Step> steps_;
  Digest last_;
  std::set<std::string> changing_;
};

void Fields(Ledger::Change& change, const auto& field) {
  field("database", change.database);
  field("item", change.item);
  field("value", change.value);
}

void Fields(Ledger::Step& step, const auto& field) {
  field("position", step.position);
  field("label", step.label);
  field("is_atomic", step.is_atomic);
  field("promised", step.promised);
  field("changes", step.changes);
}

}  // namespace clogfs::crash
