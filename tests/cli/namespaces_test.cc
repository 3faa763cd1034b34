// Telling a running server from a leftover postmaster.pid, from inside and outside containers.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mount.h>

#include <csignal>

#include "clogengine/host/postmaster_verdict.h"
#include "tests/cli/invocation.h"

namespace clogfs::test {
namespace {

using namespace std::chrono_literals;

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Words AsTheOwner() {
  const rig::User owner = rig::ClusterUser();
  return {
      "setpriv",       "--reuid", std::to_string(owner.uid), "--regid", std::to_string(owner.gid),
      "--clear-groups"};
}

Words InContainer() { return {"unshare", "--pid", "--mount-proc", "--kill-child"}; }

class Containers : public VersionFixture {
 protected:
  // What the sidecar has in common with the server, beyond the data directory.
  enum class Shares { kIpc, kSocketFolder, kNothing };

  Words InSidecar(Shares shares) {
    Words words = InContainer() + Words{"--net"};
    if (shares != Shares::kIpc) words.emplace_back("--ipc");
    if (shares == Shares::kSocketFolder) return words;
    // The data directory gets another path, and the folder with the socket is covered.
    create_directories(scratch_ / "volume");
    return words + Words{"sh", "-c",
                         R"(mount --bind "$0/home/data" "$0/volume" &&
                            mount -t tmpfs none "$0/home" && exec "$@")",
                         scratch_.path()};
  }

  Outcome FromSidecar(Shares shares, const std::string& command, const Words& rest = {}) {
    const Path path = shares == Shares::kSocketFolder ? data() : scratch_ / "volume";
    return rig::Run({InSidecar(shares) + Words{rig::ClogfsBinary(), command, "-D", path} + rest});
  }

  void ExpectSeen(Shares shares) {
    SCOPED_TRACE(static_cast<int>(shares));
    const std::string refusal = "A server is running in this data directory";
    ExpectError(FromSidecar(shares, "mount"), 1, refusal + " (in another PID namespace)");
    ExpectError(FromSidecar(shares, "run", {"--", "true"}), 1, refusal);
    ExpectError(FromSidecar(shares, "repair", {"--apply"}), 1, refusal);
    for (const char* command : {"check", "status"}) {
      const Outcome outcome = FromSidecar(shares, command, {"--format", "json"});
      EXPECT_EQ(nlohmann::json::parse(outcome.out).value("server_running", false), true) << command;
    }
    EXPECT_FALSE(exists(State()));
  }

  void ExpectNoneSeen() {
    for (const Shares shares : {Shares::kIpc, Shares::kSocketFolder, Shares::kNothing}) {
      const Outcome outcome = FromSidecar(shares, "run", {"--", "true"});
      EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
    }
  }

  // Leaves the lock files of a real server behind, with this number in them.
  void CrashAs(pid_t pid) {
    cluster().Start();
    cluster().Kill();
    for (const Path& file : {data() / "postmaster.pid",
                             scratch_ / "home" / fmt::format(".s.PGSQL.{}.lock", rig::kPort)}) {
      const Bytes content = ReadFile(file);
      WriteFile(file, std::to_string(pid) + content.substr(content.find('\n')));
    }
  }

