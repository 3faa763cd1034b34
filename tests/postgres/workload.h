// Transactions of every kind that the SLRUs record, and what each should leave behind.
//
// Nothing reads a row between its transaction's end and Verify. So no row has hint bits, and the
// server has to get every answer from the SLRUs.

#pragma once

#include <map>
#include <string>

#include "rig/cluster.h"

namespace clogfs::test {

class Workload {
 public:
  // Makes tables whose names start with `name`, and leaves one transaction prepared.
  Workload(const rig::Cluster& cluster, std::string name);

  // Fails the test unless the server gives every answer right.
  void Verify(const rig::Cluster& cluster) const;
  // Starts a stopped cluster, and says whether it runs and gives every answer right.
  bool HoldsOnceStarted(rig::Cluster& cluster) const;
  // Commits the prepared transaction, and expects its row.
  void CommitPrepared(const rig::Cluster& cluster) const;

 private:
  std::string WrongAnswers(const rig::Cluster& cluster) const;
  std::string Insert(int id) const;
  void EndTransactions(rig::Connection& session);
  void UseSavepoints(rig::Connection& session);
  void Prepare(rig::Connection& session);
  void ShareLocks(rig::Connection& session, rig::Connection locker);

  const std::string name_;
  std::string server_run_;
  std::vector<rig::Row> visible_;
  std::vector<rig::Row> locked_;
  std::map<std::string, std::string> commit_times_;  // By transaction ID.
};

}  // namespace clogfs::test
