// check, explain and repair on real clusters, on each version.

#include <fcntl.h>
#include <fmt/core.h>
#include <pty.h>
#include <sys/mount.h>

#include <csignal>
#include <future>

#include "tests/cluster_fixture.h"
#include "tests/postgres/workload.h"

namespace clogfs::test {
namespace {

using nlohmann::json;
using Names = std::vector<std::string>;

constexpr Xid kXidsPerPage = 4 * kPageBytes;
constexpr Xid kXidsPerSegment = 4 * kSegmentBytes;
constexpr char kFourCommits = '\x55';

class Audit : public VersionFixture {
 protected:
  void SetUp() override {
    VersionFixture::SetUp();
    if (!IsSkipped() && !HasFatalFailure()) cluster().Configure({{"fsync", "off"}});
  }

  std::string XactFile(const char* name) const { return Xact().filename() / name; }

  static Outcome ClogfsOn(const Path& folder, Names arguments) {
    arguments.insert(arguments.begin(), lab::ClogfsBinary());
    arguments.insert(arguments.end(), {"-D", folder});
    return lab::Run({arguments});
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
    lab::RunOrThrow(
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
    ResetWal({"-x", std::to_string(next), "-c", fmt::format("{0},{0}", next)});
    // Older releases make up an oldest XID, which VACUUM puts right.
    cluster().Start();
    cluster().Connect().Query("update pg_database set datallowconn = true");
    Freeze({"template0"});
    cluster().Stop();
  }

  void Plant(SegmentId segment, ByteView content) const {
    const Path path = Folder(segment.slru) / SegmentName(segment);
    WriteFile(path, content);
    lab::GiveToClusterUser(path);
  }

  void Freeze(const Names& databases = {"template0", "template1", "postgres"}) {
    for (const std::string& name : databases) cluster().Connect(name).Query("vacuum freeze");
  }

  void Burn(int xids) {
    lab::Connection session = cluster().Connect();
    BurnXids(session, xids);
  }

  // Leaves the cluster stopped and unmounted, with every page recorded.
  Workload Protect() {
    const Mount mount(data());
    cluster().Start();
    Workload workload(cluster(), "a");
    EXPECT_TRUE(BecomesProtected(mount));
    cluster().Stop();
    return workload;
  }

  Path Backup(const std::string& name) {
    const Path folder = scratch_ / name;
    lab::MakeClusterFolder(folder);
    lab::RunOrThrow(cluster().Tool("pg_basebackup", {"-D", folder, "-X", "fetch", "-c", "fast"}));
    return folder;
  }

  // Every name, content, mode and time of change beneath global/ and the SLRUs.
  std::string Fingerprint() const {
    const std::string find = "find global pg_*xact pg_clog pg_commit_ts -printf '%p %m %s %C@\\n'";
    return lab::Run({.command = {"sh", "-c", find}, .directory = data()}).out +
           testing::PrintToString(ListTree(data() / "global"));
  }
};

Names KeysOf(const json& object) {
  Names keys;
  for (const auto& item : object.items()) keys.push_back(item.key());
  return keys;
}

TEST_P(Audit, ADeletedCutOrFlippedSegmentIsNamedAndComesBackByMountOrRepair) {
  FastForward(2 * kXidsPerPage + 100);
  const Workload workload = Protect();
  const Path file = Xact() / "0000";
  const Bytes good = ReadFile(file);
  EXPECT_EQ(Findings(0), Names{});

  struct Damage {
    const char* kind;
    std::function<void()> inflict;
    Xid first;
    Xid last;
  };
  const std::vector<Damage> damages = {
      {"missing", [&] { remove(file); }, 0, kXidsPerSegment - 1},
      {"short", [&] { resize_file(file, kPageBytes); }, kXidsPerPage, 3 * kXidsPerPage - 1},
      {"checksum", [&] { FlipBit(file, 2 * kPageBytes + 30); }, 2 * kXidsPerPage,
       3 * kXidsPerPage - 1}};
  for (const Damage& damage : damages) {
    SCOPED_TRACE(damage.kind);
    damage.inflict();
    const std::string before = Fingerprint();
    EXPECT_EQ(Findings(1), Names{damage.kind + (" " + XactFile("0000"))});
    EXPECT_TRUE(
        Mentions(Clogfs({"check"}).out, fmt::format("(XIDs {} to {})", damage.first, damage.last)));
    EXPECT_EQ(Ask({"explain", std::to_string(2 * kXidsPerPage + 100)}, 1).at("status"), "unknown");
    EXPECT_EQ(Ask({"repair"}, 0).at("steps").at(0).at("freshness"), "certain");
    EXPECT_EQ(Fingerprint(), before) << "looking changed something";

    EXPECT_EQ(Ask({"repair", "--apply"}, 0).at("voids_state"), false);
    EXPECT_TRUE(ReadFile(file) == good);
    damage.inflict();
    const Mount mount(data());
    EXPECT_TRUE(ReadFile(file) == good);
  }
  EXPECT_EQ(Findings(0), Names{});
  cluster().Start();
  workload.Verify(cluster());
}

TEST_P(Audit, DamageBeneathTheMountsIsSeenAndNotHealedByLooking) {
  const Descriptor native = OpenFile(Xact(), O_RDONLY | O_DIRECTORY);
  const Path file = Path(native.ProcPath()) / "0000";
  Mount mount(data());
  cluster().Start();
  ASSERT_TRUE(Eventually([&] { return mount.Count("scrub_passes") > 0; }));
  cluster().Connect().Query("checkpoint");
  EXPECT_EQ(Ask({"check"}, 0).at("checksums_verified"), true);
  EXPECT_TRUE(Mentions(Clogfs({"repair", "--apply"}).err, "A server is running"));
  cluster().Stop();  // Or the daemon would mend things of its own accord.
  FlipBit(file, 5000);
  const Bytes flipped = ReadFile(file);
  EXPECT_EQ(Findings(1), Names{"checksum " + XactFile("0000")});
  EXPECT_TRUE(ReadFile(file) == flipped);
  remove(file);
  EXPECT_EQ(Findings(1), Names{"missing " + XactFile("0000")});
  EXPECT_FALSE(exists(file));
  EXPECT_EQ(mount.Count("pages_healed"), 0U);

  EXPECT_TRUE(Mentions(Clogfs({"repair", "--apply"}).err, "clogfs is mounted"));
  mount.KillDaemon();
  const Outcome dead = Clogfs({"check"});
  EXPECT_EQ(dead.exit_code, 1);
  EXPECT_TRUE(Mentions(dead.err, "clears dead mounts"));
}

TEST_P(Audit, ABackupIsCleanUntilItLacksASegmentThatRepairWillNotGuess) {
  // The multixacts' members straddle two segments, so that the lost one could pass for truncated.
  Plant({Slru::kMembers, 0}, Bytes(kSegmentBytes, '\0'));
  ResetWal({"-O", std::to_string(1636 * kPagesPerSegment - 4)});
  cluster().Configure({{version() < kPostgres13 ? "wal_keep_segments" : "wal_keep_size", "64"}});
  cluster().Start();
  const Workload workload(cluster(), "a");
  const Path backup = Backup("backup");
  EXPECT_EQ(Findings(0, backup), Names{});

  const Path frozen = scratch_ / "it's root's";
  lab::RunOrThrow({{"cp", "-r", backup, frozen}});
  lab::RunOrThrow({{"chmod", "-R", "a-w", frozen}});
  EXPECT_EQ(Findings(0, frozen), Names{});
  ASSERT_EQ(ErrnoOf(::mount(backup.c_str(), frozen.c_str(), nullptr, MS_BIND, nullptr)), 0);
  EXPECT_EQ(
      ErrnoOf(::mount("", frozen.c_str(), nullptr, MS_BIND | MS_REMOUNT | MS_RDONLY, nullptr)), 0);
  EXPECT_EQ(Findings(0, frozen), Names{});
  umount(frozen.c_str());

  remove(backup / "pg_multixact/members/0000");
  EXPECT_EQ(Findings(1, backup), Names{"missing pg_multixact/members/0000"});
  const Outcome repair = ClogfsOn(backup, {"repair", "--apply"});
  EXPECT_EQ(repair.exit_code, 1);
  EXPECT_TRUE(Mentions(repair.out, "has no copy"));
  EXPECT_EQ(NamesIn(backup / "pg_multixact/members"), Names{"0001"});
}

TEST_P(Audit, SwitchingCommitTimestampsOffAndOnIsNoDamage) {
  Protect();
  for (const bool mounted : {true, false}) {
    std::optional<Mount> mount;
    if (mounted) mount.emplace(data());
    for (const char* setting : {"off", "on"}) {
      SCOPED_TRACE(setting);
      cluster().Configure({{"track_commit_timestamp", setting}});
      cluster().Start();
      EXPECT_EQ(NamesIn(Folder(Slru::kCommitTs)).empty(), setting == std::string("off"));
      EXPECT_EQ(Findings(0), Names{}) << "before pg_control has a new checkpoint";
      Burn(1000);
      cluster().Stop();
      EXPECT_EQ(Findings(0), Names{});
      EXPECT_EQ(Ask({"repair"}, 0).at("steps").size(), 0U);
    }
  }
  remove(Folder(Slru::kCommitTs) / "0000");
  EXPECT_EQ(Findings(1), Names{"missing pg_commit_ts/0000"});
}

TEST_P(Audit, ATruncatedSegmentIsNoDamageAndComesBackFromTheTrashOnRequest) {
  FastForward(kXidsPerSegment - 1000);
  std::optional<Mount> mount(data());
  cluster().Start();
  const std::string xid = cluster().Connect().Value("select txid_current()");
  Burn(2000);
  cluster().Connect().Query("checkpoint");
  const Bytes truncated = ReadFile(Xact() / "0000");
  Freeze();
  ASSERT_EQ(NamesIn(Xact()), Names{"0001"});
  EXPECT_EQ(Findings(0), (Names{"truncated " + XactFile("0000"), "truncated pg_commit_ts/0027"}));
  EXPECT_EQ(Explain(xid).at("status"), "too old");
  EXPECT_EQ(Ask({"repair", "--xid", xid}, 0).at("steps").size(), 1U);
  cluster().Stop();
  mount.reset();

  EXPECT_EQ(Findings(0), Names{});
  EXPECT_TRUE(Mentions(Clogfs({"explain", xid}).out, "older than the oldest XID kept"));
  EXPECT_EQ(Ask({"repair"}, 0).at("steps").size(), 0U);
  const json by_name = Ask({"repair", "--segment", Folder(Slru::kCommitTs) / "0027"}, 0);
  EXPECT_EQ(by_name.at("steps").at(0).at("file"), "pg_commit_ts/0027");
  EXPECT_TRUE(Mentions(Clogfs({"repair", "--segment", XactFile("00ab")}).out, "not in use yet"));
  EXPECT_EQ(Clogfs({"repair", "--segment", "0000"}).exit_code, 2);
  const Outcome repair = Clogfs({"repair", "--xid", xid, "--apply"});
  EXPECT_TRUE(Mentions(repair.out, "/trash/"));
  EXPECT_TRUE(Mentions(repair.out, "may be out of date"));
  EXPECT_EQ(Explain(xid).at("bits"), 1);
  mount.emplace(data());
  EXPECT_TRUE(BecomesProtected(*mount));
  EXPECT_TRUE(ReadFile(Xact() / "0000") == truncated);

  mount.reset();
  Ask({"repair", "--undo", "--apply"}, 0);
  mount.emplace(data());
  EXPECT_EQ(NamesIn(Xact()), Names{"0001"}) << "the mount healed the undo away";
}

TEST_P(Audit, AfterAWraparoundXidsAreExplainedAndTheOldSegmentIsNeverRestored) {
  // The first turn's pg_xact/0000 ends up both in an old catalog and as a removed segment.
  cluster().Start();
  cluster().Connect().Query("update pg_database set datallowconn = true");
  Freeze();
  cluster().Stop();
  EXPECT_TRUE(BecomesProtected(Mount(data())));
  // VACUUM moves the oldest XID by less than half a turn at a time.
  for (const Xid next : {0x50000000U, 0xA0000000U, 0xF0000000U, 0xFFFFFF00U}) {
    const SegmentId segment{Slru::kXact, next / kXidsPerSegment};
    if (next % kXidsPerPage != 0) Plant(segment, Bytes(kSegmentBytes, '\0'));
    ResetWal({"-x", std::to_string(next), "-c", fmt::format("{0},{0}", next)});
    Findings(0);
    const Mount mount(data());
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
  EXPECT_EQ(Ask({"repair", "--apply", "--allow-stale", "--xid", "500"}, 1).at("steps").size(), 0U);
  EXPECT_FALSE(exists(Xact() / "0000"));

  Plant({Slru::kXact, 0}, second_turn);
  EXPECT_TRUE(BecomesProtected(Mount(data())));
  remove(Xact() / "0000");
  const Mount mount(data());
  EXPECT_TRUE(ReadFile(Xact() / "0000") == second_turn);
}

TEST_P(Audit, MultixactsAndTheirMembersAreFollowedAcrossAWraparound) {
  Plant({Slru::kOffsets, 0xFFFF}, Bytes(kSegmentBytes, '\0'));
  Plant({Slru::kMembers, 0x14078}, Bytes(6 * kPageBytes, '\0'));
  ResetWal({"-m", "4294967292,4294967292", "-O", "4294967290"});
  const Workload workload = Protect();
  EXPECT_EQ(Findings(0), Names{});
  const Path unprotected = scratch_ / "unprotected";
  lab::RunOrThrow({{"cp", "-a", data(), unprotected}});
  remove_all(unprotected / State().lexically_relative(data()));
  const Names missing = {"missing pg_multixact/offsets/0000", "missing pg_multixact/members/14078",
                         "missing pg_multixact/members/0000"};
  for (const Path& folder : {unprotected, data()}) {
    for (const std::string& finding : missing)
      remove(folder / finding.substr(finding.find(' ') + 1));
    EXPECT_EQ(Findings(1, folder), missing);
  }
  Ask({"repair", "--apply"}, 0);
  cluster().Start();
  workload.Verify(cluster());
}

TEST_P(Audit, ExplainAgreesWithTheServer) {
  ResetWal({"-e", "3"});
  std::optional<Mount> mount(data());
  cluster().Start();
  std::map<std::string, std::string> statuses;
  lab::Connection crashing = cluster().Connect();
  statuses[crashing.Value("begin; select txid_current()")] = "aborted";
  cluster().Connect().Query("create table t (n int)");
  cluster().Kill();
  cluster().Start();
  lab::Connection session = cluster().Connect();
  for (const auto& [ending, status] : {std::pair{"commit", "committed"},
                                       {"rollback", "aborted"},
                                       {"prepare transaction 'p'", "in progress"}}) {
    const std::string xid = session.Value("begin; select txid_current()");
    const std::string sub = session.Value("savepoint s; insert into t values (1) returning xmin");
    session.Query(ending);
    statuses[xid] = statuses[std::to_string(std::stoull(sub) + (3ULL << 32))] = status;
    EXPECT_EQ(Explain(xid).at("may_lag"), true) << "it is only in the server's memory";
  }
  session.Query("checkpoint; set timezone = 'UTC'");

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

TEST_P(Audit, ABusyServerItsStandbyAndItsCrashRaiseNoAlarm) {
  FastForward(kXidsPerSegment - 3000);
  std::optional<Mount> mount(data());
  cluster().Start();
  const Workload workload(cluster(), "a");
  workload.CommitPrepared(cluster());
  lab::Cluster standby(cluster().postgres(), scratch_ / "standby");
  standby.InitializeAsStandbyOf(cluster());
  standby.Start();
  for (const bool mounted : {true, false}) {
    std::future<void> load = std::async(std::launch::async, [&] {
      for (int round = 0; round < 6; ++round) {
        Burn(6000);
        if (round % 3 == 1) Freeze();
        if (round % 2 == 0) cluster().Connect().Query("checkpoint");
      }
    });
    do {
      EXPECT_EQ(Ask({"check"}, 0).at("checksums_verified"), mounted);
      Ask({"check"}, 0, standby.data());
    } while (load.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready);
    load.get();
    if (mounted) mount->KillDaemon();
    cluster().Kill();
    mount.reset();
    EXPECT_EQ(Ask({"check"}, 0).at("checksums_verified"), mounted);
    if (mounted) cluster().Start();
  }
  EXPECT_EQ(NamesIn(Xact()), Names{"0001"}) << "nothing was truncated";
  standby.Stop();
  Ask({"check"}, 0, standby.data());
}

TEST_P(Audit, ChecksumsAreComparedFromOutsideTheNamespaceOfClogfsRun) {
  const lab::Launch postgres = cluster().Tool("postgres", {"-D", data(), "-k", scratch_ / "home"});
  lab::Launch run{{lab::ClogfsBinary(), "run", "-D", data(), "--"}, {}, postgres.environment};
  run.command.insert(run.command.end(), postgres.command.begin(), postgres.command.end());
  lab::Process server(run, cluster().LogFile());
  ASSERT_TRUE(Eventually([&] {
    const Outcome ready = lab::Run(cluster().Tool("pg_isready", {}));
    return ready.exit_code == 0 && Ask({"check"}, 0).at("pages_verified") > 0;
  }));
  EXPECT_EQ(MountPoints(), Names{});
  const std::string xid = cluster().Connect().Value("select txid_current()");
  cluster().Connect().Query("checkpoint");
  EXPECT_EQ(Explain(xid).at("status"), "committed");
  EXPECT_EQ(Clogfs({"unmount"}).exit_code, 0);
  server.Signal(SIGINT);
  server.Wait();
}

TEST_P(Audit, AnOldSegmentDeletedUnderAServerIsNotTakenForATruncation) {
  FastForward(2 * kXidsPerSegment + 100);
  cluster().Start();
  Burn(1000);
  remove(Xact() / "0000");
  EXPECT_EQ(Findings(1), Names{"missing " + XactFile("0000")});
  cluster().Kill();
  EXPECT_EQ(Findings(1), Names{"missing " + XactFile("0000")});
}

TEST_P(Audit, AnOldCatalogIsOfferedButOneKnownToLackStatusesNeedsConsent) {
  Protect();
  const Bytes recorded = ReadFile(Xact() / "0000");
  cluster().Start();
  Burn(10);
  cluster().Stop();
  remove(Xact() / "0000");
  Mount(data()).Unmount();
  const Outcome refused = Clogfs({"repair", "--apply"});
  EXPECT_EQ(refused.exit_code, 1);
  EXPECT_TRUE(Mentions(refused.out, "is out of date"));
  EXPECT_FALSE(exists(Xact() / "0000"));
  const json step = Ask({"repair", "--apply", "--allow-stale"}, 0).at("steps").at(0);
  EXPECT_TRUE(Mentions(step.at("sources").at(0), "replaced.catalog"));
  EXPECT_TRUE(ReadFile(Xact() / "0000") == recorded);

  cluster().Start();
  Burn(10);
  EXPECT_TRUE(Mentions(Clogfs({"repair", "--undo", "--apply"}).err, "A server is running"));
  cluster().Stop();
  EXPECT_TRUE(Mentions(Clogfs({"repair", "--undo", "--apply"}).out, "has changed since"));
  EXPECT_TRUE(exists(Xact() / "0000"));
}

CLOGFS_ON_EACH_VERSION(Audit);

class AuditAtRest : public Audit {
 protected:
  void SetUp() override {
    VersionFixture::SetUp();  // NOLINT(bugprone-parent-virtual-call): no server is wanted.
    if (IsSkipped() || HasFatalFailure()) return;
    ASSERT_TRUE(BecomesProtected(Mount(data())));
  }
  bool NeedsServer() const override { return false; }
};

TEST_P(AuditAtRest, ASegmentThatRootOwnsIsAMatterOfPermissionsThatTheHintMends) {
  ASSERT_EQ(ErrnoOf(chown((Xact() / "0000").c_str(), 0, 0)), 0);
  ASSERT_EQ(ErrnoOf(chown(Folder(Slru::kOffsets).c_str(), 0, 0)), 0);
  permissions(Folder(Slru::kMembers) / "0000", std::filesystem::perms::owner_read);
  EXPECT_EQ(Findings(1),
            (Names{"permissions " + XactFile("0000"), "permissions pg_multixact/offsets",
                   "permissions pg_multixact/members/0000"}));
  EXPECT_EQ(Ask({"repair", "--apply"}, 1).at("steps").size(), 0U);
  const Path awkward = scratch_ / "it's $here";
  rename(data(), awkward);
  const json report = Ask({"check"}, 1, awkward / "");
  for (const json& finding : report.at("findings")) {
    const std::string hint = finding.at("hint");
    lab::RunOrThrow({{"sh", "-c", hint.substr(hint.find("Run: ") + 5)}});
  }
  EXPECT_EQ(Findings(0, awkward), Names{});
}

TEST_P(AuditAtRest, StrayFilesAreMentionedAndDoNotFailTheCheck) {
  WriteFile(Xact() / ".DS_Store", "x");
  lab::GiveToClusterUser(Xact() / ".DS_Store");
  copy_file(Xact() / "0000", Xact() / "0000.bak");
  const Names strays = {"stray " + XactFile(".DS_Store"), "stray " + XactFile("0000.bak")};
  EXPECT_EQ(Findings(0), strays);
  const Mount mount(data());
  EXPECT_EQ(Findings(0), strays);
  EXPECT_EQ(ReadFile(Xact() / ".DS_Store"), "x");
}

TEST_P(AuditAtRest, AnAcceptedEditAndAnUndoneRepairBothSurviveAMount) {
  const Path file = Xact() / "0000";
  for (const bool accept : {true, false}) {
    FlipBit(file, accept ? 100 : 101);
    const Bytes edited = ReadFile(file);
    if (!accept) Ask({"repair", "--apply"}, 0);
    const char* option = accept ? "--accept" : "--undo";
    const std::string before = Fingerprint();
    EXPECT_EQ(Ask({"repair", option}, 0).at("applied"), false);
    EXPECT_EQ(Fingerprint(), before);
    EXPECT_EQ(Ask({"repair", option, "--apply"}, 0).at("steps").size(), 1U);
    const Mount mount(data());
    EXPECT_TRUE(BecomesProtected(mount));
    EXPECT_TRUE(ReadFile(file) == edited) << option;
  }
  EXPECT_TRUE(Mentions(Clogfs({"repair", "--undo", "--apply"}).err, "no repair to undo"));
  EXPECT_EQ(Clogfs({"repair", "--undo", "--accept"}).exit_code, 2);
  EXPECT_EQ(
      lab::Run({{lab::ClogfsBinary(), "repair"}, {}, {"PGDATA=" + data().native()}}).exit_code, 2);
}

TEST_P(AuditAtRest, ManyScatteredSegmentsAreAllCheckedThroughTheDaemonWithProgressOnATerminal) {
  constexpr uint32_t kSegments = 1600;  // More runs than one reply holds.
  const uint64_t at_first = Ask({"check"}, 0).at("segments");
  for (uint32_t i = 1; i <= kSegments; ++i) Plant({Slru::kOffsets, 2 * i}, "");
  const Mount mount(data());
  EXPECT_EQ(Ask({"check"}, 0).at("segments"), at_first + kSegments);
  EXPECT_EQ(Clogfs({"check"}).err, "");

  std::array<int, 2> ends{};
  ASSERT_EQ(openpty(ends.data(), &ends[1], nullptr, nullptr, nullptr), 0);
  const Descriptor screen(ends[0]);
  const Descriptor terminal(ends[1]);
  const Descriptor nowhere = OpenFile("/dev/null", O_WRONLY);
  lab::Process({{lab::ClogfsBinary(), "check", "-D", data()}}, nowhere.get(), terminal.get())
      .Wait();
  fcntl(screen.get(), F_SETFL, O_NONBLOCK);
  std::string shown(4096, '\0');
  EXPECT_TRUE(Eventually([&] { return read(screen.get(), shown.data(), shown.size()) > 0; }));
  EXPECT_TRUE(Mentions(shown, fmt::format("of {} segments", at_first + kSegments)));
}

TEST_P(AuditAtRest, TheJsonKeysStayAsPromised) {
  remove(Xact() / "0000");
  const json check = Ask({"check"}, 1);
  EXPECT_EQ(KeysOf(check), (Names{"checksums_verified", "data_directory", "errors", "findings",
                                  "mounted", "ok", "pages", "pages_verified", "postgres_version",
                                  "segments", "server_running", "unverified_reason", "warnings"}));
  const json finding = check.at("findings").at(0);
  EXPECT_EQ(KeysOf(finding), (Names{"entries", "file", "hint", "kind", "last_file", "message",
                                    "pages", "severity"}));
  EXPECT_EQ(finding.at("entries"), (json{{"unit", "XID"}, {"first", 0}, {"last", 1048575}}));
  EXPECT_EQ(KeysOf(Explain("2")), (Names{"bits", "byte", "commit_time", "file", "full_xid",
                                         "may_lag", "notes", "page", "shift", "status", "xid"}));
  const json repair = Ask({"repair", "--xid", "5000000"}, 1);
  EXPECT_EQ(KeysOf(repair),
            (Names{"applied", "data_directory", "leftovers", "steps", "voids_state"}));
  EXPECT_EQ(KeysOf(repair.at("steps").at(0)),
            (Names{"action", "file", "freshness", "message", "pages", "sources"}));
  EXPECT_EQ(KeysOf(repair.at("leftovers").at(0)), (Names{"file", "hint", "message"}));
}

CLOGFS_ON_EACH_VERSION(AuditAtRest);

}  // namespace
}  // namespace clogfs::test
