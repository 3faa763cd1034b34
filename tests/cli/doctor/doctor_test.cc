// `clogfs doctor`: its reasoning by itself, and its measurements against real servers.

#include <fmt/core.h>
#include <sys/mount.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <set>
#include <thread>

#include "cli/doctor/machine_checks.h"
#include "cli/doctor/room.h"
#include "cli/doctor/verdict.h"
#include "cli/setup/setup_signs.h"
#include "clogengine/pg/postmaster_opts.h"
#include "clogengine/pg/wal/wal_tail.h"
#include "iosched/linux_disk.h"
#include "rig/call_filter.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

WalTail TailOf(const Path& data, PostgresVersion version) {
  return {OwnWal(*OpenLinuxDirectory(data), version),
          ParseControlFile(ReadFile(data / kControlFilePath), version).value()};
}

using doctor::Level;
using nlohmann::json;
using std::chrono::microseconds;
using Gain = doctor::Verdict::Gain;

doctor::Evidence BusyServer(double xids_per_second, microseconds fsync_time) {
  return {.version = kPostgres13,
          .settings = {.track_commit_timestamp = true},
          .fsync_time = fsync_time,
          .rates = doctor::WalRates{xids_per_second}};
}

TEST(Verdict, PromisesSpeedOnlyWhereEvictionsStall) {
  doctor::Evidence evidence = BusyServer(32760, microseconds(5000));
  // 41 new pages a second, less the 32 and 16 that each checkpoint cleans.
  EXPECT_NEAR(Judge(evidence).stalls_per_second.value_or(0), 41 - 48.0 / 300, 0.01);
  EXPECT_EQ(Judge(evidence).gain, Gain::kThroughput);
  EXPECT_EQ(Judge(BusyServer(500, microseconds(5000))).gain, Gain::kLatency);
  EXPECT_EQ(Judge(BusyServer(40, microseconds(5000))).gain, Gain::kNone);
  EXPECT_EQ(Judge(BusyServer(32760, microseconds(80))).gain, Gain::kNone);
  evidence.rates.reset();
  EXPECT_EQ(Judge(evidence).gain, Gain::kUnknown);
  evidence.settings.fsync = false;
  EXPECT_EQ(Judge(evidence).gain, Gain::kNone);
  evidence = BusyServer(32760, microseconds(5000));
  evidence.version = kPostgres14;
  EXPECT_TRUE(Mentions(Judge(evidence).summary, "You would gain no speed here"));
}

TEST(Verdict, CannotTellWhereANoisyDiskLeavesTheAnswerOpen) {
  const auto judge = [](int low_us, int median_us, int high_us) {
    doctor::Evidence evidence = BusyServer(32760, microseconds(median_us));
    evidence.fsync_quartiles = {microseconds(low_us), microseconds(high_us)};
    return Judge(evidence);
  };
  EXPECT_EQ(judge(100, 400, 3000).gain, Gain::kUnknown);
  EXPECT_TRUE(Mentions(judge(100, 200, 3000).summary, "cannot tell"));
  EXPECT_EQ(judge(1000, 4000, 30000).gain, Gain::kThroughput);
  EXPECT_EQ(judge(200, 240, 300).gain, Gain::kNone);
}

TEST(Verdict, DoesNotBlameLocksForTheQueueBehindAnFsync) {
  const auto level = [](microseconds fsync_time) {
    doctor::Evidence evidence = BusyServer(32760, fsync_time);
    evidence.locks = {.contended_share = 0.5};
    return JudgeOtherCauses(evidence, Judge(evidence)).back().level;
  };
  EXPECT_EQ(level(microseconds(10000)), Level::kOk);
  EXPECT_EQ(level(microseconds(500)), Level::kWarning);
}

TEST(RequestTimeout, IsTheLesserOfThoseSetAndMustOutlastASlowBarrier) {
  const auto judge = [](int by_default, int at_most) {
    return doctor::JudgeRequestTimeout(std::chrono::seconds(by_default),
                                       std::chrono::seconds(at_most));
  };
  EXPECT_EQ(judge(0, 0).level, Level::kOk);
  EXPECT_EQ(judge(600, 0).level, Level::kNote);
  EXPECT_EQ(judge(0, 300).level, Level::kWarning);
  EXPECT_EQ(judge(30, 3600).level, Level::kProblem);
  EXPECT_TRUE(judge(30, 3600).message.starts_with("fs.fuse.default_request_timeout"));
  EXPECT_EQ(judge(3600, 30).level, Level::kProblem);
  EXPECT_TRUE(judge(3600, 30).message.starts_with("fs.fuse.max_request_timeout"));
}

