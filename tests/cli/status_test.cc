// What `clogfs status` tells monitoring, checked with Prometheus's own promtool.

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <regex>
#include <set>
#include <sstream>

#include "cli/status_text.h"
#include "clogengine/pg/headroom.h"
#include "fusefs/report/status_parts.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

using nlohmann::json;

constexpr const char* kRules = CLOGFS_SOURCE_DIR "/mount_scripts/clogfs-alerts.yml";

class Metrics : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }

  void SetUp() override {
    if (rig::Run({{"sh", "-c", "command -v promtool"}}).exit_code != 0) {
      return CannotRun("promtool, from the prometheus package, is not installed");
    }
    ClusterFixture::SetUp();
  }

  // Fails the test unless promtool finds no fault in them.
  std::string Scrape(const Path& directory, int exit_code, std::vector<std::string> command = {}) {
    command.insert(command.end(),
                   {rig::ClogfsBinary(), "status", "--format", "prometheus", "-D", directory});
    const Outcome status = rig::Run({command});
    EXPECT_EQ(status.exit_code, exit_code) << status.err;
    WriteFile(scratch_ / "metrics", status.out);
    const Outcome lint =
        rig::Run({{"sh", "-c", R"(promtool check metrics <"$0")", scratch_ / "metrics"}});
    EXPECT_EQ(lint.exit_code, 0) << lint.err << status.out;
    return status.out;
  }

  std::string Sample(const std::string& name, const std::string& value,
                     const std::string& labels = {}) const {
    return fmt::format("\nclogfs_{}{{data_directory=\"{}\"{}}} {}\n", name, data().native(), labels,
                       value);
  }
};

TEST_F(Metrics, CountWhatWasDoneAndHowLongItTook) {
  const VisibleMount mount(data());
  for (int page = 0; page < 3; ++page) {
    WriteAt(Xact() / "0001", page * kPageBytes, Noise(kPageBytes, page));
  }
  ASSERT_EQ(fsync(OpenFile(Xact() / "0001", O_RDONLY).get()), 0);
  const std::string text = Scrape(data(), 0);
  EXPECT_TRUE(Mentions(text, Sample("mounted", "1")));
  EXPECT_TRUE(Mentions(text, Sample("page_writes_total", "3")));
  const std::string histogram = "operation_duration_seconds_";
  EXPECT_TRUE(Mentions(text, Sample(histogram + "count", "1", R"(,operation="fsync")")));
  EXPECT_TRUE(Mentions(text, Sample(histogram + "count", "0", R"(,operation="deferred_fsync")")));
  EXPECT_TRUE(Mentions(text, Sample(histogram + "bucket", "3", R"(,operation="write",le="+Inf")")));

  // The sum must lie between what the buckets' lower and upper bounds allow.
  const json writes = mount.Status().at("latencies").at("write");
  std::map<double, int> buckets;
  for (const auto& [bound, count] : writes.at("buckets").items()) buckets[std::stod(bound)] = count;
  double least = 0;
  double most = 0;
  std::pair<double, int> below;
  for (const auto& [bound, count] : buckets) {
    least += below.first * (count - below.second);
    most += bound * (count - below.second);
    below = {bound, count};
  }
  EXPECT_GT(writes.at("sum_seconds"), least);
  EXPECT_LE(writes.at("sum_seconds"), most);
}

TEST_F(Metrics, AndTheOtherFormatsTellOfHealingAndScrubbing) {
  ASSERT_TRUE(BecomesProtected(VisibleMount(data())));
  remove(Xact() / "0000");
  const VisibleMount mount(data());
  ASSERT_TRUE(Eventually([&] { return mount.Count("scrub_passes") > 0; }));
  const json status = mount.Status();
  const std::string file = SlruPath(Slru::kXact, version()) + "/0000";
  ASSERT_EQ(status.at("healed_segments").size(), 1U);
  EXPECT_EQ(status.at("healed_segments")[0].at("file"), file);
  EXPECT_GT(status.at("scrub_segments"), 0);
  EXPECT_EQ(status.at("scrub_segments_done"), status.at("scrub_segments"));
  EXPECT_TRUE(Mentions(mount.StatusText(), file + ": the whole file, at 2"));
  const std::string text = Scrape(data(), 0);
  EXPECT_TRUE(Mentions(text, Sample("pages_healed_total", "1")));
  EXPECT_TRUE(Mentions(text, Sample("last_scrub_timestamp_seconds",
                                    status.at("last_scrub_timestamp_seconds").dump())));
}