  // With `wrapper`, natively and then under clogfs run, each time after a crash as `pid`.
  void ExpectStartsBothWays(pid_t pid, const Words& wrapper) {
    const Words under_clogfs = {rig::ClogfsBinary(), "run", "-D", data(), "--"};
    for (const Words& way : {AsTheOwner(), under_clogfs}) {
      SCOPED_TRACE(way.front());
      CrashAs(pid);
      cluster().Launch(wrapper + way);
      ASSERT_TRUE(cluster().AwaitConnections()) << cluster().LogTail();
      if (way == under_clogfs) {
        const auto status = nlohmann::json::parse(Clogfs({"status", "--format", "json"}).out);
        EXPECT_EQ(status.at("protected"), true);
        EXPECT_EQ(status.at("server_bypassing"), false);
      }
      cluster().Kill();
      ASSERT_TRUE(Eventually([&] { return Clogfs({"status"}).exit_code == 3; }));
    }
  }
};

TEST_P(Containers, AnIdleServerIsSeenByItsSharedMemoryOrItsSocket) {
  cluster().Start();
  const std::string log = cluster().LogSinceLaunch();
  ExpectSeen(Shares::kIpc);
  ExpectSeen(Shares::kSocketFolder);
  EXPECT_FALSE(Mentions(cluster().LogSinceLaunch().substr(log.size()), "startup packet"));
}

TEST_P(Containers, AServerThatSharesOnlyItsFilesIsSeenByThose) {
  cluster().Start();
  {
    rig::Connection reader = cluster().Connect();
    reader.Query("select count(*) from pg_class");
    ExpectSeen(Shares::kNothing);
    reader.Query("create table t (n int)");
    reader.Query("checkpoint");
  }
  ExpectSeen(Shares::kNothing);
}

TEST_P(Containers, ACrashedServerIsNotSeenEvenDuringABackup) {
  cluster().Start();
  cluster().Kill();
  std::vector<Descriptor> being_read;
  for (const Path& folder : {cluster().WalFolder(), data() / "global"}) {
    for (const std::string& name : NamesIn(folder)) {
      being_read.push_back(OpenFile(folder / name, O_RDONLY));
    }
  }
  ExpectNoneSeen();
}

TEST_P(Containers, ASnapshotOfARunningServerIsNotTakenForIt) {
  cluster().Start();
  const rig::Connection session = cluster().Connect();
  for (const char* how : {"-a", "-al"}) {
    const Path snapshot = scratch_ / how;
    rig::Run({{"cp", how, data(), snapshot}});
    ASSERT_TRUE(exists(snapshot / "postmaster.pid"));
    const Outcome status = RunClogfs({"status", "-D", snapshot, "--format", "json"});
    EXPECT_EQ(nlohmann::json::parse(status.out).value("server_running", false), false) << how;
  }
}

TEST_P(Containers, AServerThatStartsAfterASidecarHasMountedKeepsItsRows) {
  const auto status = [&] {
    return nlohmann::json::parse(Clogfs({"status", "--format", "json"}).out, nullptr, false);
  };
  const rig::Process sidecar(
      {InSidecar(Shares::kSocketFolder) +
       Words{rig::ClogfsBinary(), "mount", "--visible", "--foreground", "-D", data()}},
      scratch_ / "sidecar.log");
  ASSERT_TRUE(Eventually([&] {
    const nlohmann::json now = status();
    return now.is_object() && now.at("protected") == true && now.at("pages_unprotected") == 0;
  }));
  cluster().Start();
  cluster().Connect().Query("create table t as select generate_series(1, 100)");
  cluster().Connect().Query("checkpoint");
  ASSERT_TRUE(Eventually([&] { return status().at("protected") == false; }));

  const nlohmann::json now = status();
  EXPECT_EQ(now.at("server_bypassing"), true);
  EXPECT_TRUE(now.at("server_pid").is_null());
  EXPECT_TRUE(Mentions(Clogfs({"status"}).out, "another PID namespace is BYPASSING"));
  EXPECT_TRUE(Mentions(Clogfs({"status"}).out, R"("clogfs unmount" and then "clogfs attach")"));
  EXPECT_TRUE(DeclinesToAdopt());
  EXPECT_EQ(status().at("protected"), false);

  cluster().Connect().Query("insert into t select generate_series(1, 100)");
  cluster().Connect().Query("checkpoint");
  cluster().Stop();
  cluster().Start();
  EXPECT_EQ(cluster().Connect().Value("select count(*) from t"), "200");
  EXPECT_EQ(status().at("pages_healed"), 0);
}

TEST_P(Containers, TheStalePidMayBeThatOfTheStartItself) {
  ExpectStartsBothWays(1, InContainer() + Words{"env", "-C", data()});
}

TEST_P(Containers, TheStalePidMayBeThatOfTheOwnersShellWhichStartsTheServer) {
  CrashAs(1);
  const Words shell =
      InContainer() + AsTheOwner() + Words{"env", "-C", data(), "sh", "-c", R"("$@"; exit)", "sh"};
  cluster().Launch(shell);
  ASSERT_TRUE(cluster().AwaitConnections()) << cluster().LogTail();
  cluster().Kill();

  CrashAs(1);
  const Path program = scratch_ / "clogfs";
  copy_file(rig::ClogfsBinary(), program);
  const Outcome status =
      rig::Run({shell + Words{program, "status", "-D", ".", "--format", "json"}});
  EXPECT_TRUE(nlohmann::json::parse(status.out).at("server_pid").is_null());
}

TEST_P(Containers, TheStalePidMayBeOneThatTheDaemonWouldGet) {
  ExpectStartsBothWays(12, InContainer());
}

TEST_P(Containers, TheStalePidMayBeThatOfRootsShellInTheDataDirectory) {
  const rig::Process shell({{"sleep", "600"}, {}, {}, data()}, scratch_ / "shell.log");
  ExpectStartsBothWays(shell.pid(), {});
}

TEST_P(Containers, TheStalePidMayBeThatOfAStrangerInAnotherContainer) {
  const rig::Process stranger(
      {InContainer() + AsTheOwner() + Words{"sh", "-c", "echo up; exec sleep 600"}, {}, {}, data()},
      scratch_ / "stranger.log");
  ASSERT_TRUE(Eventually([&] { return !ReadFile(scratch_ / "stranger.log").empty(); }));
  CrashAs(1);
  const VisibleMount mount(data());
  EXPECT_TRUE(BecomesProtected(mount));
  cluster().Start();
  EXPECT_EQ(mount.Status().at("server_pid"), cluster().Pid());
  cluster().Stop();
}

CLOGFS_ON_EACH_VERSION(Containers);

TEST(PostmasterVerdicts, AProcessWhoseFolderIsHiddenCountsInAnotherNamespaceOnlyWithMoreEvidence) {
  using enum PostmasterVerdict;
  ProcessFacts facts{
      .works_in = ProcessFacts::WorksIn::kHidden, .is_owners = true, .named_postgres = true};
  EXPECT_EQ(JudgeProcess(facts), kYes);
  facts.in_our_pid_namespace = false;
  EXPECT_EQ(JudgeProcess(facts), kIfTheKernelShowsAServer);
  facts.file_is_unfinished = true;
  EXPECT_EQ(JudgeProcess(facts), kYes);
  facts.is_owners = false;
  EXPECT_EQ(JudgeProcess(facts), kNo);
}

}  // namespace
}  // namespace clogfs::test