TEST(Room, IsWhatTheStateHasAndWhatIsFreeAboveTheReserve) {
  const auto judge = [](uint64_t free_mib) {
    return doctor::JudgeRoom({.log = 32 * kMiB,
                              .slrus = 500 * kMiB,
                              .trash = 256 * kMiB,
                              .state_now = 100 * kMiB,
                              .free = free_mib * kMiB,
                              .reserve = 1000 * kMiB});
  };
  EXPECT_EQ(judge(1720).level, Level::kOk);
  EXPECT_EQ(judge(1719).level, Level::kNote);
  EXPECT_TRUE(Mentions(judge(1463).message, "the copy may not fit"));
  EXPECT_TRUE(Mentions(judge(0).message, "not even the log fits"));
}

TEST(SetupSigns, AreOnlyThoseThatNameThisCluster) {
  using Files = std::vector<std::pair<Path, std::string>>;
  const auto found = [](const Files& files, const Path& cluster = "srv/my pg-1") {
    const ScratchFolder root;
    for (const Path& folder : {cluster, Path("srv/other")}) create_directories(root / folder);
    for (const auto& [name, content] : files) {
      create_directories((root / name).parent_path());
      WriteFile(root / name, content);
    }
    const Path file = setup::FindSetupSigns({{root / cluster, kPostgres13}, root.path()}).file;
    return !file.empty() && file == root / files.front().first;
  };
  EXPECT_TRUE(found({{"etc/fstab", R"(clogfs /srv/my\040pg-1/pg_xact clogfs nofail 0 0)"}}));
  EXPECT_TRUE(found({{"etc/fstab", R"(clogfs /srv/my\040pg-1/global/pg_control clogfs 0 0)"}}));
  EXPECT_FALSE(found({{"etc/fstab", R"(#clogfs /srv/my\040pg-1/pg_xact clogfs nofail 0 0)"}}));
  EXPECT_FALSE(found({{"etc/fstab", R"(/dev/vdb /srv/my\040pg-1 ext4 defaults 0 0)"}}));
  EXPECT_FALSE(found({{"etc/fstab", "clogfs /srv/other/pg_xact clogfs nofail 0 0"}}));

  const Path units = "etc/systemd/system";
  const std::string service = R"(clogfs@srv-my\x20pg\x2d1.service)";
  EXPECT_TRUE(found({{units / "multi-user.target.wants" / service, ""}}));
  EXPECT_TRUE(found({{units / "db.service.d/a.conf", "Wants=" + service}}));
  EXPECT_FALSE(found({{units / "db.service.d/a.conf", "Wants=clogfs@srv-other.service"}}));
  const std::string run = "ExecStart=clogfs run";
  EXPECT_TRUE(found({{units / "postgresql-13.service.d/a.conf", run}}, "var/lib/pgsql/13/data"));
  const Files::value_type debian = {"etc/postgresql/13/main/postgresql.conf",
                                    "data_directory = '/srv/my pg-1'  # here"};
  EXPECT_TRUE(found({{units / "postgresql@13-main.service.d/a.conf", run}, debian}));
  EXPECT_FALSE(found({{units / "postgresql@13-test.service.d/a.conf", run}, debian}));
  EXPECT_FALSE(found({{units / "postgresql@13-main.service.d/a.conf", "Nice=1"}, debian}));

  const Files::value_type patroni = {"etc/patroni/config.yml",
                                     "postgresql:\n  data_dir: /srv/my pg-1\n  bin_dir: \"/b\"\n"};
  const Path wrapper = CLOGFS_SOURCE_DIR "/mount_scripts/patroni/bin/postgres";
  EXPECT_TRUE(found({patroni, {"b/postgres", ReadFile(wrapper)}}));
  EXPECT_FALSE(found({patroni, {"b/postgres", "the real one"}}));
}

