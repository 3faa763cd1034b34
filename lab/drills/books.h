// Tables with partitions, long values and foreign keys, random transactions on them, and a ledger
// of what each did. Every version of a row has a number of its own.

#pragma once

#include <set>

#include "lab/rig.h"

namespace clogfs::lab::drills {

using Versions = std::map<int64_t, std::string>;  // With the table of each.

struct Transaction {
  int64_t log_row = 0;  // No one reads the log, so this shows whether it has come back.
  bool committed = false;
  Versions made;
  std::set<int64_t> ended;
};

void MakeBooks(const Cluster& cluster);
// Reading sets hint bits.
Versions LiveRows(const Cluster& cluster);

class Books {
 public:
  // Of a cluster that has had no transaction since MakeBooks.
  explicit Books(Dice& dice);

  void Run(const Cluster& cluster, uint64_t transactions);
  // All but the first so many were lost, as the user was told.
  void KeepFirst(size_t count) { ledger_.resize(count); }

  // A savepoint that was rolled back has an entry of its own.
  const std::vector<Transaction>& ledger() const { return ledger_; }
  // After that many entries of the ledger.
  Versions RightRows(size_t count = SIZE_MAX) const;

 private:
  void Change(Connection& session, bool moves_rows, Transaction& entry);
  Transaction Work(Connection& session, bool moves_rows);

  Dice& dice_;
  int64_t last_version_ = 1000;
  std::vector<Transaction> ledger_;
};

}  // namespace clogfs::lab::drills
