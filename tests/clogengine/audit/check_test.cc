// check on real clusters, on each version.

#include <fcntl.h>
#include <pty.h>
#include <sys/mount.h>

#include <csignal>
#include <future>

#include "clogengine/pg/slru_entry.h"
#include "tests/clogengine/audit/audit_fixture.h"
#include "tests/control_image_19.h"

namespace clogfs::test {
namespace {

TEST_P(Audit, DamageBeneathTheMountsIsSeenAndNotHealedByLooking) {
  const Descriptor native = OpenFile(Xact(), O_RDONLY | O_DIRECTORY);
  const Path file = Path(native.ProcPath()) / "0000";
  VisibleMount mount(data());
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
  Plant({Members(), 0}, Bytes(kSegmentBytes, '\0'));
  ResetWal({"-O", std::to_string(1636 * kPagesPerSegment - 4)});
  cluster().Configure({{version() < kPostgres13 ? "wal_keep_segments" : "wal_keep_size", "64"}});
  cluster().Start();
  const Workload workload(cluster(), "a");
  const Path backup = Backup("backup");
  EXPECT_EQ(Findings(0, backup), Names{});

  const Path frozen = scratch_ / "it's root's";
  rig::RunOrThrow({{"cp", "-r", backup, frozen}});
  rig::RunOrThrow({{"chmod", "-R", "a-w", frozen}});
  EXPECT_EQ(Findings(0, frozen), Names{});
  ASSERT_EQ(ErrnoOf(::mount(backup.c_str(), frozen.c_str(), nullptr, MS_BIND, nullptr)), 0);
  EXPECT_EQ(
      ErrnoOf(::mount("", frozen.c_str(), nullptr, MS_BIND | MS_REMOUNT | MS_RDONLY, nullptr)), 0);
  EXPECT_EQ(Findings(0, frozen), Names{});
  umount(frozen.c_str());

  remove(backup / FirstFile(Members()));
  EXPECT_EQ(Findings(1, backup), Names{"missing " + FirstFile(Members())});
  const Outcome repair = ClogfsOn(backup, {"repair", "--apply"});
  EXPECT_EQ(repair.exit_code, 1);
  EXPECT_TRUE(Mentions(repair.out, "unknown members"));
  EXPECT_EQ(NamesIn(backup / "pg_multixact/members"), Names{SegmentName({Members(), 1})});
}

TEST_P(Audit, SwitchingCommitTimestampsOffAndOnIsNoDamage) {
  Protect();
  for (const bool mounted : {true, false}) {
    std::optional<VisibleMount> mount;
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

TEST_P(Audit, ABusyServerItsStandbyAndItsCrashRaiseNoAlarm) {
  FastForward(kXidsPerSegment - 3000);
  std::optional<VisibleMount> mount(data());
  cluster().Start();
  const Workload workload(cluster(), "a");
  workload.CommitPrepared(cluster());
  rig::Cluster standby(cluster().postgres(), scratch_ / "standby");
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
  const rig::Launch postgres = cluster().Tool("postgres", {"-D", data(), "-k", scratch_ / "home"});
  rig::Launch run{{rig::ClogfsBinary(), "run", "-D", data(), "--"}, {}, postgres.environment};
  run.command.insert(run.command.end(), postgres.command.begin(), postgres.command.end());
  rig::Process server(run, cluster().LogFile());
  ASSERT_TRUE(Eventually([&] {
    const Outcome ready = rig::Run(cluster().Tool("pg_isready", {}));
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

TEST_P(AuditAtRest, ASegmentThatRootOwnsIsAMatterOfPermissionsThatTheHintMends) {
  ASSERT_EQ(ErrnoOf(chown((Xact() / "0000").c_str(), 0, 0)), 0);
  ASSERT_EQ(ErrnoOf(chown(Folder(Slru::kOffsets).c_str(), 0, 0)), 0);
  permissions(data() / FirstFile(Members()), std::filesystem::perms::owner_read);
  EXPECT_EQ(Findings(1),
            (Names{"permissions " + XactFile("0000"), "permissions pg_multixact/offsets",
                   "permissions " + FirstFile(Members())}));
  EXPECT_EQ(Ask({"repair", "--apply"}, 1).at("steps").size(), 0U);
  const Path awkward = scratch_ / "it's $here";
  rename(data(), awkward);
  const json report = Ask({"check"}, 1, awkward / "");
  for (const json& finding : report.at("findings")) {
    const std::string hint = finding.at("hint");
    rig::RunOrThrow({{"sh", "-c", hint.substr(hint.find("Run: ") + 5)}});
  }
  EXPECT_EQ(Findings(0, awkward), Names{});
}

// The cluster is made to look like one of 19.
TEST_P(AuditAtRest, MembersOf19AreCheckedAndHealedWhereTheirSegmentsPass32Bits) {
  if (version() < kPostgres10) return;  // Its folders have other names.
  constexpr SegmentId kOlder{Slru::kWideMembers, 0xFFFFFFFF};
  constexpr SegmentId kNewer{Slru::kWideMembers, kOlder.number + 1};
  const WideEntry first = EntriesOf(kOlder).last;
  ControlFile control = ParseControlFile(ReadFile(Control()), version()).value();
  control.next_multixact = 2;
  control.next_member = first + 2;
  remove_all(State());
  remove(data() / FirstFile(Members()));
  remove_all(data() / "pg_wal");
  for (const char* name : {"pg_wal", "pg_wal/archive_status", "pg_wal/summaries"})
    rig::MakeClusterFolder(data() / name);
  WriteFile(data() / "standby.signal", "");  // It has no WAL of that version.
  WriteFile(data() / "PG_VERSION", "19\n");
  WriteFile(Control(), ControlImage19(control));
  const auto plant = [&](Slru slru, WideEntry entry, WideEntry value) {
    const PageId page = PageHolding(slru, entry);
    Bytes content((page.page + 1) * kPageBytes, '\0');
    PutEntry(slru, content, entry % EntriesPerSegment(slru), {value});
    Plant(page.segment, content);
  };
  plant(Slru::kWideOffsets, 1, first);
  plant(Slru::kWideMembers, first, 3);
  plant(Slru::kWideMembers, first + 1, 4);
  EXPECT_EQ(Findings(0), Names{});
  const json answer = Ask({"explain", "--multixact", "1"}, 0);
  EXPECT_EQ(answer.at("offset"), first);
  EXPECT_EQ(answer.at("members").size(), 2U);
  {
    const VisibleMount mount(data());
    ASSERT_TRUE(BecomesProtected(mount));
    EXPECT_EQ(Findings(0), Names{});
  }

  const std::string name = "pg_multixact/members/000000100000000";
  const Bytes good = ReadFile(data() / name);
  remove(data() / name);
  EXPECT_EQ(Findings(1), Names{"missing " + name});
  EXPECT_EQ(Ask({"check"}, 1).at("findings").at(0).at("first"), EntriesOf(kNewer).first);
  const VisibleMount mount(data());
  EXPECT_TRUE(ReadFile(data() / name) == good);
}

TEST_P(AuditAtRest, StrayFilesAreMentionedAndDoNotFailTheCheck) {
  WriteFile(Xact() / ".DS_Store", "x");
  rig::GiveToClusterUser(Xact() / ".DS_Store");
  copy_file(Xact() / "0000", Xact() / "0000.bak");
  const Names strays = {"stray " + XactFile(".DS_Store"), "stray " + XactFile("0000.bak")};
  EXPECT_EQ(Findings(0), strays);
  const VisibleMount mount(data());
  EXPECT_EQ(Findings(0), strays);
  EXPECT_EQ(ReadFile(Xact() / ".DS_Store"), "x");
}

TEST_P(AuditAtRest, ManyScatteredSegmentsAreAllCheckedThroughTheDaemonWithProgressOnATerminal) {
  constexpr uint32_t kSegments = 1600;  // More runs than one reply holds.
  const uint64_t at_first = Ask({"check"}, 0).at("segments");
  for (SegmentNumber i = 1; i <= kSegments; ++i) Plant({Members(), 2 * i}, "");
  const VisibleMount mount(data());
  EXPECT_EQ(Ask({"check"}, 0).at("segments"), at_first + kSegments);
  EXPECT_EQ(Clogfs({"check"}).err, "");

  std::array<int, 2> ends{};
  ASSERT_EQ(openpty(ends.data(), &ends[1], nullptr, nullptr, nullptr), 0);
  const Descriptor screen(ends[0]);
  const Descriptor terminal(ends[1]);
  const Descriptor nowhere = OpenFile("/dev/null", O_WRONLY);
  rig::Process({{rig::ClogfsBinary(), "check", "-D", data()}}, nowhere.get(), terminal.get())
      .Wait();
  fcntl(screen.get(), F_SETFL, O_NONBLOCK);
  std::string shown(4096, '\0');
  EXPECT_TRUE(Eventually([&] { return read(screen.get(), shown.data(), shown.size()) > 0; }));
  EXPECT_TRUE(Mentions(shown, fmt::format("MiB of {} (", kSegments / 4)));
}

}  // namespace
}  // namespace clogfs::test