TEST(PostmasterOpts, AreSplitAsTheServerJoinedThem) {
  using Words = std::vector<std::string>;
  EXPECT_EQ(ParsePostmasterOpts("/my pg/postgres \"-D\" \"a \"b\" c\" \"\" \"-i\"\r\n"),
            (Words{"/my pg/postgres", "-D", "a \"b\" c", "", "-i"}));
  EXPECT_EQ(ParsePostmasterOpts("postgres\n"), Words{"postgres"});
  EXPECT_EQ(ParsePostmasterOpts("postgres \"-D"), Words{});
  EXPECT_EQ(ParsePostmasterOpts("\n"), Words{});
}

// Runs a statement over and over in each of several sessions.
class Load {
 public:
  Load(const rig::Cluster& cluster, int sessions, const std::string& sql) {
    for (int i = 0; i < sessions; ++i) {
      threads_.emplace_back(
          [session = cluster.Connect(), sql](const std::stop_token& stop) mutable {
            while (!stop.stop_requested()) session.Query(sql);
          });
    }
  }
  ~Load() {
    for (std::jthread& thread : threads_) thread.request_stop();
  }

 private:
  std::vector<std::jthread> threads_;
};

template <typename Fixture>
class Examined : public Fixture {
 protected:
  json Examine() {
    const Outcome outcome = this->Clogfs({"doctor", "--format", "json", "--seconds", "1"});
    EXPECT_EQ(outcome.err, "");
    return json::parse(outcome.out);
  }

  // A load may get no turn during one look, on a busy machine.
  json ExamineUntil(const std::function<bool(const json&)>& has_seen_the_load) {
    json report;
    EXPECT_TRUE(Eventually([&] { return has_seen_the_load(report = Examine()); })) << report;
    return report;
  }
  std::string WarningOf(const char* check) {
    return Said(ExamineUntil(
                    [&](const json& report) { return Said(report, check).starts_with("warning"); }),
                check);
  }

  // What the doctor would make of `work`, if all of it took one second.
  doctor::Evidence EvidenceOf(rig::Connection& session, const std::function<void()>& work) {
    WalTail tail = TailOf(this->data(), this->version());
    work();
    doctor::WalCounts counts;
    tail.Advance([&](const WalRecord& record) { counts.Add(record, this->version()); });
    const uint64_t buffers =
        session.Number("select setting from pg_settings where name = 'shared_buffers'");
    return {.version = this->version(),
            .settings = {.track_commit_timestamp = true, .shared_buffer_pages = buffers},
            .rates = counts.Over(1),
            .locks = doctor::LockWaits{}};
  }

  // The level, the message and the hint.
  static std::string Said(const json& report, const char* check) {
    const json& finding = report.at("checks").at(check);
    return fmt::format("{}: {} {}", finding.value("level", ""), finding.value("message", ""),
                       finding.at("hint").dump());
  }
};

using Doctor = Examined<ClusterFixture>;

TEST_F(Doctor, MeasuresTheDiskAndLeavesNothingBehind) {
  const Listing before = ListTree(data());
  const json report = Examine();
  EXPECT_GT(report.at("fsync_seconds"), 0);
  EXPECT_TRUE(report.at("xids_per_second").is_null());
  EXPECT_EQ(Differences(before, ListTree(data())), "");

  const Outcome given = Clogfs({"doctor", "--xid-rate", "20000"});
  EXPECT_EQ(given.exit_code, 0) << given.out;
  EXPECT_TRUE(Mentions(given.out, "The estimate is for 20000 XIDs a second"));
}

