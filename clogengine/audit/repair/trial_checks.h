// What PostgreSQL is asked about some tables on a trial server, and what it answers.

#pragma once

#include "clogengine/audit/evidence/tables.h"
#include "clogengine/audit/trial/trial_server.h"

namespace clogfs {

struct Objection {
  enum class Kind { kValues, kKeys, kConstraints, kFreezing };

  Kind kind = Kind::kValues;
  const Table* table = nullptr;
  std::string message;
  std::vector<RowPlace> rows;         // Empty if the server could not tell which.
  std::vector<const Table*> related;  // Those that lack what the rows need.
};

struct TrialAnswer {
  std::vector<Objection> objections;
  std::vector<const Table*> present;  // Of those asked about. Another's creation may be held back.
};

// Every table here is one of `all`, and the catalogs list it.
class TrialChecks {
 public:
  explicit TrialChecks(const std::vector<Table>& all);

  // The table that SQL knows it by: its owner, if it holds long values.
  const Table& SubjectFor(const Table& table) const;

  // Each VACUUM reads all of pg_class. One for many tables cannot say which has failed.
  enum class Freezing { kOneByOne, kAtOnce };

  // Reads every value. For the `changed` it also rebuilds the indexes, checks the constraints, and
  // freezes the rows.
  TrialAnswer Examine(TrialServer& server, const std::set<const Table*>& changed,
                      const std::set<const Table*>& only_read, Freezing freezing) const;
  // In the text form of COPY, with NULL for a value that is gone. A table that fails gets nothing.
  std::map<const Table*, Bytes> CopyOut(
      TrialServer& server, const std::set<const Table*>& changed,
      const std::map<const Table*, std::vector<RowPlace>>& rows) const;

 private:
  using Scripts = std::map<std::string, std::vector<std::string>>;  // By the tables' home.

  TrialAnswer Run(TrialServer& server, const Scripts& scripts) const;
  void Take(const std::string& home, const std::vector<std::string>& log,
            TrialAnswer& answer) const;
  const Table* Find(const std::string& home, std::string_view oid) const;

  std::map<std::pair<std::string, uint32_t>, const Table*> by_oid_;      // With the home.
  std::map<std::pair<std::string, std::string>, const Table*> by_name_;  // The same.
  std::map<std::string, std::string> databases_;                         // By home.
};

// Catalogs come first, since the server finds the other tables through their indexes.
std::vector<const Table*> InOrderOfReindexing(const std::set<const Table*>& tables);

}  // namespace clogfs
