// Fixtures for using clogfs as it is installed, with the programs that administrators have.

#pragma once

#include <csignal>
#include <set>

#include "tests/cluster_fixture.h"
#include "tests/tools/scratch_system.h"

namespace clogfs::test {

using Words = std::vector<std::string>;

// Of the newest server that Debian has installed, such as "15".
std::string DebianVersion();

// Each quotes the program's output.
testing::AssertionResult Succeeds(const rig::Launch& launch);
testing::AssertionResult FailsSaying(const rig::Launch& launch, const std::string& words);

nlohmann::json StatusOf(const Path& data);
// Whether the running server goes through clogfs, with every page recorded and none healed.
testing::AssertionResult ServedByClogfs(const Path& data);
// 0 without a postmaster.pid.
pid_t PostmasterOf(const Path& data);
// Returns the moment that the postmaster has exited, which pg_ctl would notice only later.
void StopServer(const Path& data, int signal = SIGINT);
// As docs/setup.md has it.
void MakePatroniBinDir(const Path& real, const Path& wrapped);
// A PATH=... under which `clogfs run` takes four seconds longer, as with much to sync.
std::string PathWithSlowMounting(const Path& new_folder);

// A scratch system with clogfs installed in /usr, and a stopped cluster.
class InstalledFixture : public ClusterFixture {
 protected:
  void SetUp() override;
  void TearDown() override;
  virtual void Install();
  // The Debian packages that the test needs.
  virtual Words Packages() const { return {}; }

  std::optional<ScratchSystem> system_;
  // Data directories whose servers are no children of ours. TearDown stops and unmounts them.
  std::set<Path> served_;
};

enum class Way { kRun, kMount, kEnable };

// Runs with its servers under `clogfs run`, after `clogfs mount`, and after `clogfs enable`.
class EachWayFixture : public InstalledFixture, public testing::WithParamInterface<Way> {
 protected:
  bool Standing() const { return GetParam() == Way::kMount; }
  // Mounts or enables first, unless that is done.
  void Start(const rig::Cluster& cluster);
};

std::string NameOfWay(const testing::TestParamInfo<Way>& way);

#define CLOGFS_EACH_WAY(suite)                                                             \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(Way::kRun, Way::kMount, Way::kEnable), \
                           NameOfWay)

}  // namespace clogfs::test
