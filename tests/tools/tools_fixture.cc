#include "tests/tools/tools_fixture.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mount.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "clogengine/host/process_watch.h"
#include "fusefs/watch/watch_lock.h"
#include "rig/sandbox.h"

namespace clogfs::test {
namespace {

testing::AssertionResult Judged(bool good, const rig::Launch& launch, const Outcome& outcome) {
  return testing::AssertionResult(good)
         << fmt::format("\"{}\" exited with {}:\n{}{}", fmt::join(launch.command, " "),
                        outcome.exit_code, outcome.out, outcome.err);
}

}  // namespace

std::string DebianVersion() {
  std::string newest;
  std::error_code none;
  for (const Path& folder : std::filesystem::directory_iterator("/usr/lib/postgresql", none)) {
    const std::string name = folder.filename();
    if (exists(folder / "bin/postgres") && strverscmp(name.c_str(), newest.c_str()) > 0)
      newest = name;
  }
  return newest;
}

testing::AssertionResult Succeeds(const rig::Launch& launch) {
  const Outcome outcome = rig::Run(launch);
  return Judged(outcome.exit_code == 0, launch, outcome);
}

testing::AssertionResult FailsSaying(const rig::Launch& launch, const std::string& words) {
  const Outcome outcome = rig::Run(launch);
  return Judged(outcome.exit_code != 0 && Mentions(outcome.out + outcome.err, words), launch,
                outcome);
}

nlohmann::json StatusOf(const Path& data) {
  const Outcome outcome = rig::Run({{"clogfs", "status", "--format", "json", "-D", data}});
  if (outcome.out.empty()) return {{"mounted", false}, {"error", outcome.err}};
  return nlohmann::json::parse(outcome.out);
}

testing::AssertionResult ServedByClogfs(const Path& data) {
  nlohmann::json status;
  const auto served = [&] {
    status = StatusOf(data);
    return status["server_pid"] == PostmasterOf(data) && status["control_writes"] > 0 &&
           status["protected"] == true && status["pages_unprotected"] == 0;
  };
  return testing::AssertionResult(Eventually(served, std::chrono::seconds(20)) &&
                                  status["pages_healed"] == 0)
         << status;
}

pid_t PostmasterOf(const Path& data) {
  pid_t pid = 0;
  std::ifstream(data / "postmaster.pid") >> pid;
  return pid;
}

void StopServer(const Path& data, int signal) {
  const pid_t pid = PostmasterOf(data);
  ASSERT_GT(pid, 0);
  const ProcessWatch postmaster(pid);
  kill(pid, signal);
  ASSERT_TRUE(postmaster.WaitForExit(std::chrono::seconds(60)));
}

void MakePatroniBinDir(const Path& real, const Path& wrapped) {
  rig::RunOrThrow({{"cp", "-rs", real, wrapped}});
  rig::RunOrThrow({{"sh", "-c", "ln -sf /usr/share/clogfs/patroni/bin/* \"$0\"", wrapped}});
}

std::string PathWithSlowMounting(const Path& new_folder) {
  create_directory(new_folder);
  WriteFile(new_folder / "clogfs",
            "#!/bin/sh\n[ \"$1\" != run ] || sleep 4\nexec /usr/bin/clogfs \"$@\"\n");
  permissions(new_folder / "clogfs", std::filesystem::perms(0755));
  return "PATH=" + new_folder.native() + ":/usr/bin";
}

void InstalledFixture::SetUp() {
  for (const std::string& package : Packages()) {
    if (rig::Run({{"dpkg-query", "-W", "-f", "${db:Status-Status}", package}}).out != "installed") {
      return CannotRun("the package " + package + " is not installed");
    }
  }
  // Mounting syncs the whole filesystem, which on a shared disk takes long.
  rig::KeepInMemory(scratch_.path());
  ClusterFixture::SetUp();
  if (IsSkipped() || HasFailure()) return;
  system_.emplace();
  // Another clogfs may be installed on this machine.
  setenv("PATH", "/usr/sbin:/usr/bin", 1);
  Install();
}

void InstalledFixture::Install() {
  rig::RunOrThrow({{CLOGFS_CMAKE, "--install", CLOGFS_BUILD_DIR, "--prefix", "/usr"}});
}

void InstalledFixture::TearDown() {
  for (const Path& served : served_) {
    StopWatcher(served);
    if (PostmasterOf(served) > 0) StopServer(served, SIGQUIT);
    rig::Run({{rig::ClogfsBinary(), "unmount", "-D", served}});
  }
  ClusterFixture::TearDown();
  umount2(scratch_.path().c_str(), MNT_DETACH);
}

std::string NameOfWay(const testing::TestParamInfo<Way>& way) {
  return std::array{"run", "mount", "enable"}.at(static_cast<size_t>(way.param));
}

void EachWayFixture::Start(const rig::Cluster& cluster) {
  const Path& data = cluster.data();
  served_.insert(data);
  cluster.Configure({{"unix_socket_directories", cluster.LogFile().parent_path()}});
  rig::Launch start = cluster.Tool("pg_ctl", {"start", "-w", "-D", data, "-l", cluster.LogFile()});
  if (GetParam() == Way::kEnable) {
    if (FindWatcher(data) == 0) rig::RunOrThrow({{"clogfs", "enable", "-D", data}});
  } else if (!Standing()) {
    start.command.insert(start.command.begin(), {"clogfs", "run", "-D", data, "--"});
    start.user.reset();
  } else if (StatusOf(data).at("mounted") == false) {
    rig::RunOrThrow({{"clogfs", "mount", "-D", data}});
  }
  const testing::AssertionResult started = Succeeds(start);
  if (!started) throw std::runtime_error(started.message() + cluster.LogTail());
  EXPECT_TRUE(ServedByClogfs(data));
}

}  // namespace clogfs::test
