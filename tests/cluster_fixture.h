// Fixtures that give each test a stopped cluster of its own, with nothing mounted.

#pragma once

#include <gtest/gtest.h>

#include <optional>

#include "clogengine/pg/segment.h"
#include "lab/clogfs_program.h"
#include "rig/cluster.h"
#include "tests/expectations.h"
#include "tests/files.h"
#include "tests/sandboxed_test_main.h"

namespace clogfs::test {

using lab::Mount;
using lab::VisibleMount;
using rig::Eventually;
using rig::Outcome;

// The folders in CLOGFS_TEST_BINDIRS. Without it, one empty name, for whatever is installed.
std::vector<std::string> TestBindirs();

// Runs on the first of TestBindirs.
class ClusterFixture : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;
  virtual std::string Bindir() const { return TestBindirs().front(); }
  // Without tables and WAL the cluster can be mounted but not started, and is far quicker to copy.
  virtual bool NeedsServer() const { return true; }

  rig::Cluster& cluster() { return *cluster_; }
  PostgresVersion version() const { return cluster_->postgres().version; }
  const Path& data() const { return cluster_->data(); }
  Path Folder(Slru slru) const { return data() / SlruPath(slru, version()); }
  Path Xact() const { return Folder(Slru::kXact); }
  Slru Offsets() const { return OffsetsSlru(version()); }
  Slru Members() const { return MembersSlru(version()); }
  // Relative to the data directory.
  std::string FirstFile(Slru slru) const { return PathOf({slru, 0}, version()); }
  Path Control() const { return data() / "global/pg_control"; }
  Path State() const { return data() / "global/pgsql_tmp.clogfs"; }
  Path Parts() const { return State() / "pgsql_tmp"; }
  void MakeStateFolders() const {
    for (const Path& folder : {State(), Parts()}) rig::MakeClusterFolder(folder);
  }

  // Runs `clogfs ARGUMENTS -D DATA`, whatever comes of it.
  Outcome Clogfs(std::vector<std::string> arguments) const;
  Outcome ClogfsAsOwner(const std::string& command) const;
  // The clogfs mounts beneath this test's folder, dead ones included.
  std::vector<std::string> MountPoints() const;
  // The contents of the trash's files whose names contain `part`, oldest first.
  std::vector<Bytes> Trashed(const std::string& part) const;
  // Waits until the daemon has thought of adopting and decided against it, and says whether it did.
  bool DeclinesToAdopt() const;

  const ScratchFolder scratch_{SandboxFolder()};

 private:
  std::unique_ptr<rig::Cluster> cluster_;
};

// Runs on each of TestBindirs. Instantiate it with CLOGFS_ON_EACH_VERSION.
class VersionFixture : public ClusterFixture, public testing::WithParamInterface<std::string> {
 public:
  static std::string NameOf(const testing::TestParamInfo<std::string>& bindir);

 protected:
  std::string Bindir() const override { return GetParam(); }
};

#define CLOGFS_ON_EACH_VERSION(suite) \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(TestBindirs()), VersionFixture::NameOf)

// Waits until the scrubber has recorded every page, and says whether it did.
bool BecomesProtected(const Mount& mount);

// Has the server use up this many transaction IDs, quickly, and commit them.
void BurnXids(rig::Connection& session, int count);

}  // namespace clogfs::test
