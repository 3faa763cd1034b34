// explain on real clusters, on each version.

#include "tests/clogengine/audit/audit_fixture.h"

namespace clogfs::test {
namespace {

TEST_P(Audit, AfterAWraparoundXidsAreExplainedAndTheOldSegmentIsNeverRestored) {
  // The first turn's pg_xact/0000 ends up both in an old catalog and as a removed segment.
  cluster().Start();
  cluster().Connect().Query("update pg_database set datallowconn = true");
  Freeze();
  cluster().Stop();
  EXPECT_TRUE(BecomesProtected(VisibleMount(data())));
  // VACUUM moves the oldest XID by less than half a turn at a time.
  for (const Xid next : {0x50000000U, 0xA0000000U, 0xF0000000U, 0xFFFFFF00U}) {
    const SegmentId segment{Slru::kXact, next / kXidsPerSegment};
    if (next % kXidsPerPage != 0) Plant(segment, Bytes(kSegmentBytes, '\0'));
    ResetWal({"-x", std::to_string(next), "-c", fmt::format("{0},{0}", next)});
    Findings(0);
    const VisibleMount mount(data());
    cluster().Start();
    cluster().Connect().Query("select txid_current()");
    Freeze();
    cluster().Stop();
    Findings(0);
  }
  ASSERT_FALSE(Trashed(Xact().filename().native() + ".0000").empty());

  cluster().Start();
  const std::string before_wrap = cluster().Connect().Value("select txid_current()");
  Burn(1000);
  const std::string after_wrap = cluster().Connect().Value("select txid_current()");
  cluster().Stop();
  const uint64_t full = std::stoull(after_wrap);
  ASSERT_EQ(full >> 32, 1U);
  EXPECT_EQ(Ask({"check"}, 0).at("errors"), 0);
  EXPECT_EQ(Explain(before_wrap).at("status"), "committed");
  EXPECT_EQ(Explain(after_wrap).at("status"), "committed");
  EXPECT_EQ(Explain(std::to_string(Xid(full))), Explain(after_wrap));
  EXPECT_EQ(Explain(fmt::format("0:{}", Xid(full))).at("status"), "too old");
  EXPECT_EQ(Explain(std::to_string(full + (1ULL << 32))).at("status"), "future");

  const Bytes second_turn = ReadFile(Xact() / "0000");
  remove(Xact() / "0000");
  EXPECT_EQ(Findings(1).at(0), "missing " + XactFile("0000"));
  const json steps = Ask({"repair", "--apply", "--allow-stale", "--xid", "500"}, 0).at("steps");
  EXPECT_EQ(steps.size(), 1U);
  EXPECT_EQ(steps.at(0).at("sources"), json::array({cluster().WalFolder().filename()}));
  EXPECT_TRUE(ReadFile(Xact() / "0000") == second_turn);

  EXPECT_TRUE(BecomesProtected(VisibleMount(data())));
  remove(Xact() / "0000");
  const VisibleMount mount(data());
  EXPECT_TRUE(ReadFile(Xact() / "0000") == second_turn);
}

TEST_P(Audit, ExplainAgreesWithTheServer) {
  ResetWal({"-e", "3"});
  std::optional<VisibleMount> mount(data());
  cluster().Start();
  std::map<std::string, std::string> statuses;
  rig::Connection crashing = cluster().Connect();
  statuses[crashing.Value("begin; select txid_current()")] = "aborted";
  cluster().Connect().Query("create table t (n int)");
  cluster().Kill();
  cluster().Start();
  rig::Connection session = cluster().Connect();
  for (const auto& [ending, status] : {std::pair{"commit", "committed"},
                                       {"rollback", "aborted"},
                                       {"prepare transaction 'p'", "in progress"}}) {
    const std::string xid = session.Value("begin; select txid_current()");
    const std::string sub = session.Value("savepoint s; insert into t values (1) returning xmin");
    session.Query(ending);
    statuses[xid] = statuses[std::to_string(std::stoull(sub) + (3ULL << 32))] = status;
    if (status == std::string("committed")) {
      EXPECT_EQ(Explain(xid).at("status"), status) << "it is in the WAL, and in no page on disk";
    }
  }
  session.Query("checkpoint; set time zone 0");

  std::map<std::string, std::string> times;
  for (const auto& [xid, status] : statuses) {
    if (version() >= kPostgres10) {
      EXPECT_EQ(session.Value("select txid_status(" + xid + ")"), status);
    }
    times[xid] = session.Value(fmt::format(
        R"(select to_char(pg_xact_commit_timestamp('{}'), 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'))",
        Xid(std::stoull(xid))));
    EXPECT_EQ(times[xid].empty(), status != "committed");
  }
  for (const bool running : {true, false}) {
    for (const auto& [xid, status] : statuses) {
      const json answer = Explain(xid);
      EXPECT_EQ(answer.at("status"), status) << answer;
      EXPECT_EQ(answer.at("commit_time"), times[xid].empty() ? json() : json(times[xid]));
      EXPECT_EQ(answer.at("may_lag"), running && status == "in progress");
      EXPECT_EQ(Explain(fmt::format(" {}\r\n", Xid(std::stoull(xid)))), answer);
    }
    if (running) cluster().Stop();
    mount.reset();
  }
  EXPECT_EQ(Explain("2").at("status"), "committed");
  EXPECT_EQ(Explain("1000000").at("status"), "future");
  for (const char* bad : {"", "12x", "0x10", "1:", "18446744073709551616"}) {
    EXPECT_EQ(Clogfs({"explain", bad}).exit_code, 2) << bad;
  }
}

}  // namespace
}  // namespace clogfs::test
