// Whether the offline commands grow faster than their job.

#include <fstream>

#include "clogengine/base/problem.h"
#include "lab/bench/race.h"

namespace clogfs::lab {
namespace {

std::unique_ptr<Cluster> StartPlainCluster(const BenchSetup& setup, const std::string& name) {
  auto cluster = std::make_unique<Cluster>(setup.postgres, setup.folder / name);
  cluster->Initialize();
  cluster->Configure(
      {{"fsync", "off"}, {"autovacuum", "off"}, {"max_prepared_transactions", "5000"}});
  cluster->KeepWal();
  cluster->Start();
  return cluster;
}

// Each in a transaction of its own. "#" stands for its number.
void Repeat(const Cluster& cluster, int times, std::string_view statement) {
  Connection session = cluster.Connect();
  for (int i = 1; i <= times; ++i) {
    std::string sql;
    for (const char letter : statement)
      sql += letter == '#' ? std::to_string(i) : std::string(1, letter);
    session.Query(sql);
  }
}

// Leaves the server running, and taking all that `work` did for aborted.
void Forget(Cluster& cluster, const std::function<void()>& work) {
  cluster.Connect().Query("vacuum freeze");
  cluster.Stop();
  const Path file = cluster.data() / PathOf({Slru::kXact, 0}, cluster.postgres().version);
  Bytes old = ReadFile(file);
  cluster.Start();
  work();
  cluster.Stop();
  old.resize(file_size(file));
  std::ofstream(file, std::ios::binary) << old;
  cluster.Start();
}

std::unique_ptr<Cluster> WithMisjudgedTables(const BenchSetup& setup, int tables) {
  std::unique_ptr<Cluster> cluster = StartPlainCluster(setup, fmt::format("tables{}", tables));
  Repeat(*cluster, tables, "create table t# (n int)");
  Forget(*cluster, [&] { Repeat(*cluster, tables, "insert into t# values (1)"); });
  Repeat(*cluster, tables, "table t#");
  cluster->Stop();
  return cluster;
}

// Each transaction ends the row of the one before, and the first one's key is taken again.
std::unique_ptr<Cluster> WithAChainToHold(const BenchSetup& setup, int length) {
  std::unique_ptr<Cluster> cluster = StartPlainCluster(setup, fmt::format("chain{}", length));
  cluster->Connect().Query("create table keys (id int primary key); create table chain (n int)");
  Forget(*cluster, [&] {
    cluster->Connect().Query("insert into keys values (1); insert into chain values (0)");
    Repeat(*cluster, length, "update chain set n = #");
  });
  // As if the hints of that time had not reached the disk.
  cluster->Connect().Query("insert into keys values (1)");
  cluster->Stop();
  return cluster;
}

}  // namespace

Results OfflineGrowth(const BenchSetup& setup) {
  Results results("growth", "the whole of each command, in memory, with its trial server");
  const auto compare = [&](const std::string& what, const auto& make, int size, int exit_code) {
    const std::unique_ptr<Cluster> small = make(setup, size / 10);
    const std::unique_ptr<Cluster> large = make(setup, size);
    const std::string few = std::to_string(size / 10);
    const std::string many = std::to_string(size);
    Race(results, setup, what, ClogfsOn(*small, {"repair", "--hints"}, few, exit_code),
         ClogfsOn(*large, {"repair", "--hints"}, many, exit_code));
    results.AtMost(what + ", CPU at ten times the size",
                   results.Ratio(what + ", CPU ms", many, few), 12);
    results.AtMost(what + ", MiB", results.MedianOf(what + ", MiB", many), 256);
  };
  compare("repair --hints, tables", WithMisjudgedTables, 20'000, 0);
  compare("repair --hints, a chain", WithAChainToHold, 4'000, 1);

  const std::unique_ptr<Cluster> plain = StartPlainCluster(setup, "plain");
  const std::unique_ptr<Cluster> prepared = StartPlainCluster(setup, "prepared");
  for (Cluster* cluster : {plain.get(), prepared.get()}) {
    cluster->Connect().Query("create table t (n int)");
    Repeat(*cluster, 5'000,
           cluster == plain.get() ? "insert into t values (#)"
                                  : "begin; insert into t values (#); prepare transaction '#'");
    cluster->Stop();
  }
  results.AtMost("check --deep with 5,000 prepared transactions / with none",
                 Race(results, setup, "check --deep", ClogfsOn(*plain, {"check", "--deep"}, "none"),
                      ClogfsOn(*prepared, {"check", "--deep"}, "prepared")),
                 2);
  return results;
}

}  // namespace clogfs::lab
