// A server that misjudges transactions, and the repair after it.

#pragma once

#include "tests/clogengine/audit/coverage_fixture.h"

namespace clogfs::test {

class Misjudging : public Covering {
 protected:
  // Leaves the server running, and taking each of the transactions for aborted.
  void CommitAndForget(const std::string& tables, const Names& transactions) {
    if (!cluster().Running()) cluster().Start();
    Sql(tables);
    Sql("vacuum freeze");
    cluster().Stop();
    const Bytes old_file = ReadFile(XactSegment());
    cluster().Start();
    for (const std::string& one : transactions) Sql("begin; " + one + "; commit");
    cluster().Stop();
    WriteFile(XactSegment(), old_file);
    cluster().Start();
  }

  json Mend(int exit_code, Names options = {}) {
    cluster().Stop();
    options.insert(options.begin(), {"repair", "--hints"});
    const Listing before = ListTree(data());
    Report(options, exit_code);
    EXPECT_EQ(Differences(before, ListTree(data())), "") << "the trial has changed the cluster";
    options.emplace_back("--apply");
    return Report(options, exit_code);
  }

  void ExpectASoundCluster(const json& report, const std::string& database = "postgres") {
    ExpectNoAlarm("after the repair");
    EXPECT_EQ(Actions(Report({"repair", "--hints"}, 0)), Names());
    cluster().Start();
    rig::RunOrThrow(cluster().Tool("psql", {"-X", "-f", TextAt(report, "/sql_file")}));
    rig::RunOrThrow(cluster().Tool("pg_dump", {database}));
    Sql("reindex database postgres");
    Sql("vacuum freeze");
  }

  static std::string Salvaged(const json& report, const std::string& table) {
    for (const json& step : report.at("steps")) {
      if (step.at("action") == "salvage" && Mentions(step.at("table"), "\"" + table + "\""))
        return ReadFile(step.at("file").get<std::string>());
    }
    return "nothing";
  }

  std::string Ids(const std::string& table) {
    return Value("select string_agg(id::text, ' ' order by id) from " + table);
  }

  static constexpr const char* kLongValues =
      "create table docs (id int, body text); alter table docs alter body set storage external";
};

}  // namespace clogfs::test
