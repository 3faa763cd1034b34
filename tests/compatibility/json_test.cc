// Brings about each key, type and value of json_keys.h, in each state.

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

#include "clogengine/audit/judge/findings.h"
#include "clogengine/audit/report/explain.h"
#include "clogengine/base/encoding.h"
#include "fusefs/report/status_parts.h"
#include "iosched/linux_disk.h"
#include "lab/disk/lab_disk.h"
#include "tests/cluster_fixture.h"
#include "tests/compatibility/json_keys.h"
#include "tests/compatibility/json_schema.h"

namespace clogfs::test {
namespace {

using nlohmann::json;
using Names = std::vector<std::string>;

class JsonOf : public ClusterFixture {
 protected:
  json Ask(JsonSchema& schema, Names arguments, const Path& folder = {}) const {
    arguments.insert(arguments.begin(), rig::ClogfsBinary());
    arguments.insert(arguments.end(), {"--format", "json", "-D", folder.empty() ? data() : folder});
    const Outcome outcome = rig::Run({arguments});
    SCOPED_TRACE(outcome.out + outcome.err);
    json output = json::parse(outcome.out);
    schema.Check(output);
    return output;
  }

  // Returns the XID.
  std::string CommitAndCheckpoint() {
    rig::Connection session = cluster().Connect();
    std::string xid = session.Value("select txid_current()");
    session.Query("checkpoint");
    return xid;
  }

