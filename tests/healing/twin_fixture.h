// Two equal clusters, so that a test can do the same to one under clogfs and to a native control.
// They are those of lab/mishaps/origins.h, in which a page of pg_xact is quickly evicted.

#pragma once

#include <fmt/core.h>

#include <map>

#include "lab/mishaps/origins.h"
#include "lab/sidecar.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {

class TwinFixture : public VersionFixture {
 protected:
  bool NeedsServer() const override { return false; }

  void SetUp() override {
    VersionFixture::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    native_.emplace(cluster().postgres(), scratch_ / "native");
    remove_all(data());
    for (const rig::Cluster* twin : Twins()) {
      rig::RunOrThrow({{"cp", "-a", Origins().near_page_end, twin->data()}});
    }
    sidecar_.emplace();
  }

  void TearDown() override {
    sidecar_.reset();
    if (native_ && !IsSkipped()) {
      cluster().Kill();
      // The daemon of `run` ends by itself, and until then it writes to the scratch folder.
      Clogfs({"unmount"});
    }
    VersionFixture::TearDown();
  }

  rig::Cluster& native() { return *native_; }
  std::vector<rig::Cluster*> Twins() { return {&native(), &cluster()}; }
  bool IsControl(const rig::Cluster& twin) const { return &twin == &*native_; }

  std::string SegmentName() const {
    return std::string(SlruPath(Slru::kXact, version())) + "/0000";
  }
  Path Segment(const rig::Cluster& twin) const { return twin.data() / SegmentName(); }

  // In other PID and mount namespaces, which is also the way beneath our mounts.
  Outcome InSidecar(const std::vector<std::string>& command) const {
    return rig::Run({sidecar_->Inside(command)});
  }

  // Starts the control natively, and the other with `clogfs run`.
  testing::AssertionResult Starts(rig::Cluster& twin, std::vector<std::string> options = {}) {
    options.insert(options.begin(), {rig::ClogfsBinary(), "run", "--log-mib", "4", "-D", data()});
    options.emplace_back("--");
    twin.Launch(IsControl(twin) ? std::vector<std::string>() : options);
    const bool started = twin.AwaitConnections();
    return testing::AssertionResult(started) << twin.LogTail();
  }

  // An immediate stop. Returns once the daemon of `run` has gone too.
  void Crash(rig::Cluster& twin) {
    twin.StopImmediately();
    if (IsControl(twin) || !MountPoints().empty()) return;
    EXPECT_TRUE(Eventually([&] { return Clogfs({"status"}).exit_code == 3; }));
  }

  // Mounts, waits until the scrubber has been over every page, and unmounts.
  Outcome MountAndScrub(const std::vector<std::string>& options = {}) {
    std::vector<std::string> arguments = {"mount", "--visible", "--log-mib", "4"};
    arguments.insert(arguments.end(), options.begin(), options.end());
    const Outcome mounted = Clogfs(arguments);
    if (mounted.exit_code != 0) return mounted;
    EXPECT_TRUE(Eventually([&] { return Status().at("scrub_passes") > 0; }));
    EXPECT_EQ(Clogfs({"unmount"}).exit_code, 0);
    return mounted;
  }

  nlohmann::json Status() const {
    return nlohmann::json::parse(Clogfs({"status", "--format", "json"}).out);
  }

  // Rows that nobody reads until CountRows, so that no hint bit protects them.
  static constexpr const char* kInsert100Rows =
      "insert into ledger select -1 from generate_series(1, 100)";
  static int64_t CountRows(const rig::Cluster& twin) {
    return twin.Connect().Number("select count(*) from ledger where id = -1");
  }

  // Moves on to the next page of pg_xact, and has the server write out the one before.
  void Evict(const rig::Cluster& twin) {
    const Bytes before = ReadFile(Segment(twin));
    rig::Connection session = twin.Connect();
    BurnXids(session, lab::mishaps::kXidsBeforePageEnd);
    session.Query(Origins().EvictingQuery(0));
    EXPECT_TRUE(ReadFile(Segment(twin)) != before) << "no page was evicted";
  }

 private:
  const lab::mishaps::Origins& Origins() {
    static std::map<std::string, lab::mishaps::Origins> made;
    if (!made.contains(GetParam())) {
      const Path home = SandboxFolder() / fmt::format("origins-{}", made.size());
      made[GetParam()] = lab::mishaps::Origins::Make(cluster().postgres(), home);
    }
    return made.at(GetParam());
  }

  std::optional<rig::Cluster> native_;
  std::optional<lab::Sidecar> sidecar_;
};

}  // namespace clogfs::test