TEST_F(Metrics, AndTheOtherFormatsTellOfLostPages) {
  Json report = Json::parse(VisibleMount(data()).Status().dump());
  const DamageReport damage{.lost = {{{Slru::kXact, 1}, PageSet(0b1010)}}};
  report["lost_segments"] = SegmentsJson(damage.lost, kPostgres13);
  EXPECT_TRUE(
      Mentions(StatusText(report), "pg_xact/0001: page(s) 1, 3, within XIDs 1081344 to 1179647"));
}

TEST_F(Metrics, SayNoMoreThanIsKnownWithoutADaemon) {
  const std::string unmounted = Scrape(data(), 3);
  EXPECT_TRUE(Mentions(unmounted, Sample("mounted", "0")));
  EXPECT_TRUE(Mentions(unmounted, "clogfs_xid_space_used_ratio{"));
  EXPECT_FALSE(Mentions(unmounted, "_total"));
  EXPECT_FALSE(Mentions(unmounted, "clogfs_protected"));

  VisibleMount mount(data());
  mount.KillDaemon();
  EXPECT_TRUE(Mentions(Scrape(data(), 3), Sample("dead_mounts", "1")));
}

TEST_F(Metrics, TellOfADaemonThatCannotBeAsked) {
  const VisibleMount mount(data());
  // From another container, and with a folder in the way of the daemon's call back.
  create_directory(data() / "global/pgsql_tmp");
  const std::string text =
      Scrape(data(), 1, {"unshare", "--net", "--pid", "--fork", "--mount-proc"});
  EXPECT_TRUE(Mentions(text, Sample("status_failed", "1")));
  EXPECT_FALSE(Mentions(text, "clogfs_mounted"));
}

TEST_F(Metrics, OfClustersWithAwkwardPathsStayApart) {
  const std::map<std::string, std::string> labels = {
      {"a\"} 1\n\\é", R"(a\"} 1\n\\é)"}, {"caf\xe9", "caf%E9"}, {"caf\xe8", "caf%E8"}};
  std::set<std::string> samples;
  for (const auto& [name, label] : labels) {
    rig::RunOrThrow({{"cp", "-a", data(), scratch_ / name}});
    const std::string cluster = "{data_directory=\"" + (scratch_ / label).native() + "\"";
    EXPECT_TRUE(Mentions(Scrape(scratch_ / name, 3), "clogfs_mounted" + cluster + "} 0"));
    const VisibleMount mount(scratch_ / name);
    std::istringstream text(Scrape(scratch_ / name, 0));
    for (std::string line; std::getline(text, line);) {
      if (line.starts_with('#')) continue;
      EXPECT_TRUE(Mentions(line, cluster));
      EXPECT_TRUE(samples.insert(line.substr(0, line.rfind(' '))).second) << line;
    }
  }
}

TEST_F(Metrics, AreThoseThatTheAlertsAndTheManualName) {
  // Some are there only after a death and a healing.
  ASSERT_TRUE(BecomesProtected(VisibleMount(data())));
  VisibleMount(data()).KillDaemon();
  remove(Xact() / "0000");
  const VisibleMount mount(data());
  ASSERT_TRUE(Eventually([&] { return mount.Count("scrub_passes") > 0; }));
  const std::string text = Scrape(data(), 0) + Clogfs({"check", "--format", "prometheus"}).out;
  const std::string manual = ReadFile(CLOGFS_SOURCE_DIR "/docs/monitoring.md");
  const auto each = [](const std::string& within, const std::regex& pattern, const auto& check) {
    std::sregex_iterator match(within.begin(), within.end(), pattern);
    EXPECT_NE(match, std::sregex_iterator());
    for (; match != std::sregex_iterator(); ++match) EXPECT_TRUE(check(match->str(1)));
  };
  each(ReadFile(kRules), std::regex("(clogfs_\\w+)"),
       [&](const std::string& name) { return Mentions(text, "\n" + name + "{"); });
  each(text, std::regex("TYPE clogfs_(\\w+)"),
       [&](const std::string& name) { return Mentions(manual, "`" + name + "`"); });
}

TEST_F(Metrics, MakeTheAlertsFireWhenTheyShould) {
  rig::RunOrThrow({{"promtool", "check", "rules", "--lint-fatal", kRules}});
  const Outcome outcome = rig::Run(
      {{"promtool", "test", "rules", CLOGFS_SOURCE_DIR "/tests/mount_scripts/alerts_test.yml"}});
  EXPECT_EQ(outcome.exit_code, 0) << outcome.out << outcome.err;
}

