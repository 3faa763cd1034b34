#include "tests/postgres/workload.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "lab/crash/server_faults.h"

namespace clogfs::test {
namespace {

constexpr int kPlainTransactions = 30;
constexpr int kLockedRows = 8;
constexpr int kPreparedRow = 202;
constexpr const char* kServerRun = "select pg_postmaster_start_time()";

std::string CommitTimeQuery(const std::string& xid) {
  return fmt::format("select pg_xact_commit_timestamp('{}')", xid);
}

}  // namespace

Workload::Workload(const rig::Cluster& cluster, std::string name) : name_(std::move(name)) {
  rig::Connection session = cluster.Connect();
  session.Query(fmt::format("create table {}_rows (id int)", name_));
  server_run_ = session.Value(kServerRun);
  EndTransactions(session);
  UseSavepoints(session);
  Prepare(session);
  ShareLocks(session, cluster.Connect());
}

std::string Workload::Insert(int id) const {
  return fmt::format("insert into {}_rows values ({}) returning xmin;", name_, id);
}

void Workload::EndTransactions(rig::Connection& session) {
  const bool keeps_commit_times = session.Number("show server_version_num") >= 90500;
  for (int id = 0; id < kPlainTransactions; ++id) {
    const std::string xid = session.Value("begin;" + Insert(id));
    const bool commits = id % 3 != 0;
    session.Query(commits ? "commit" : "rollback");
    if (commits) visible_.push_back({std::to_string(id)});
    if (!keeps_commit_times) continue;
    commit_times_[xid] = session.Value(CommitTimeQuery(xid));
    EXPECT_EQ(commit_times_[xid].empty(), !commits);
  }
}

void Workload::UseSavepoints(rig::Connection& session) {
  session.Query("begin;" + Insert(100) + "savepoint a;" + Insert(101) + "savepoint b;" +
                Insert(102) + "rollback to b;" + Insert(103) + "release a; commit");
  session.Query("begin; savepoint a;" + Insert(104) + "release a; rollback");
  visible_.insert(visible_.end(), {{"100"}, {"101"}, {"103"}});
}

void Workload::Prepare(rig::Connection& session) {
  for (const int id : {200, 201, kPreparedRow}) {
    session.Query(fmt::format("begin; {} prepare transaction '{}{}'", Insert(id), name_, id));
  }
  session.Query(fmt::format("commit prepared '{}200'", name_));
  session.Query(fmt::format("rollback prepared '{}201'", name_));
  visible_.push_back({"200"});
}

// Updating a row that another transaction has locked leaves a multixact in it, and only that
// multixact's members tell who the updater was. A table each, so no later scan sets hint bits.
void Workload::ShareLocks(rig::Connection& session, rig::Connection locker) {
  for (int i = 0; i < kLockedRows; ++i) {
    const std::string table = fmt::format("{}_locked{}", name_, i);
    session.Query(fmt::format("create table {} as select 'old'::text as value", table));
    locker.Query(fmt::format("begin; select * from {} for key share", table));
    const bool commits = i % 2 == 0;
    session.Query(fmt::format("begin; update {} set value = 'new'; {}", table,
                              commits ? "commit" : "rollback"));
    locker.Query("commit");
    locked_.push_back({commits ? "new" : "old"});
  }
}

std::string Workload::WrongAnswers(const rig::Cluster& cluster) const {
  rig::Connection session = cluster.Connect();
  std::string wrong;
  const auto ask = [&](const std::string& sql, const std::vector<rig::Row>& right) {
    const std::vector<rig::Row> rows = session.Query(sql);
    if (rows != right) wrong += sql + " gave " + testing::PrintToString(rows) + "\n";
  };
  ask(fmt::format("select id from {}_rows order by id", name_), visible_);
  for (int i = 0; i < kLockedRows; ++i) {
    ask(fmt::format("select value from {}_locked{}", name_, i), {locked_[i]});
  }
  if (!lab::RecoversCommitTimes(session) && session.Value(kServerRun) != server_run_) return wrong;
  for (const auto& [xid, time] : commit_times_) ask(CommitTimeQuery(xid), {{time}});
  return wrong;
}

void Workload::Verify(const rig::Cluster& cluster) const { EXPECT_EQ(WrongAnswers(cluster), ""); }

bool Workload::HoldsOnceStarted(rig::Cluster& cluster) const {
  cluster.Launch();
  try {
    return cluster.AwaitConnections() && WrongAnswers(cluster).empty();
  } catch (const rig::SqlError&) {
    return false;
  }
}

void Workload::CommitPrepared(const rig::Cluster& cluster) const {
  rig::Connection session = cluster.Connect();
  const std::string count =
      fmt::format("select count(*) from {}_rows where id = {}", name_, kPreparedRow);
  EXPECT_EQ(session.Number(count), 0);
  session.Query(fmt::format("commit prepared '{}{}'", name_, kPreparedRow));
  EXPECT_EQ(session.Number(count), 1);
}

}  // namespace clogfs::test
