// Real clusters of each version, and the ways to age, damage and ask about them.

#pragma once

#include <fmt/core.h>

#include "tests/cluster_fixture.h"
#include "tests/postgres/workload.h"

namespace clogfs::test {

using nlohmann::json;
using Names = std::vector<std::string>;

inline constexpr Xid kXidsPerPage = 4 * kPageBytes;
inline constexpr Xid kXidsPerSegment = 4 * kSegmentBytes;
inline constexpr char kFourCommits = '\x55';

class Audit : public VersionFixture {
 protected:
  void SetUp() override {
    VersionFixture::SetUp();
    if (!IsSkipped() && !HasFatalFailure()) cluster().Configure({{"fsync", "off"}});
  }

  std::string XactFile(const char* name) const { return Xact().filename() / name; }

  static Outcome ClogfsOn(const Path& folder, Names arguments) {
    arguments.insert(arguments.begin(), rig::ClogfsBinary());
    arguments.insert(arguments.end(), {"-D", folder});
    return rig::Run({arguments});
  }

  json Ask(Names arguments, int exit_code, const Path& folder = {}) const {
    arguments.insert(arguments.end(), {"--format", "json"});
    const Outcome outcome = ClogfsOn(folder.empty() ? data() : folder, arguments);
    EXPECT_EQ(outcome.exit_code, exit_code) << arguments[0] << ": " << outcome.out << outcome.err;
    return json::parse(outcome.out);
  }

  // Each as "KIND FILE".
  Names Findings(int exit_code, const Path& folder = {}) const {
    Names findings;
    const json report = Ask({"check"}, exit_code, folder);
    for (const json& one : report.at("findings")) {
      findings.push_back(one.value("kind", "") + " " + one.value("file", ""));
    }
    return findings;
  }

  json Explain(const std::string& xid) const { return Ask({"explain", xid}, 0); }

  void ResetWal(Names options) {
    options.push_back(data());
    rig::RunOrThrow(
        cluster().Tool(version() < kPostgres10 ? "pg_resetxlog" : "pg_resetwal", options));
  }

  // As if all XIDs before `next` had been used, and the skipped ones had committed.
  void FastForward(Xid next) {
    Bytes content = ReadFile(Xact() / "0000");
    content.resize(content.find_last_not_of('\0') + 1);
    content.resize(next / 4, kFourCommits);
    content.resize(PagesIn(content.size() + 1) * kPageBytes);
    for (uint32_t number = 0; number * kSegmentBytes < content.size(); ++number) {
      Plant({Slru::kXact, number}, content.substr(number * kSegmentBytes, kSegmentBytes));
    }
    ResetWal({"-x", std::to_string(next)});
    if (version() >= kPostgres95) ResetWal({"-c", fmt::format("{0},{0}", next)});
    // Older releases make up an oldest XID, which VACUUM puts right.
    cluster().Start();
    cluster().Connect().Query("update pg_database set datallowconn = true");
    Freeze({"template0"});
    cluster().Stop();
  }

  void Plant(SegmentId segment, ByteView content) const {
    const Path path = Folder(segment.slru) / SegmentName(segment);
    WriteFile(path, content);
    rig::GiveToClusterUser(path);
  }

  void Freeze(const Names& databases = {"template0", "template1", "postgres"}) {
    for (const std::string& name : databases) cluster().Connect(name).Query("vacuum freeze");
  }

  void Burn(int xids) {
    rig::Connection session = cluster().Connect();
    BurnXids(session, xids);
  }

  // A statement that takes `count` XIDs as subtransactions of the caller's transaction.
  static std::string Subtransactions(int count) {
    return fmt::format(
        "do $$ begin for i in 1..{} loop begin insert into burnt values (i); "
        "exception when division_by_zero then null; end; end loop; end $$",
        count);
  }

  // Makes a table whose rows are of the present XID, and reads them, which sets their hints.
  std::string CommitHintedRows(const std::string& table) {
    rig::Connection session = cluster().Connect();
    session.Query(fmt::format("create table {} as select generate_series(1, 100) n", table));
    return session.Value(fmt::format("select min(xmin::text) from {}", table));
  }

  static void Promote(const rig::Cluster& standby) {
    rig::RunOrThrow(standby.Tool("pg_ctl", {"promote", "-W", "-D", standby.data()}));
    EXPECT_TRUE(
        Eventually([&] { return standby.Connect().Value("select pg_is_in_recovery()") == "f"; }));
  }

  // Leaves no WAL from before the latest checkpoint. The server must be running.
  void ForgetOldWal() {
    rig::Connection session = cluster().Connect();
    for (int round = 0; round < 2; ++round) {
      session.Query(version() < kPostgres10 ? "select pg_switch_xlog()" : "select pg_switch_wal()");
      session.Query("checkpoint");
    }
  }

  // Leaves the cluster stopped and unmounted, with every page recorded.
  Workload Protect() {
    const VisibleMount mount(data());
    cluster().Start();
    Workload workload(cluster(), "a");
    EXPECT_TRUE(BecomesProtected(mount));
    cluster().Stop();
    return workload;
  }

  Path Backup(const std::string& name) {
    const Path folder = scratch_ / name;
    rig::MakeClusterFolder(folder);
    rig::RunOrThrow(cluster().Tool("pg_basebackup", {"-D", folder, "-X", "fetch", "-c", "fast"}));
    return folder;
  }

  // Every name, content, mode and time of change beneath global/ and the SLRUs.
  std::string Fingerprint() const {
    const std::string find = "find global pg_*xact pg_clog pg_commit_ts -printf '%p %m %s %C@\\n'";
    return rig::Run({.command = {"sh", "-c", find}, .directory = data()}).out +
           testing::PrintToString(ListTree(data() / "global"));
  }
};

class AuditAtRest : public Audit {
 protected:
  void SetUp() override {
    VersionFixture::SetUp();  // NOLINT(bugprone-parent-virtual-call): no server is wanted.
    if (IsSkipped() || HasFatalFailure()) return;
    ASSERT_TRUE(BecomesProtected(VisibleMount(data())));
  }
};

}  // namespace clogfs::test
