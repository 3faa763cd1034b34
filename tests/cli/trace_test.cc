// `clogfs trace`, on real mounts.

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <list>
#include <sstream>

#include "cli/doctor/machine_checks.h"
#include "clogengine/pg/process_title.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

using nlohmann::json;

class Reader {
 public:
  Reader(const Path& data, Path output, const std::string& format = "json")
      : output_(std::move(output)),
        process_({{rig::ClogfsBinary(), "trace", "-D", data, "--format", format}}, output_) {
    EXPECT_TRUE(Prints("\n"));
  }

  rig::Process& process() { return process_; }
  std::string Text() const { return ReadFile(output_); }
  bool Prints(const std::string& part) const {
    return Eventually([&] { return !!Mentions(Text(), part); });
  }
  int ExitCode() {
    return Eventually([&] { return !process_.Running(); }) ? process_.Wait() : -1;
  }

  // The lines that have all of these values.
  std::vector<json> Lines(const json& wanted) const {
    std::vector<json> found;
    std::istringstream text(Text());
    for (std::string line; std::getline(text, line) && !text.eof();) {
      const json parsed = json::parse(line);
      json merged = parsed;
      merged.update(wanted);
      if (merged == parsed) found.push_back(parsed);
    }
    return found;
  }

 private:
  const Path output_;
  rig::Process process_;
};

class Trace : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }
};

