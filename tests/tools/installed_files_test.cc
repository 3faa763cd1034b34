// mount.clogfs, Patroni's wrapper without Patroni, the man pages and the completion.

#include <fmt/core.h>

#include <fstream>
#include <regex>
#include <set>

#include "tests/tools/tools_fixture.h"

namespace clogfs::test {
namespace {

class MountHelper : public InstalledFixture {
 protected:
  bool NeedsServer() const override { return false; }
};

TEST_F(MountHelper, FstabMountsOnceHoweverOftenItIsAskedAndUmountEndsEverything) {
  const Path awkward = scratch_ / "my data";
  create_directory_symlink(data(), awkward);
  WriteFile("/etc/fstab",
            fmt::format("clogfs {}/my\\040data/{} clogfs defaults,nofail,mode=checkpoint,"
                        "x-systemd.before=postgresql.service 0 0\n",
                        scratch_.path().native(), "global/pg_control"));
  ASSERT_TRUE(Succeeds({{"mount", "-a"}}));
  const nlohmann::json first = StatusOf(data());
  EXPECT_EQ(first.at("mode"), "checkpoint");
  EXPECT_TRUE(Succeeds({{"mountpoint", Control()}}));  // Which systemd insists on.

  EXPECT_TRUE(Succeeds({{"mount", "-a"}}));
  EXPECT_EQ(StatusOf(data()).at("worker_pid"), first.at("worker_pid"));
  ASSERT_EQ(MountPoints().size(), 1);

  // A daemon that is slow to end must not be taken for one that serves.
  const pid_t keeper = first.at("keeper_pid");
  kill(keeper, SIGSTOP);
  EXPECT_TRUE(Succeeds({{"umount", Control()}}));
  rig::Process remount({{"mount", "-a"}}, scratch_ / "log");
  const auto waits_to_mount = [](pid_t script) {
    return std::ranges::any_of(rig::ChildrenOf(script), [](pid_t command) {
      std::string words;
      std::getline(std::ifstream(fmt::format("/proc/{}/cmdline", command)), words);
      std::ranges::replace(words, '\0', ' ');
      return words.starts_with("clogfs mount -D") && rig::IsBlocked(command);
    });
  };
  EXPECT_TRUE(Eventually(
      [&] { return std::ranges::any_of(rig::ChildrenOf(remount.pid()), waits_to_mount); }));
  kill(keeper, SIGCONT);
  EXPECT_EQ(remount.Wait(), 0) << ReadFile(scratch_ / "log");
  EXPECT_EQ(MountPoints().size(), 1);

  EXPECT_TRUE(Succeeds({{"umount", Control()}}));
  EXPECT_TRUE(Eventually([&] { return MountPoints().empty(); }));
}

TEST_F(MountHelper, TheTargetMayBeTheDataDirectoryAndDeadMountsAreReplaced) {
  for (const Path& target : {data(), data() / "", Xact(), Control()}) {
    Mount(data()).Abandon();
    EXPECT_TRUE(Succeeds({{"mount", "-t", "clogfs", "-so", "log-mib=4,trash-days=2,visible,other",
                           data(), target}}));
    EXPECT_EQ(StatusOf(data()).at("mounted"), true);
    EXPECT_EQ(MountPoints().size(), 5);
    EXPECT_EQ(Clogfs({"unmount"}).exit_code, 0);
  }
}

TEST_F(MountHelper, MistakesMountNothingAndGiveMountsExitCodes) {
  const auto expect = [&](const Words& arguments, int exit_code, const std::string& words) {
    rig::Launch mount{{"mount", "-t", "clogfs"}};
    mount.command.insert(mount.command.end(), arguments.begin(), arguments.end());
    const Outcome outcome = rig::Run(mount);
    EXPECT_EQ(outcome.exit_code, exit_code) << outcome.err;
    EXPECT_TRUE(Mentions(outcome.err, words));
    EXPECT_EQ(MountPoints().size(), 0);
  };
  expect({"-o", "mood=strict", "clogfs", data()}, 1, "unknown option \"mood=strict\"");
  expect({"-o", "mode=fast", "clogfs", data()}, 1, "--mode");
  expect({"-s", "-o", "ro", "clogfs", data()}, 1, "\"ro\"");
  expect({data(), scratch_.path()}, 1, "is not the data directory");
  expect({"clogfs", scratch_.path()}, 32, "PG_VERSION");
  expect({"-o", "foreground=1", "clogfs", data()}, 1, "unknown option");
  expect({"--fake", "clogfs", data()}, 0, "");
}

class PatroniWrapper : public InstalledFixture {
 protected:
  void SetUp() override {
    InstalledFixture::SetUp();
    if (system_) MakePatroniBinDir(cluster().postgres().bindir, bin_);
  }

