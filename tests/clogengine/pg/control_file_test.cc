// ParseControlFile against each version's own pg_controldata.

#include "clogengine/pg/control_file.h"

#include <fmt/core.h>

#include <sstream>

#include "tests/cluster_fixture.h"
#include "tests/postgres/workload.h"

namespace clogfs::test {
namespace {

using Fields = std::map<std::string, std::string>;

std::string LocationText(WalLocation location, PostgresVersion version) {
  return fmt::format("{:X}/{:0{}X}", location >> 32, static_cast<uint32_t>(location),
                     version < kPostgres19 ? 1 : 8);
}

Fields AsControldataPrints(const ControlFile& control, PostgresVersion version) {
  const std::map<ClusterState, std::string> states = {
      {ClusterState::kShutDown, "shut down"},
      {ClusterState::kShutDownInRecovery, "shut down in recovery"},
      {ClusterState::kInArchiveRecovery, "in archive recovery"},
      {ClusterState::kInProduction, "in production"}};
  const std::string latest = "Latest checkpoint's ";
  const char separator = version < kPostgres96 ? '/' : ':';
  Fields fields = {
      {"pg_control version number", std::to_string(KnownControlVersion(version))},
      {"Database system identifier", std::to_string(control.system_id)},
      {"Database cluster state", states.at(control.state)},
      {"Latest checkpoint location", LocationText(control.checkpoint, version)},
      {latest + "REDO location", LocationText(control.redo, version)},
      {latest + "TimeLineID", std::to_string(control.timeline)},
      {latest + "NextXID",
       fmt::format("{}{}{}", control.next_xid_epoch, separator, control.next_xid)},
      {latest + "oldestXID", std::to_string(control.oldest_xid)},
      {latest + "NextMultiXactId", std::to_string(control.next_multixact)},
      {latest + "NextMultiOffset", std::to_string(control.next_member)},
      {latest + "oldestMultiXid", std::to_string(control.oldest_multixact)},
      {"Minimum recovery ending location", LocationText(control.min_recovery_point, version)},
      {"Database block size", std::to_string(control.block_bytes)},
      {"Bytes per WAL segment", std::to_string(control.wal_segment_bytes)},
      {"Data page checksum version", control.has_data_checksums ? "1" : "0"},
  };
  if (version < kPostgres95) return fields;
  fields[latest + "oldestCommitTsXid"] = std::to_string(control.oldest_commit_ts_xid);
  fields[latest + "newestCommitTsXid"] = std::to_string(control.newest_commit_ts_xid);
  return fields;
}

ControlFile ExpectAgreement(const rig::Cluster& cluster) {
  Fields printed;
  std::istringstream lines(rig::RunOrThrow(cluster.Tool("pg_controldata", {cluster.data()})));
  for (std::string label, value;
       std::getline(lines, label, ':') && std::getline(lines >> std::ws, value);) {
    printed[label] = value;
  }
  const PostgresVersion version = cluster.postgres().version;
  const ControlFile control =
      ParseControlFile(ReadFile(cluster.data() / "global/pg_control"), version).value();
  for (const auto& [label, value] : AsControldataPrints(control, version)) {
    EXPECT_EQ(value, printed[label]) << label;
  }
  return control;
}

using Controldata = VersionFixture;

TEST_P(Controldata, AgreesOnAPrimaryAndOnItsStandby) {
  cluster().Start();
  const Workload workload(cluster(), "a");
  cluster().Connect().Query("checkpoint");
  const ControlFile primary = ExpectAgreement(cluster());
  EXPECT_NE(primary.redo, primary.checkpoint);

  rig::Cluster standby(cluster().postgres(), scratch_ / "standby");
  standby.InitializeAsStandbyOf(cluster());
  standby.Start();
  standby.Stop();
  EXPECT_NE(ExpectAgreement(standby).min_recovery_point, 0U);
}

TEST_P(Controldata, AgreesWhenNoTwoFieldsAreAlike) {
  const char* member = version() < kPostgres19 ? "6003" : "9000000000000000123";
  std::vector<std::string> options = {"-e",      "7",  "-x",   "90001", "-m",
                                      "502,401", "-O", member, "-l",    "000000090000000A0000000B",
                                      data()};
  if (version() >= kPostgres95) options.insert(options.begin(), {"-c", "80004,80005"});
  rig::RunOrThrow(cluster().Tool("pg_resetwal", options));
  EXPECT_EQ(ExpectAgreement(cluster()).timeline, 9U);
}

TEST_P(Controldata, AnyFlippedBitInTheFieldsIsNoticed) {
  const Bytes image = ReadFile(Control());
  ASSERT_TRUE(ParseControlFile(image, version()));
  for (size_t byte = 0; byte <= image.find_last_not_of('\0'); ++byte) {
    Bytes damaged = image;
    damaged[byte] ^= 0x10;
    EXPECT_FALSE(ParseControlFile(damaged, version())) << byte;
  }
}

CLOGFS_ON_EACH_VERSION(Controldata);

}  // namespace
}  // namespace clogfs::test