TEST(SpaceUsed, IsCountedAcrossWraparound) {
  const ControlFile control{.next_xid = 1U << 28,
                            .oldest_xid = 0U - (1U << 28),
                            .next_multixact = 1U << 29,
                            .next_member = 1U << 30,
                            .oldest_multixact = 0U - (1U << 29)};
  const SpaceUsed used = SpaceUsedBy(control, Slru::kMembers, 1U << 31);
  EXPECT_EQ(used.xids, 0.25);
  EXPECT_EQ(used.multixacts, 0.5);
  EXPECT_EQ(used.members, 0.75);
  EXPECT_EQ(SpaceUsedBy(control, Slru::kMembers, 0).members, std::nullopt);
}

class Space : public VersionFixture {
 protected:
  json Report(const char* command) {
    return json::parse(Clogfs({command, "--format", "json"}).out);
  }

  void ShareARowLock() {
    rig::Connection first = cluster().Connect();
    first.Query("create table if not exists locked as select 1 as n");
    first.Query("begin; select * from locked for share");
    cluster().Connect().Query("select * from locked for share");
    first.Query("commit");
  }
};
CLOGFS_ON_EACH_VERSION(Space);

TEST_P(Space, MembersThatAreRunningOutAreReportedMountedOrNot) {
  if (version() >= kPostgres19) return;  // They never run out.
  cluster().Start();
  ShareARowLock();
  cluster().Stop();
  EXPECT_LT(Report("status").at("member_space_used"), 0.001);

  // As if very many large multixacts had followed that one. Each number begins a segment.
  constexpr uint32_t kNextMember = 76000U * 32 * 1636;
  constexpr uint32_t kNextMultixact = 1U << 27;
  rig::RunOrThrow(cluster().Tool(version() < kPostgres10 ? "pg_resetxlog" : "pg_resetwal",
                                 {"-O", std::to_string(kNextMember), "-m",
                                  fmt::format("{},1", kNextMultixact), "-D", data()}));
  const auto expect_shares = [&] {
    const json status = Report("status");
    EXPECT_NEAR(status.at("member_space_used"), 0.9264, 0.0001);
    EXPECT_NEAR(status.at("multixact_space_used"), 0.0625, 0.0001);
    EXPECT_TRUE(Mentions(Clogfs({"status"}).out, "92.6% of multixact members"));
    const json checks = Report("doctor").at("checks");
    EXPECT_EQ(checks.at("member_space").at("level"), "problem");
    EXPECT_EQ(checks.at("multixact_space").at("level"), "ok");
  };
  expect_shares();
  const VisibleMount mount(data());
  expect_shares();
}

TEST_P(Space, OfXidsIsWhatTheServerSays) {
  const VisibleMount mount(data());
  cluster().Start();
  rig::Connection session = cluster().Connect();
  BurnXids(session, 3000);
  session.Query("checkpoint");
  EXPECT_NEAR(Report("status").value("xid_space_used", 0.0) * kXidSpace,
              session.Number("select max(age(datfrozenxid)) from pg_database"), 1);
}

class FirstLine : public ClusterFixture {
 protected:
  std::string Verdict() const {
    const std::string text = Clogfs({"status"}).out;
    std::string line = text.substr(0, text.find('\n'));
    EXPECT_EQ(json::parse(Clogfs({"status", "--format", "json"}).out).at("verdict"), line);
    return line;
  }
};

TEST_F(FirstLine, FollowsAClusterThroughItsLife) {
  EXPECT_EQ(Verdict(), "Not mounted, and no server runs.");
  VisibleMount mount(data());
  ASSERT_TRUE(BecomesProtected(mount));
  EXPECT_EQ(Verdict(), "Protected: every page has a copy. No server runs.");
  cluster().Start();
  ASSERT_TRUE(BecomesProtected(mount));
  EXPECT_EQ(Verdict(), "Protected: every page has a copy.");
  cluster().Stop();
  ASSERT_TRUE(Eventually([&] { return mount.Status().at("resting") == true; }));
  EXPECT_EQ(Verdict(), "Resting: no server runs, and clogfs waits for the next.");
  WriteFile(Xact() / "0001", "x");
  EXPECT_TRUE(Mentions(Verdict(), "Protection is off until one starts: the files were changed"));
  remove(Xact() / "0001");
  mount.Unmount();
  cluster().Start();
  EXPECT_EQ(Verdict(), "NOT PROTECTED: the server runs without clogfs.");
  remove_all(State());
  EXPECT_TRUE(Mentions(Verdict(), "NOT PROTECTED: the server runs without clogfs, which has no"));
  cluster().Stop();
  VisibleMount again(data());
  again.KillDaemon();
  EXPECT_TRUE(Verdict().starts_with("DEAD: the daemon has died"));
}

