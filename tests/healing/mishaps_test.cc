// What happens to running servers: a careless rm, a read past a segment's end, a full disk.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <regex>

#include "lab/crash/server_faults.h"
#include "tests/cluster_fixture.h"
#include "tests/postgres/workload.h"

namespace clogfs::test {
namespace {

constexpr int kCommitTimesPerPage = 819;

class Mishap : public VersionFixture {
 protected:
  Outcome RemoveXactSegments() {
    return rig::Run({{"sh", "-c", "rm -- \"$0\"/*", Xact()}, rig::ClusterUser()});
  }
};

TEST_P(Mishap, RemovingSegmentsThroughTheMountIsRefusedAndLoggedWithTheCulprit) {
  const VisibleMount mount(data());
  cluster().Start();
  const Workload workload(cluster(), "a");
  ASSERT_TRUE(BecomesProtected(mount));

  EXPECT_TRUE(Mentions(RemoveXactSegments().err, "Operation not permitted"));
  EXPECT_EQ(NamesIn(Xact()), std::vector<std::string>{"0000"});
  const std::string log = ReadFile(Parts() / "daemon.log");
  EXPECT_TRUE(std::regex_search(log, std::regex(R"(refused .*\brm\b.*/0000)"))) << log;
  cluster().Stop();
  cluster().Start();
  workload.Verify(cluster());
  cluster().Stop();
}

TEST_P(Mishap, SegmentsRemovedFromOutsideTheServersNamespaceAreBackBeforeAnyBarrierReturns) {
  cluster().Launch({rig::ClogfsBinary(), "run", "-D", data(), "--"});
  ASSERT_TRUE(cluster().AwaitConnections()) << cluster().LogTail();
  ASSERT_TRUE(MountPoints().empty());
  const Workload read_at_once(cluster(), "a");
  rig::Connection session = cluster().Connect();
  session.Query("checkpoint");
  const Listing whole = ListTree(Xact());

  ASSERT_EQ(RemoveXactSegments().exit_code, 0);
  EXPECT_TRUE(Eventually([&] { return exists(Xact() / "0000") && ListTree(Xact()) == whole; }));
  read_at_once.Verify(cluster());

  const Workload read_natively(cluster(), "b");
  for (int round = 0; round < 5; ++round) {
    const int64_t xid = session.Number("select txid_current()");
    ASSERT_EQ(RemoveXactSegments().exit_code, 0);
    session.Query("checkpoint");
    ASSERT_TRUE(exists(Xact() / "0000"));
    EXPECT_EQ(ReadFile(Xact() / "0000").at(xid / 4) >> xid % 4 * 2 & 3, 1) << "not committed";
  }
  cluster().Stop();
  EXPECT_FALSE(Mentions(cluster().LogSinceLaunch(), "ERROR"));
  EXPECT_TRUE(Eventually([&] { return Clogfs({"status"}).exit_code == 3; }));
  cluster().Start();
  read_natively.Verify(cluster());
}

// A starting server reads the page of its next transaction ID.
TEST_P(Mishap, AServerThatReadsPastTheEndOfASegmentFailsAsItDoesNatively) {
  rig::RunOrThrow(cluster().Tool("pg_resetwal", {"-x", "100000", data()}));
  const auto complaint = [&] {
    cluster().Launch();
    EXPECT_FALSE(cluster().AwaitConnections());
    const std::string log = cluster().LogSinceLaunch();
    const size_t start = log.find("not read from file");
    return start == std::string::npos ? log : log.substr(start, log.find('\n', start) - start);
  };
  const std::string natively = complaint();
  ASSERT_TRUE(natively.starts_with("not read") && Mentions(natively, "24576")) << natively;

  VisibleMount mount(data(), {"--allow-damage"});
  ASSERT_TRUE(BecomesProtected(mount));
  EXPECT_EQ(complaint(), natively);
  EXPECT_EQ(mount.Count("adoptions"), 1U);
  mount.Unmount();
  EXPECT_EQ(file_size(Xact() / "0000"), kPageBytes);
}

TEST_P(Mishap, APageThatOneProcessAddsIsSeenAtOnceByAnother) {
  const VisibleMount mount(data());
  cluster().Start();
  rig::Connection writer = cluster().Connect();
  const Descriptor segment = OpenFile(Folder(Slru::kCommitTs) / "0000", O_RDONLY);
  std::map<int64_t, std::string> commit_times;
  for (int round = 0; round < 3; ++round) {
    // The kernel now remembers where the file ends.
    const off_t old_size = lseek(segment.get(), 0, SEEK_END);
    int64_t stored = 0;
    ASSERT_EQ(pread(segment.get(), &stored, sizeof stored, old_size), 0);

    BurnXids(writer, 2 * kCommitTimesPerPage);
    const int64_t xid = writer.Number("select txid_current()");
    commit_times[xid] = writer.Value(fmt::format("select pg_xact_commit_timestamp('{}')", xid));
    writer.Query("checkpoint");

    const off_t page = xid / kCommitTimesPerPage * kPageBytes;
    ASSERT_GE(page, old_size);
    ASSERT_EQ(pread(segment.get(), &stored, sizeof stored, page + xid % kCommitTimesPerPage * 10),
              8);
    EXPECT_NE(stored, 0);
    EXPECT_EQ(writer.Value("select " + lab::StoredCommitTime(cluster(), xid)), commit_times[xid]);
    EXPECT_EQ(lseek(segment.get(), 0, SEEK_END), page + kPageBytes);
  }

  BurnXids(writer, 20 * kCommitTimesPerPage);  // Out of the server's own buffers.
  rig::Connection reader = cluster().Connect();
  for (const auto& [xid, time] : commit_times) {
    EXPECT_EQ(reader.Value(fmt::format("select pg_xact_commit_timestamp('{}')", xid)), time);
  }
  cluster().Stop();
}

// A filesystem small enough to fill.
class SmallDisk {
 public:
  explicit SmallDisk(Path path) : path_(std::move(path)) {
    create_directory(path_);
    Checked(mount("small", path_.c_str(), "tmpfs", 0, "size=100m"), "mount", path_.native());
  }
  ~SmallDisk() { umount2(path_.c_str(), MNT_DETACH); }