  // Unread ones, in a table, its TOAST table and a shared catalog, and under a multixact. Returns
  // the table's file.
  Path LeaveRowsOfEveryKind() {
    cluster().Start();
    rig::Connection session = cluster().Connect();
    session.Query(
        "create role r; create table t (id int primary key, t text); alter table t alter t set "
        "storage external");
    session.Query("insert into t values (1, '')");
    session.Query("begin; select * from t for key share");
    cluster().Connect().Query("update t set t = repeat('x', 5000)");
    const Path file = data() / session.Value("commit; select pg_relation_filepath('t')");
    cluster().Stop();
    return file;
  }
};

Names KnownKeys(const json& status) {
  Names keys;
  for (const auto& item : status.items()) {
    if (!item.value().is_null()) keys.push_back(item.key());
  }
  return keys;
}

TEST_F(JsonOf, Status) {
  JsonSchema schema(kStatusKeys);
  EXPECT_EQ(KnownKeys(Ask(schema, {"status"})),
            (Names{"data_directory", "dead_mounts", "log_file", "member_space_used", "mounted",
                   "multixact_space_used", "postgres_version", "server_bypassing", "server_running",
                   "verdict", "xid_space_used"}));
  ASSERT_TRUE(BecomesProtected(VisibleMount(data(), {"--mode", "strict"})));
  VisibleMount(data()).KillDaemon();
  remove(Xact() / "0000");
  {
    const VisibleMount mount(data(), {"--mode", "checkpoint"});
    cluster().Start();
    ASSERT_TRUE(Eventually([&] { return mount.Count("scrub_passes") > 0; }));
    json status = Ask(schema, {"status"});
    EXPECT_EQ(KnownKeys(status).size(), status.size() - 2)
        << "all but unprotected_reason and doubt";
    EXPECT_EQ(status.at("sync_method"), MakeUringDisk() ? "io_uring" : "threads");
    EXPECT_EQ(MakePoolDisk()->Method(), "threads");

    DamageReport damage;
    for (const Slru slru : SlrusOf(version())) damage.lost[{slru, 0}] = 1;
    status["lost_segments"] = json::parse(SegmentsJson(damage.lost, version()).dump());
    status["damaged_segments"] = status["replaced_segments"] = status["lost_segments"];
    status["exposed_pids"].push_back(getpid());
    status["doubt"] = "the search ran out of time";
    status["last_stop"] = HistoryJson(History{History::Stop::kReboot}).at("last_stop");
    schema.Check(status);
    cluster().Stop();
    // At rest, a change switches protection off.
    ASSERT_TRUE(Eventually([&] { return mount.Status().at("resting") == true; }));
    WriteFile(Xact() / "0001", "x");
    Ask(schema, {"status"});
  }
  VisibleMount mount(data(), {"--mode", "strict"});
  Ask(schema, {"status"});
  mount.KillDaemon();
  EXPECT_EQ(
      KnownKeys(Ask(schema, {"status"})),
      (Names{"daemon_deaths", "data_directory", "dead_mounts", "last_healing_timestamp_seconds",
             "last_stop", "lifetime_pages_healed", "log_file", "mounted", "postgres_version",
             "server_bypassing", "server_running", "verdict"}));
  schema.ExpectAllSeen();
}

TEST_F(JsonOf, Trace) {
  VisibleMount mount(data(), {"--mode", "checkpoint"});
  const Path output = scratch_ / "trace";
  rig::Process trace({{rig::ClogfsBinary(), "trace", "-D", data(), "--format", "json"}}, output);
  const auto prints = [&](const char* part) {
    return Eventually([&] { return !!Mentions(ReadFile(output), part); });
  };
  ASSERT_TRUE(prints("\n"));
  mount.KillWorker();
  mount.AwaitNewWorker();
  ASSERT_TRUE(prints("}\n{"));
  for (const Slru slru : SlrusOf(version())) WriteAt(Folder(slru) / "0100", 0, "x");
  ASSERT_EQ(ErrnoOf(pwrite(OpenFile(Control(), O_WRONLY).get(), "x", 1, 1 << 20)), EFBIG);
  cluster().Start();
  CommitAndCheckpoint();
  cluster().Stop();
  trace.Signal(SIGSTOP);  // So that it loses lines.
  {
    const Descriptor file = OpenFile(Xact() / "notes", O_CREAT | O_WRONLY);
    for (int i = 0; i < 6000; ++i) ASSERT_EQ(pwrite(file.get(), "x", 1, 0), 1);
  }
  mount.Unmount();
  trace.Signal(SIGCONT);
  ASSERT_TRUE(Eventually([&] { return !trace.Running(); }));

  JsonSchema events(kTraceEventKeys);
  JsonSchema notices(kTraceNoticeKeys);
  std::istringstream lines(ReadFile(output));
  for (std::string line; std::getline(lines, line) && !HasFailure();) {
    const json parsed = json::parse(line);
    (parsed.contains("notice") ? notices : events).Check(parsed);
  }
  events.ExpectAllSeen();
  notices.ExpectAllSeen();
}

TEST_F(JsonOf, CheckAndExplain) {
  JsonSchema check(std::string(kCheckKeys) + kRelationKeys);
  JsonSchema explain(kExplainKeys);
  VisibleMount mount(data());
  cluster().Start();
  rig::Connection unfinished = cluster().Connect();
  unfinished.Query("begin; select txid_current()");
  const std::string xid = CommitAndCheckpoint();
  const auto ask_both = [&] {
    Ask(check, {"check"});
    for (const char* other : {xid.c_str(), "2", "1000000"}) Ask(explain, {"explain", other});
  };
  remove(data() / "pg_subtrans/0000");  // For a warning.
  ask_both();
  cluster().Stop();
  mount.KillDaemon();
  for (Names command : {Names{"check"}, Names{"explain", xid}, Names{"repair"}}) {
    command.insert(command.end(), {"--format", "json"});
    EXPECT_EQ(Clogfs(command).out, "") << "dead mounts are an error, with no report";
  }
  mount.Unmount();
  for (const Slru slru : SlrusOf(version())) FlipBit(Folder(slru) / "0000", 0);
  WriteFile(Xact() / "stray", "");
  ask_both();
  remove_all(State());
  WriteFile(Xact() / "0000", Bytes(kPageBytes, '\0'));
  ask_both();
  Ask(check, {"check", "--deep"});
  check.ExpectAllSeen(".relations");  // They are those of impact.
  explain.ExpectAllSeen();
}

TEST_F(JsonOf, Repair) {
  JsonSchema schema(std::string(kRepairKeys) + kRelationKeys + kSkippedKeys);
  const auto plan_without_xact = [&] {
    rename(Xact() / "0000", scratch_ / "0000");
    Ask(schema, {"repair"});
    Ask(schema, {"repair", "--accept"});
    Ask(schema, {"repair", "--allow-stale"});
    rename(scratch_ / "0000", Xact() / "0000");
  };
  {
    const VisibleMount mount(data());
    ASSERT_TRUE(BecomesProtected(mount));
    Ask(schema, {"repair"});
  }
  plan_without_xact();
  remove(Parts() / "valid");
  plan_without_xact();
  cluster().Start();
  CommitAndCheckpoint();
  cluster().Stop();
  plan_without_xact();
  // The WAL would rebuild it.
  rename(cluster().WalFolder(), scratch_ / "wal");
  plan_without_xact();
  rename(scratch_ / "wal", cluster().WalFolder());
  remove_all(Xact());
  Ask(schema, {"repair", "--allow-stale", "--apply"});
  Ask(schema, {"repair", "--undo"});

  rig::Cluster backup(cluster().postgres(), scratch_ / "backup");
  backup.InitializeAsCopyOf(cluster());
  const Path table = LeaveRowsOfEveryKind();
  rig::Cluster later(cluster().postgres(), scratch_ / "later");
  later.InitializeAsCopyOf(cluster());
  Ask(schema, {"repair", "--from", later.data()}, backup.data());
  remove_all(State());
  WriteFile(Xact() / "0000", ReadFile(backup.data() / Xact().filename() / "0000"));
  cluster().Start();
  cluster().Connect().Query("select count(*) from pg_class");
  cluster().Stop();
  FlipBit(Folder(Slru::kMembers) / "0000", 8);
  Ask(schema, {"repair", "--hints"});
  Ask(schema, {"repair", "--hints", "--apply"});
  Ask(schema, {"repair", "--undo", "--apply"});
  WriteAt(table, kPageBytes, "torn");
  remove(Xact() / "0000");
  remove(Folder(Slru::kOffsets) / "0000");
  remove_all(cluster().WalFolder());
  Ask(schema, {"repair", "--from", backup.data(), "--unknown", "aborted"});
  schema.ExpectAllSeen(".relations[].vacuum_calls");
}

TEST_F(JsonOf, ImpactAndAMultixact) {
  JsonSchema impact(std::string(kImpactKeys) + kRelationKeys + kSkippedKeys);
  JsonSchema multixact(kMultixactKeys);
  cluster().Start();
  cluster().Connect().Query("create table old as select 1 n");
  cluster().Connect().Query(
      "update pg_class set relfrozenxid = txid_current()::text::xid where relname = 'old'");
  cluster().Stop();
  const Path table = LeaveRowsOfEveryKind();
  for (const char* id : {"0", "1", "99", "4000000000"})
    Ask(multixact, {"explain", "--multixact", id});
  rig::RunOrThrow({{"cp", "-a", table, table.parent_path() / "99999"}});
  WriteAt(table, GetAt<uint16_t>(ReadFile(table), 24) & 0x7FFF, "\1\1\1\1");
  WriteAt(table, kPageBytes, "torn");
  remove(Xact() / "0000");
  Ask(impact, {"impact"});
  remove_all(cluster().WalFolder());
  remove(Folder(Slru::kOffsets) / "0000");
  Ask(multixact, {"explain", "--multixact", "1"});
  impact.ExpectAllSeen();
  multixact.ExpectAllSeen();
}

TEST_F(JsonOf, Doctor) {
  JsonSchema schema(kDoctorKeys);
  Ask(schema, {"doctor"});
  {
    // What a cluster would gain depends on its version and its disk.
    lab::MakeImage(scratch_ / "image", "ext4");
    lab::LabDisk disk({scratch_ / "image", "ext4", scratch_ / "disk"});
    const Path slow = scratch_ / "disk/data";
    rig::MakeClusterFolder(slow);
    rig::MakeClusterFolder(slow / "global");
    WriteFile(slow / "PG_VERSION", "13\n");
    rig::GiveToClusterUser(slow / "PG_VERSION");
    disk.SetFlushTime(std::chrono::milliseconds(1));
    Ask(schema, {"doctor"}, slow);
    for (const char* rate : {"4200", "10000000"}) Ask(schema, {"doctor", "--xid-rate", rate}, slow);
  }
  VisibleMount mount(data(), {"--mode", "checkpoint"});
  cluster().Configure({{"fsync", "off"}});
  cluster().Start();
  Ask(schema, {"doctor", "--seconds", "1"});
  cluster().Stop();
  mount.KillDaemon();
  Ask(schema, {"doctor"});
  schema.ExpectAllSeen();
}

template <typename Enumeration>
std::set<std::string> AllNames() {
  std::set<std::string> names;
  try {
    for (int value = 0; value < 100; ++value) names.emplace(NameOf(Enumeration{value}));
  } catch (const std::out_of_range&) {
    // That was the last.
  }
  return names;
}

TEST(JsonValues, OfAFindingsKind) {
  EXPECT_EQ(
      AllNames<FindingKind>(),
      (std::set<std::string>{"missing", "short",       "checksum", "unreadable", "permissions",
                             "blank",   "unconfirmed", "skipped",  "unsettled",  "truncated",
                             "stray",   "impossible",  "zeroed",   "condemned",  "stranded",
                             "behind",  "transient",   "absent",   "stale",      "contradicted",
                             "hinted",  "unread",      "rows",     "doubtful",   "counters",
                             "source",  "unfinished",  "unsure",   "outdated"}));
}

TEST(JsonValues, OfATransactionsStatus) {
  EXPECT_EQ(AllNames<XactStatus>(),
            (std::set<std::string>{"in progress", "committed", "aborted", "sub-committed",
                                   "too old", "future", "invalid", "unknown"}));
}

}  // namespace
}  // namespace clogfs::test
