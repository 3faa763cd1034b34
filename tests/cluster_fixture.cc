#include "tests/cluster_fixture.h"

#include <fmt/core.h>
#include <sys/mount.h>

#include <sstream>

#include "clogengine/base/problem.h"

namespace clogfs::test {
namespace {

// initdb runs once for each version.
Path PristineCluster(const rig::Installation& postgres) {
  const Path home = SandboxFolder() / ("pristine-" + postgres.version.Name());
  if (!exists(home)) {
    rig::Cluster cluster(postgres, home);
    cluster.Initialize();
    // Small buffers make the server evict SLRU pages soon. Autovacuum would set hint bits.
    cluster.Configure({{"shared_buffers", "2MB"},
                       {"autovacuum", "off"},
                       {"track_commit_timestamp", "on"},
                       {"max_prepared_transactions", "8"},
                       {"max_connections", "20"}});
  }
  return home / "data";
}

}  // namespace

std::vector<std::string> TestBindirs() {
  const char* variable = std::getenv("CLOGFS_TEST_BINDIRS");
  std::istringstream list(variable != nullptr ? variable : "");
  std::vector<std::string> bindirs;
  for (std::string bindir; std::getline(list, bindir, ':');) bindirs.push_back(bindir);
  if (bindirs.empty()) bindirs.emplace_back();
  return bindirs;
}

void ClusterFixture::SetUp() {
  try {
    cluster_ = std::make_unique<rig::Cluster>(rig::Installation::Find(Bindir()), scratch_ / "home");
  } catch (const Problem& problem) {
    return CannotRun(problem.what());
  }
  rig::Launch copy{{"cp", "-a", "--parents", "-t", data()}};
  copy.directory = PristineCluster(cluster_->postgres());
  std::vector<std::string> skeleton = {"PG_VERSION", "global/pg_control"};
  for (const Slru slru : SlrusOf(version())) skeleton.push_back(SlruPath(slru, version()));
  for (const std::string& name : NeedsServer() ? NamesIn(copy.directory) : skeleton) {
    copy.command.push_back(name);
  }
  rig::MakeClusterFolder(data());
  rig::RunOrThrow(copy);
  for (const auto& entry : std::filesystem::recursive_directory_iterator(copy.directory)) {
    const Path folder = data() / entry.path().lexically_relative(copy.directory);
    if (entry.is_directory() && !exists(folder)) rig::MakeClusterFolder(folder);
  }
}

void ClusterFixture::TearDown() {
  if (!cluster_) return;
  cluster_->Kill();
  if (!MountPoints().empty()) Clogfs({"unmount"});
  for (const std::string& point : MountPoints()) {
    ADD_FAILURE() << point << " is still mounted";
    umount2(point.c_str(), MNT_DETACH);
  }
}

Outcome ClusterFixture::Clogfs(std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(), rig::ClogfsBinary());
  arguments.insert(arguments.end(), {"-D", data()});
  return rig::Run({arguments});
}

Outcome ClusterFixture::ClogfsAsOwner(const std::string& command) const {
  // The build folder may be closed to other users.
  const Path copy = scratch_ / "clogfs-for-the-owner";
  if (!exists(copy)) {
    copy_file(rig::ClogfsBinary(), copy);
    permissions(copy, std::filesystem::perms(0755));
  }
  return rig::Run({{copy, command, "-D", data()}, rig::ClusterUser()});
}

std::vector<std::string> ClusterFixture::MountPoints() const {
  std::vector<std::string> points;
  std::istringstream table(ReadFile("/proc/self/mounts"));
  for (std::string source, point, type, rest;
       table >> source >> point >> type && std::getline(table, rest);) {
    if (type == "fuse.clogfs" && point.starts_with(scratch_.path().native())) {
      points.push_back(point);
    }
  }
  return points;
}

std::vector<Bytes> ClusterFixture::Trashed(const std::string& part) const {
  std::vector<Bytes> contents;
  for (const std::string& name : NamesIn(Parts() / "pgsql_tmp.trash")) {
    const Path path = Parts() / "pgsql_tmp.trash" / name;
    if (Mentions(name, part) && is_regular_file(path)) contents.push_back(ReadFile(path));
  }
  return contents;
}

bool ClusterFixture::DeclinesToAdopt() const {
  return Eventually(
      [&] { return !!Mentions(ReadFile(Parts() / "daemon.log"), "protection stays off while"); });
}

std::string VersionFixture::NameOf(const testing::TestParamInfo<std::string>& bindir) {
  try {
    std::string name = "pg" + rig::Installation::Find(bindir.param).version.Name();
    std::replace(name.begin(), name.end(), '.', '_');
    return fmt::format("{}_{}", bindir.index, name);
  } catch (const Problem&) {
    return fmt::format("{}_missing", bindir.index);
  }
}

bool BecomesProtected(const Mount& mount) {
  return Eventually([&] {
    const nlohmann::json status = mount.Status();
    return status.at("protected") == true && status.at("pages_unprotected") == 0;
  });
}

void BurnXids(rig::Connection& session, int count) {
  // Each block with an exception clause is a subtransaction, and takes an ID when it writes.
  session.Query("create table if not exists burnt (n int)");
  constexpr int kBatch = 2000;
  for (int done = 0; done < count; done += kBatch) {
    session.Query(
        fmt::format("do $$ begin for i in 1..{} loop begin insert into burnt values (i); "
                    "exception when division_by_zero then null; end; end loop; end $$",
                    std::min(kBatch, count - done)));
  }
}

}  // namespace clogfs::test