TEST_F(Trace, ShowsWritesFsyncsAndBarriersAndEndsWithTheUnmount) {
  VisibleMount mount(data());
  Reader reader(data(), scratch_ / "json");
  Reader text(data(), scratch_ / "text", "text");
  WriteAt(Xact() / "0002", 3 * kPageBytes, Noise(2 * kPageBytes, 1));
  ASSERT_EQ(fsync(OpenFile(Xact() / "0002", O_RDONLY).get()), 0);
  WriteFile(Xact() / "a\n\x1b[2Jb", "x");
  mount.Unmount();
  ASSERT_EQ(reader.ExitCode(), 0);
  ASSERT_EQ(text.ExitCode(), 0);

  const std::string file = SlruPath(Slru::kXact, version()) + "/0002";
  const auto writes = reader.Lines({{"operation", "write"},
                                    {"pid", getpid()},
                                    {"process", "monitoring_tests"},
                                    {"file", file},
                                    {"page", 3},
                                    {"pages", 2},
                                    {"first", (2 * 32 + 3) * 32768},
                                    {"last", (2 * 32 + 5) * 32768 - 1},
                                    {"result", "written"}});
  ASSERT_EQ(writes.size(), 1U) << reader.Text();
  EXPECT_GT(writes[0].at("duration_us"), 0);
  EXPECT_NEAR(writes[0].value("time_us", 0.0) / 1e6, time(nullptr), 600);
  EXPECT_EQ(reader.Lines({{"operation", "fsync"}, {"file", file}, {"result", "synced"}}).size(),
            1U);
  EXPECT_FALSE(reader.Lines({{"operation", "barrier"}, {"files", 1}}).empty());
  EXPECT_EQ(reader.Lines({{"notice", "unmounted"}}).size(), 1U);
  EXPECT_TRUE(Mentions(text.Text(), " 3-4 XIDs 2195456-2260991 "));
  EXPECT_TRUE(Mentions(text.Text(), R"(/a\n\x1b[2Jb")"));
}

TEST_F(Trace, ShowsWhyAWriteFailed) {
  const VisibleMount mount(data());
  const Reader reader(data(), scratch_ / "text", "text");
  ASSERT_EQ(ErrnoOf(pwrite(OpenFile(Control(), O_WRONLY).get(), "x", 1, 1 << 20)), EFBIG);
  EXPECT_TRUE(reader.Prints("failed: File too large")) << reader.Text();
}

TEST_F(Trace, AStoppedReaderHoldsNothingUpAndIsToldWhatItLost) {
  constexpr size_t kWrites = 12000;  // Far more than the queue and the socket hold.
  VisibleMount mount(data());
  Reader reader(data(), scratch_ / "json");
  reader.process().Signal(SIGSTOP);
  {
    const Descriptor file = OpenFile(Xact() / "notes", O_CREAT | O_WRONLY);
    for (size_t i = 0; i < kWrites; ++i) ASSERT_EQ(pwrite(file.get(), "x", 1, 0), 1);
  }
  mount.Unmount();
  reader.process().Signal(SIGCONT);
  ASSERT_EQ(reader.ExitCode(), 0);

  size_t lost = 0;
  for (const json& notice : reader.Lines({{"notice", "lost"}})) lost += notice.value("lines", 0);
  EXPECT_GT(lost, 0U);
  // The daemon's own barriers are lines too.
  const size_t accounted = lost + reader.Lines({{"operation", "write"}}).size();
  EXPECT_GE(accounted, kWrites);
  EXPECT_LE(accounted, kWrites + 10);
}

TEST_F(Trace, ReadersThatLeaveMakeRoomForOthers) {
  const VisibleMount mount(data());
  std::list<Reader> readers;
  for (int i = 0; i < 8; ++i) readers.emplace_back(data(), scratch_ / std::to_string(i));
  Reader refused(data(), scratch_ / "refused");
  EXPECT_EQ(refused.ExitCode(), 1);
  EXPECT_TRUE(Mentions(refused.Text(), "cannot start another trace"));
  readers.clear();
  const Reader later(data(), scratch_ / "later");
  WriteFile(Xact() / "notes", "x");
  EXPECT_TRUE(later.Prints("/notes"));
}

TEST_F(Trace, FailsWithoutADaemon) {
  EXPECT_EQ(Clogfs({"trace"}).exit_code, 3);
  VisibleMount mount(data());
  Reader reader(data(), scratch_ / "json");
  mount.KillDaemon();
  EXPECT_EQ(reader.ExitCode(), 1);
  EXPECT_TRUE(Mentions(reader.Text(), "has gone"));
  EXPECT_EQ(Clogfs({"trace"}).exit_code, 3);
}

TEST_F(Trace, CarriesOnWithTheNextWorker) {
  if (doctor::CheckKernel().level != doctor::Level::kOk)
    return CannotRun("replacing a worker takes Linux 6.9");
  VisibleMount mount(data());
  Reader reader(data(), scratch_ / "json");
  rig::KillAndAwait({static_cast<pid_t>(mount.Count("worker_pid"))});
  EXPECT_EQ(mount.Count("worker_restarts"), 1U);
  ASSERT_TRUE(reader.Prints("worker_restarted"));
  WriteFile(Xact() / "notes", "x");
  EXPECT_TRUE(reader.Prints("/notes"));
  mount.Unmount();
  EXPECT_EQ(reader.ExitCode(), 0);
}

using TraceOfRun = ClusterFixture;

TEST_F(TraceOfRun, WorksFromOutsideTheNamespaceAndEndsWithTheServer) {
  rig::Process server({{rig::ClogfsBinary(), "run", "-D", data(), "--",
                        cluster().postgres().Tool("postgres"), "-k", data().parent_path()}},
                      scratch_ / "log");
  ASSERT_TRUE(
      Eventually([&] { return !!Mentions(ReadFile(scratch_ / "log"), "ready to accept"); }));
  ASSERT_TRUE(MountPoints().empty());
  Reader reader(data(), scratch_ / "json");
  const Outcome doctor = Clogfs({"doctor", "--seconds", "1"});
  EXPECT_EQ(doctor.exit_code, 0) << doctor.out;
  EXPECT_TRUE(Mentions(doctor.out, "protects the cluster"));
  server.Signal(SIGINT);
  EXPECT_EQ(reader.ExitCode(), 0);
  EXPECT_FALSE(reader.Lines({{"file", "global/pg_control"}, {"operation", "write"}}).empty());
}

using TraceOfServer = VersionFixture;
CLOGFS_ON_EACH_VERSION(TraceOfServer);

TEST_P(TraceOfServer, NamesTheProcessesAndTheXids) {
  cluster().Configure({{"cluster_name", "15/main"}});
  const VisibleMount mount(data());
  const Reader reader(data(), scratch_ / "json");
  cluster().Start();
  rig::Connection session = cluster().Connect();
  const int64_t xid = session.Number("select txid_current()");
  // More pages of pg_commit_ts than any version keeps with so little memory.
  BurnXids(session, 16000);
  session.Query("checkpoint");
  ASSERT_TRUE(Eventually([&] {
    return !reader
                .Lines({{"process", "checkpointer"},
                        {"file", "global/pg_control"},
                        {"operation", "fsync"}})
                .empty();
  })) << reader.Text();

  const json backend = {{"pid", session.Number("select pg_backend_pid()")}, {"process", "backend"}};
  json eviction = {{"file", "pg_commit_ts/0000"}, {"page", xid / 819}, {"first", xid / 819 * 819}};
  eviction.update(backend);
  EXPECT_FALSE(reader.Lines(eviction).empty()) << reader.Text();
  const size_t deferred = reader.Lines({{"result", "deferred"}}).size();
  EXPECT_TRUE(deferred > 0 || version() >= kPostgres14);
  EXPECT_EQ(deferred, mount.Count("fsyncs_deferred"));
}

TEST(ProcessTitle, GivesTheRole) {
  EXPECT_EQ(RoleIn("postgres: checkpointer process"), "checkpointer");
  EXPECT_EQ(RoleIn("postgres: 13/main: startup recovering 0001"), "startup");
  EXPECT_EQ(RoleIn("postgres: startups shop ::1(5120) idle"), "backend");
  EXPECT_EQ(RoleIn("/usr/bin/cp"), "cp");
  EXPECT_TRUE(WaitsForLock("postgres: app shop [local] UPDATE waiting"));
  EXPECT_FALSE(WaitsForLock("postgres: app shop [local] COMMIT waiting for 0/3000148"));
}

}  // namespace
}  // namespace clogfs::test