TEST_F(Doctor, NamesWhatStandsInTheWay) {
  ASSERT_EQ(chown((Xact() / "0000").c_str(), 0, 0), 0);
  EXPECT_TRUE(
      Mentions(Said(Examine(), "files"), fmt::format("chown -R {} ", rig::ClusterUser().uid)));
  EXPECT_EQ(Clogfs({"doctor"}).exit_code, 1);
  rig::GiveToClusterUser(Xact() / "0000");

  // In the sandbox's namespace only: a device on a nodev mount cannot be opened, even by root.
  ASSERT_EQ(mount("/dev/fuse", "/dev/fuse", nullptr, MS_BIND, nullptr), 0);
  EXPECT_EQ(mount(nullptr, "/dev/fuse", nullptr, MS_REMOUNT | MS_BIND | MS_NODEV, nullptr), 0);
  EXPECT_TRUE(Said(Examine(), "fuse").starts_with("problem"));
  ASSERT_EQ(umount("/dev/fuse"), 0);

  VisibleMount mounted(data());
  mounted.KillDaemon();
  EXPECT_TRUE(Mentions(Said(Examine(), "daemon"), "problem: The daemon has died"));
  ASSERT_EQ(Clogfs({"unmount"}).exit_code, 0);

  FlipBit(Control(), 40);
  EXPECT_TRUE(Mentions(Said(Examine(), "files"), "does not verify"));
}

TEST_F(Doctor, NamesEachCallThatTheKernelRefusesAndSoDoesMount) {
  EXPECT_TRUE(Said(Examine(), "kernel").starts_with("ok"));
  const std::map<std::string, int> calls = {{"close_range", SYS_close_range},
                                            {"fsconfig", SYS_fsconfig},
                                            {"fsmount", SYS_fsmount},
                                            {"fsopen", SYS_fsopen},
                                            {"move_mount", SYS_move_mount},
                                            {"open_tree", SYS_open_tree},
                                            {"openat2", SYS_openat2},
                                            {"pidfd_open", SYS_pidfd_open},
                                            {"pidfd_send_signal", SYS_pidfd_send_signal},
                                            {"statx with mount IDs", SYS_statx}};
  for (const auto& call : calls) {
    const std::string words = "It lacks or forbids " + call.first + ".";
    rig::WithForbidden(call.second, ENOSYS, [&] {
      const std::string said = Said(Examine(), "kernel");
      EXPECT_TRUE(said.starts_with("problem") && Mentions(said, words)) << said;
      EXPECT_TRUE(Mentions(Clogfs({"mount"}).err, words));
    });
    EXPECT_EQ(MountPoints().size(), 0);
  }
  const json report = rig::WithForbidden(SYS_pidfd_open, EPERM, [&] { return Examine(); });
  EXPECT_TRUE(Mentions(Said(report, "kernel"), "pidfd_open"));
}

TEST_F(Doctor, RepeatsWhyPostgresqlRejectsItsSettings) {
  cluster().Start();
  cluster().Stop();
  rig::AppendToFile(data() / "postgresql.conf", "shared_bufers = 1GB\n");
  const std::string said = Said(Examine(), "settings");
  EXPECT_TRUE(said.starts_with("warning")) << said;
  EXPECT_TRUE(Mentions(said, R"(unrecognized configuration parameter "shared_bufers" in file)"));
}

TEST_F(Doctor, ReadsTheKernelsRequestTimeout) {
  if (!exists(Path("/proc/sys/fs/fuse"))) {
    EXPECT_TRUE(Said(Examine(), "fuse_timeout").starts_with("ok"));
    return;
  }
  // The real settings are the whole machine's, so the sandbox gets stand-ins.
  ASSERT_EQ(mount("tmpfs", "/proc/sys/fs/fuse", "tmpfs", 0, "mode=0755"), 0);
  WriteFile("/proc/sys/fs/fuse/max_request_timeout", "20\n");
  const std::string said = Said(Examine(), "fuse_timeout");
  ASSERT_EQ(umount("/proc/sys/fs/fuse"), 0);
  EXPECT_TRUE(said.starts_with("problem: fs.fuse.max_request_timeout")) << said;
}