TEST_F(FirstLine, CountsTheCheckpointsThatAnAttachWaitsFor) {
  cluster().Start();
  rig::Process attach({{rig::ClogfsBinary(), "attach", "-D", data()}}, scratch_ / "said");
  EXPECT_TRUE(Eventually([&] {
    return Clogfs({"status"}).out.starts_with("Attaching: protection begins after 2 more");
  }));
  rig::Connection session = cluster().Connect();
  ASSERT_TRUE(Eventually([&] {
    session.Query("checkpoint");
    return !attach.Running();
  }));
  EXPECT_TRUE(Clogfs({"status"}).out.starts_with("Protected"));
  cluster().Stop();
  EXPECT_TRUE(Eventually([&] { return Mentions(Clogfs({"status"}).out, "stopped cleanly"); }));
}

TEST_F(FirstLine, NamesTheGravestThing) {
  Json report = Json::parse(VisibleMount(data()).Status().dump());
  const std::vector<std::pair<Json, std::string>> ever_worse = {
      {{{"pages_unprotected", 7}}, "Protected, but for 7 page(s)"},
      {{{"barriers_failed", 2}}, "CHECK THE DISK: 2 sync(s)"},
      {{{"copy_may_grow", false}}, "SHORT OF ROOM"},
      {{{"protected", false}, {"unprotected_reason", "a\nb"}},
       "NOT PROTECTED: protection is off: a\\x0ab.\n"},
      {{{"checkpoints_awaited", 2}}, "Attaching: protection begins after 2 more checkpoint(s).\n"},
      {{{"server_bypassing", true}}, "NOT PROTECTED: clogfs is mounted, but"},
      {{{"pages_damaged", 3}}, "DAMAGED: 3 page(s) cannot be healed"},
      {{{"pages_lost", 1}}, "DAMAGED: 1 page(s) are lost"}};
  for (const auto& [change, opening] : ever_worse) {
    report.update(change);
    EXPECT_EQ(StatusText(report).substr(0, opening.size()), opening);
  }
}

class Bypass : public ClusterFixture {
 protected:
  void ExpectBypassing(bool bypassing) {
    const json status = json::parse(Clogfs({"status", "--format", "json"}).out);
    EXPECT_FALSE(status.at("server_pid").is_null());
    EXPECT_EQ(status.at("server_bypassing"), bypassing);
    EXPECT_EQ(!!Mentions(Clogfs({"status"}).out, "BYPASSING"), bypassing);
    const Outcome doctor = Clogfs({"doctor", "--seconds", "1"});
    EXPECT_EQ(!!Mentions(doctor.out, "is bypassing clogfs"), bypassing) << doctor.out;
    EXPECT_EQ(doctor.exit_code, bypassing ? 1 : 0);
  }
};

TEST_F(Bypass, IsAServerWithoutTheMountsOnceClogfsHasBeenSetUp) {
  cluster().Start();
  ExpectBypassing(false);
  cluster().Stop();
  VisibleMount mount(data());
  cluster().Start();
  ExpectBypassing(false);
  mount.Unmount();
  ExpectBypassing(true);
}

TEST_F(Bypass, IsNotAServerWhoseOwnMountsHaveDied) {
  rig::Process server({{rig::ClogfsBinary(), "run", "-D", data(), "--",
                        cluster().postgres().Tool("postgres"), "-k", data().parent_path()}},
                      scratch_ / "log");
  ASSERT_TRUE(
      Eventually([&] { return !!Mentions(ReadFile(scratch_ / "log"), "ready to accept"); }));
  json status = json::parse(Clogfs({"status", "--format", "json"}).out);
  rig::KillTogether(lab::DaemonProcesses(status));
  status = json::parse(Clogfs({"status", "--format", "json"}).out);
  EXPECT_EQ(status.at("dead_mounts"), true);
  EXPECT_EQ(status.at("server_bypassing"), false);
  server.Signal(SIGQUIT);
  server.Wait();
}

TEST_F(Bypass, IsAServerOutsideTheNamespaceOfTheMounts) {
  rig::RunOrThrow({{"unshare", "--mount", rig::ClogfsBinary(), "mount", "-D", data()}});
  cluster().Start();
  ExpectBypassing(true);
  cluster().Stop();
  EXPECT_EQ(Clogfs({"unmount"}).exit_code, 0);
}

}  // namespace
}  // namespace clogfs::test