  void Fill() const {
    const Descriptor ballast = OpenFile(path_ / "ballast", O_WRONLY | O_CREAT | O_APPEND);
    const Bytes block(kMiB, '\0');
    while (write(ballast.get(), block.data(), block.size()) > 0) continue;
  }
  void Free() const { remove(path_ / "ballast"); }
  const Path& path() const { return path_; }

 private:
  const Path path_;
};

// Uses up transaction IDs until the server cannot write a new page of their commit times.
std::string ErrorOnAFullDisk(rig::Connection& session, const SmallDisk& disk) {
  std::string page_of_commits = "set synchronous_commit = off;";
  for (int i = 0; i < kCommitTimesPerPage; ++i)
    page_of_commits += "begin; select txid_current(); end;";
  try {
    for (int page = 0; page < 64; ++page) {
      disk.Fill();
      session.Query(page_of_commits);
    }
  } catch (const rig::SqlError& error) {
    session.Query("rollback");
    return error.what();
  }
  return "";
}

TEST_P(Mishap, AFullDiskGivesTheServerItsOwnErrorAndProtectionResumesOnceThereIsRoom) {
  const SmallDisk disk(scratch_ / "disk");
  cluster().MoveWal(scratch_ / "wal");
  rig::Cluster server(cluster().postgres(), scratch_ / "small", disk.path() / "data");
  server.InitializeAsCopyOf(cluster());
  VisibleMount mount(server.data(), {"--log-mib", "4"});
  server.Start();
  const Workload before(server, "a");
  rig::Connection session = server.Connect();
  session.Query("checkpoint");
  const Path xact = server.data() / SlruPath(Slru::kXact, version());
  WriteFile(xact / "0007", Noise(kSegmentBytes, 0));

  const std::string error = ErrorOnAFullDisk(session, disk);
  EXPECT_TRUE(Mentions(error, "not write to file \"pg_commit_ts/0000\""));
  EXPECT_TRUE(Mentions(error, "No space left on device"));

  // Overwriting needs no new space, until the log's records have to move to the catalog.
  unsigned writes = 0;
  ASSERT_TRUE(Eventually([&] {
    disk.Fill();
    WriteAt(xact / "0007", 0, Noise(kSegmentBytes, ++writes));
    return mount.Status().at("protected") == false;
  }));
  EXPECT_TRUE(Mentions(mount.StatusText(), "OFF"));
  WriteAt(xact / "0007", 0, Noise(kSegmentBytes, ++writes));
  EXPECT_EQ(fsync(OpenFile(xact / "0007", O_RDONLY).get()), 0);

  disk.Free();
  const Workload after(server, "b");
  ASSERT_TRUE(BecomesProtected(mount));
  server.Stop();
  EXPECT_EQ(mount.Count("pages_healed"), 0U);
  mount.Unmount();

  remove(xact / "0000");
  const VisibleMount again(server.data());
  server.Start();
  before.Verify(server);
  after.Verify(server);
  EXPECT_TRUE(ReadFile(xact / "0007") == Noise(kSegmentBytes, writes));
  server.Stop();
}

CLOGFS_ON_EACH_VERSION(Mishap);

}  // namespace
}  // namespace clogfs::test