TEST_F(Doctor, SaysWhetherTheStateFits) {
  const Path disk = scratch_ / "disk";
  create_directory(disk);
  ASSERT_EQ(mount("tmpfs", disk.c_str(), "tmpfs", 0, "mode=0755,size=400m"), 0);
  rig::MakeClusterFolder(disk / "data");
  rig::Launch copy{{"cp", "-a", "-t", disk / "data", "PG_VERSION", "global", "pg_commit_ts",
                    "pg_multixact", Xact()}};
  copy.directory = data();
  rig::RunOrThrow(copy);
  const auto room = [&] {
    const Outcome outcome =
        rig::Run({{rig::ClogfsBinary(), "doctor", "--format", "json", "-D", disk / "data"}});
    return Said(json::parse(outcome.out), "room");
  };
  EXPECT_TRUE(room().starts_with("note")) << room();
  for (int segment = 0; segment < 400; ++segment) {
    const Path file = disk / "data/pg_commit_ts" / fmt::format("{:04X}", segment);
    WriteFile(file, "");
    resize_file(file, 256 * kKiB);
  }
  const std::string said = room();
  ASSERT_EQ(umount(disk.c_str()), 0);
  EXPECT_TRUE(said.starts_with("warning")) << said;
  EXPECT_TRUE(Mentions(said, "can grow to 388 MiB: 32 of log, 100 of copy"));
}

TEST_F(Doctor, DoesNotCallAServerWithoutClogfsOkOnceItsStateIsGone) {
  cluster().Start();
  EXPECT_TRUE(Said(Examine(), "daemon").starts_with("note"));
  WriteFile(data() / "backup_label.old", "BACKUP METHOD: pg_rewind\n");
  rig::GiveToClusterUser(data() / "backup_label.old");
  EXPECT_TRUE(Said(Examine(), "daemon").starts_with("warning"));

  if (!exists(Path("/etc/fstab"))) return;
  WriteFile(scratch_ / "fstab", "clogfs " + Xact().native() + " clogfs nofail 0 0\n");
  permissions(scratch_ / "fstab", std::filesystem::perms{0644});
  ASSERT_EQ(mount((scratch_ / "fstab").c_str(), "/etc/fstab", nullptr, MS_BIND, nullptr), 0);
  const std::string said = Said(Examine(), "daemon");
  ASSERT_EQ(umount("/etc/fstab"), 0);
  EXPECT_TRUE(Mentions(said, "problem: The server runs without clogfs, although \"/etc/fstab\""));
}

TEST_F(Doctor, RunsTheProgramInPostmasterOptsOnlyAsTheOwner) {
  const Path program = data() / "postgres";
  WriteFile(program, "#!/bin/sh\necho $(id -ru) $(id -u) >\"$PGDATA/ran\"\nexit 1\n");
  permissions(program, std::filesystem::perms{0755});
  WriteFile(data() / "postmaster.opts", program.native() + "\n");
  rig::GiveToClusterUser(data() / "postmaster.opts");
  Examine();
  EXPECT_EQ(ReadFile(data() / "ran"), fmt::format("{0} {0}\n", rig::ClusterUser().uid));
}

TEST_F(Doctor, SaysThatClogfsWillNotHelpWithRowLocks) {
  cluster().Start();
  cluster().Connect().Query("create table hot as select 0 as n");
  EXPECT_TRUE(Said(Examine(), "locks").starts_with("ok"));
  rig::Connection holder = cluster().Connect();
  holder.Query("begin; update hot set n = 1");
  const auto waiter =
      std::async(std::launch::async, [&] { cluster().Connect().Query("update hot set n = 2"); });
  const std::string said = WarningOf("locks");
  holder.Query("commit");
  EXPECT_TRUE(Mentions(said, "clogfs will not help"));
  EXPECT_TRUE(Mentions(said, "pg_locks"));
}

using DoctorOfServer = Examined<VersionFixture>;
CLOGFS_ON_EACH_VERSION(DoctorOfServer);

TEST_P(DoctorOfServer, ReadsSettingsThatAreKeptElsewhereOrGivenAsOptions) {
  rename(data() / "postgresql.conf", scratch_ / "my settings.conf");
  {
    rig::Process server(
        cluster().Tool("postgres", {"-D", data(), "-k", data(), "-B", "3MB", "-F", "-c",
                                    "config_file=" + (scratch_ / "my settings.conf").native()}),
        scratch_ / "log");
    ASSERT_TRUE(
        Eventually([&] { return !!Mentions(ReadFile(scratch_ / "log"), "ready to accept"); }));
    server.Signal(SIGINT);
    server.Wait();
  }
  const json report = Examine();
  EXPECT_TRUE(
      Mentions(Said(report, "settings"),
               "warning: fsync is off, shared_buffers is 3 MiB, track_commit_timestamp is on"));
  EXPECT_TRUE(Mentions(report.at("summary"), "You would gain no speed here"));
}