  rig::Launch Wrapped(const std::string& name, const Words& arguments) {
    rig::Launch launch = cluster().Tool(name, arguments);
    launch.command[0] = bin_ / name;
    launch.environment.emplace_back("CLOGFS_OPTIONS=--visible --mode checkpoint --log-mib 4");
    return launch;
  }

  const Path bin_ = scratch_ / "bin dir";
};

TEST_F(PatroniWrapper, OnlyStartingAServerMounts) {
  const rig::Launch question = Wrapped("postgres", {"-D", data(), "-C", "max_connections"});
  EXPECT_EQ(rig::RunOrThrow(question), "20\n");
  EXPECT_EQ(rig::RunOrThrow(Wrapped("postgres", {"--version"})),
            rig::RunOrThrow(cluster().Tool("postgres", {"--version"})));
  EXPECT_TRUE(Succeeds(Wrapped("postgres", {"--single", "-D", data(), "template1"})));
  EXPECT_TRUE(Succeeds(Wrapped("pg_rewind", {"--help"})));
  EXPECT_FALSE(exists(State()));

  rig::Process server(Wrapped("postgres", {"-D", data(), "-k", data()}), cluster().LogFile());
  ASSERT_TRUE(ServedByClogfs(data())) << cluster().LogTail();
  EXPECT_EQ(StatusOf(data()).at("mode"), "checkpoint");
  EXPECT_EQ(rig::RunOrThrow(question), "20\n");
  EXPECT_TRUE(Succeeds(Wrapped("pg_controldata", {data()})));
  EXPECT_TRUE(FailsSaying(Wrapped("pg_rewind", {"-D", data()}), "no source specified"));
  EXPECT_TRUE(ServedByClogfs(data()));
  server.Signal(SIGINT);
  EXPECT_EQ(server.Wait(), 0);
}

TEST_F(PatroniWrapper, WithoutFuseTheServerStartsOnTheNativeFiles) {
  permissions("/dev/fuse", std::filesystem::perms::none);  // The scratch system's own.
  rig::Process server(Wrapped("postgres", {"-D", data(), "-k", data()}), cluster().LogFile());
  ASSERT_TRUE(Eventually(
      [&] { return !server.Running() || Mentions(cluster().LogTail(), "ready to accept"); }));
  EXPECT_TRUE(Mentions(ReadFile(cluster().LogFile()), "/dev/fuse"));
  EXPECT_EQ(StatusOf(data()).at("mounted"), false);
  server.Signal(SIGINT);
  EXPECT_EQ(server.Wait(), 0);
}

TEST_F(PatroniWrapper, AfterASlowMountTheServerIsAFreshProcessThatStillGetsTheSignals) {
  rig::Launch launch = Wrapped("postgres", {"-D", data(), "-k", data()});
  launch.command.insert(launch.command.begin(), {"env", PathWithSlowMounting(scratch_ / "slow")});
  rig::Process wrapper(launch, cluster().LogFile());
  ASSERT_TRUE(ServedByClogfs(data())) << cluster().LogTail();
  EXPECT_EQ(rig::ChildrenOf(wrapper.pid()), std::vector{PostmasterOf(data())});
  wrapper.Signal(SIGHUP);
  EXPECT_TRUE(Eventually([&] { return Mentions(cluster().LogTail(), "received SIGHUP"); }));
  wrapper.Signal(SIGINT);
  EXPECT_EQ(wrapper.Wait(), 0);
  EXPECT_TRUE(Mentions(cluster().LogTail(), "received fast shutdown request"));
  EXPECT_EQ(PostmasterOf(data()), 0);
}

TEST_F(PatroniWrapper, AfterAQuickMountTheServerKeepsThePid) {
  const std::string future_ms = "99999999999999";  // So that no load on this machine makes it slow.
  const Path out = scratch_ / "pid";
  rig::Process wrapper(
      {{"/usr/share/clogfs/patroni/start-server", future_ms, "sh", "-c", "echo $$"}}, out);
  EXPECT_EQ(wrapper.Wait(), 0);
  EXPECT_EQ(std::stoi(ReadFile(out)), wrapper.pid());
}

TEST_F(PatroniWrapper, ADeadDaemonsMountsAreClearedWhenPgControlIsRead) {
  rig::RunOrThrow({{"clogfs", "mount", "--visible", "-D", data()}, rig::ClusterUser()});
  const nlohmann::json status = StatusOf(data());
  rig::KillTogether(lab::DaemonProcesses(status));
  ASSERT_TRUE(FailsSaying(cluster().Tool("pg_controldata", {data()}), "not connected"));

  const std::string said = rig::RunOrThrow(Wrapped("pg_controldata", {data()}));
  EXPECT_EQ(said, rig::RunOrThrow(cluster().Tool("pg_controldata", {data()})));
}

TEST_F(PatroniWrapper, ARewindBeginsOnlyOnceTheMountsHaveGone) {
  rig::RunOrThrow({{"clogfs", "mount", "--visible", "-D", data()}, rig::ClusterUser()});
  EXPECT_TRUE(FailsSaying(Wrapped("pg_rewind", {"-D", data()}), "no source specified"));
  EXPECT_EQ(MountPoints().size(), 0);
}

TEST_F(PatroniWrapper, WithoutTheLinkToPgCtlItSaysSo) {
  remove(bin_ / "pg_ctl");
  EXPECT_TRUE(FailsSaying(Wrapped("postgres", {"--version"}), "cannot find the real postgres"));
}

using Offers = std::set<std::string>;

Offers Matches(const std::string& text, const std::string& pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), {}};
}