TEST_P(DoctorOfServer, SeesEveryXidInTheWalAcrossLongRecordsAndSwitches) {
  cluster().Start();
  rig::Connection session = cluster().Connect();
  session.Query("create table t (n int)");
  WalTail tail = TailOf(data(), version());
  std::set<Xid> seen;
  const auto advance = [&] { tail.Advance([&](const auto& record) { seen.insert(record.xid); }); };
  const Xid first = session.Number("insert into t values (0) returning txid_current()");
  for (int round = 0; round < 2; ++round) {
    BurnXids(session, 2500);
    session.Query(version() < kPostgres10 ? "select pg_switch_xlog()" : "select pg_switch_wal()");
    advance();
  }
  const Xid last = session.Number("insert into t values (0) returning txid_current()");
  EXPECT_TRUE(Eventually([&] { return advance(), seen.contains(last); }));
  seen.erase(0);
  EXPECT_EQ(seen.size(), last - first + 1);
}

TEST_P(DoctorOfServer, SaysThatClogfsWillNotHelpWithSubtransactions) {
  cluster().Start();
  rig::Connection session = cluster().Connect();
  session.Query("create table t (n int)");
  const auto with = [](int savepoints) {
    std::string sql = "begin;";
    for (int i = 0; i < savepoints; ++i) sql += "savepoint s; insert into t values (1); release s;";
    return sql + "commit";
  };
  for (const auto& [savepoints, level] : {std::pair(60, Level::kOk), {70, Level::kWarning}}) {
    const std::string sql = with(savepoints);
    const doctor::Evidence evidence = EvidenceOf(session, [&] { session.Query(sql); });
    EXPECT_EQ(evidence.rates->xids, savepoints + 1);
    EXPECT_EQ(JudgeOtherCauses(evidence, {}).at(0).level, level) << savepoints;
  }
  const Load load(cluster(), 1, with(70));
  const std::string said = WarningOf("subtransactions");
  EXPECT_TRUE(Mentions(said, "clogfs will not help"));
  EXPECT_TRUE(Mentions(said, "fewer SAVEPOINTs"));
}

TEST_P(DoctorOfServer, SaysThatClogfsWillNotHelpWithLocksInsideTheServer) {
  // A committer then sleeps while it holds the lock for writing WAL.
  cluster().Configure({{"commit_delay", "100000"}, {"commit_siblings", "0"}});
  cluster().Start();
  cluster().Connect().Query("create table t (n int)");
  const Load load(cluster(), 8, "insert into t values (1)");
  const std::string said = WarningOf("lightweight_locks");
  EXPECT_TRUE(Mentions(said, "clogfs will not help"));
  EXPECT_TRUE(Mentions(said, "wait_event"));
}

TEST_P(DoctorOfServer, EstimatesTheFsyncsThatClogfsDefers) {
  if (version() >= kPostgres14) {
    EXPECT_EQ(Examine().at("stalls_per_second"), 0);
    return;
  }
  const VisibleMount mount(data());
  cluster().Start();
  rig::Connection session = cluster().Connect();
  BurnXids(session, 4000);  // Fills the server's cache.
  const uint64_t before = mount.Count("fsyncs_deferred");
  const doctor::Evidence evidence = EvidenceOf(session, [&] {
    for (int i = 0; i < 400; ++i) BurnXids(session, 50);
  });
  const double deferred = mount.Count("fsyncs_deferred") - before;
  EXPECT_GE(deferred, 24);  // The pages of pg_commit_ts that were filled.
  EXPECT_NEAR(Judge(evidence).stalls_per_second.value_or(0), deferred, 2);

  const Load load(cluster(), 1,
                  "do $$ begin for i in 1..50 loop begin insert into burnt values (i); "
                  "exception when division_by_zero then null; end; end loop; end $$");
  ExamineUntil([](const json& report) {
    return report.at("xids_per_second") > 0 && report.at("stalls_per_second") > 0 &&
           report.at("fsyncs_deferred_per_second") > 0;
  });
}

}  // namespace
}  // namespace clogfs::test