Offers CommandsOf(const std::string& program) {
  const std::string help = rig::RunOrThrow({{program, "--help"}});
  const size_t start = help.find("Commands:");
  return Matches(help.substr(start, help.find("\n\n", start) - start), "\n  ([a-z-]+) ");
}

Offers OptionsOf(const std::string& program, const std::string& command) {
  return Matches(rig::RunOrThrow({{program, command, "--help"}}), "\n  (?:-.,)?(--[a-z-]+)");
}

class Help : public MountHelper {
 protected:
  Words Packages() const override { return {"bash-completion"}; }

  // What Tab offers at the end of the last word.
  Offers Complete(const Words& words) const {
    rig::Launch bash{{"bash", "-c", R"(
      source /usr/share/bash-completion/bash_completion
      source "/usr/share/bash-completion/completions/$1"
      COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE="$*" COMP_POINT=${#COMP_LINE}
      _clogfs "$1"
      printf '%s\n' "${COMPREPLY[@]}")",
                      "bash"}};
    bash.command.insert(bash.command.end(), words.begin(), words.end());
    bash.directory = scratch_.path();
    return Matches(rig::RunOrThrow(bash), "(.+)\n");
  }

  void ExpectEveryCommandAndOption(const std::string& program, const std::string& manual,
                                   const std::string& before_command) {
    for (const std::string& command : CommandsOf(program)) {
      EXPECT_TRUE(manual.find(before_command + command) != std::string::npos) << command;
      for (const std::string& option : OptionsOf(program, command)) {
        EXPECT_TRUE(manual.find(option) != std::string::npos) << command << " " << option;
      }
    }
  }
};

TEST_F(Help, TabOffersEveryCommandAndOptionAndTheirValues) {
  for (const std::string program : {"clogfs", "clogfs-crash", "clogfs-lab"}) {
    Offers expected = CommandsOf(program);
    ASSERT_GE(expected.size(), 2);
    for (const std::string& command : expected) {
      EXPECT_EQ(Complete({program, command, "--"}), OptionsOf(program, command)) << command;
    }
    expected.insert({"--help", "--version"});
    EXPECT_EQ(Complete({program, ""}), expected);
  }
  EXPECT_EQ(Complete({"clogfs", "unm"}), Offers{"unmount"});
  EXPECT_EQ(Complete({"clogfs", "mount", "--mode", ""}), (Offers{"auto", "checkpoint", "strict"}));
  EXPECT_EQ(Complete({"clogfs", "mount", "--foreground", "--m"}), Offers{"--mode"});
  EXPECT_EQ(Complete({"clogfs", "mount", "--log-mib", ""}), Offers{});
  EXPECT_EQ(Complete({"clogfs", "status", "-D", "ho"}), Offers{"home"});
  EXPECT_EQ(Complete({"clogfs", "run", "--", "pg_ctlclu"}), Offers{"pg_ctlcluster"});
}

TEST_F(Help, TheManPagesNameEveryCommandAndOption) {
  std::string manual = rig::RunOrThrow(
      {{"sh", "-c", "zcat /usr/share/man/man1/clogfs.1.gz /usr/share/man/man7/clogfs-*"}});
  std::erase(manual, '\\');
  ExpectEveryCommandAndOption("clogfs", manual, "clogfs ");
  ExpectEveryCommandAndOption("clogfs-crash", manual, "clogfs-crash ");
}

TEST_F(Help, TheLabsPageNamesEveryCommandAndOption) {
  ExpectEveryCommandAndOption("clogfs-lab", ReadFile(CLOGFS_SOURCE_DIR "/docs/internals/lab.md"),
                              "`");
}

}  // namespace
}  // namespace clogfs::test
