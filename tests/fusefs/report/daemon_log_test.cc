// Where the daemon's messages go: its file, syslog and standard error.

#include "fusefs/report/daemon_log.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <syslog.h>
#include <unistd.h>

#include <regex>

#include "fusefs/mounts/owner.h"
#include "fusefs/report/system_log.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

// Covers /dev, in the sandbox's namespace, with one whose "log" is ours.
class OwnSyslog {
 public:
  explicit OwnSyslog(const Path& dev) {
    create_directory(dev);
    Checked(mount("tmpfs", dev.c_str(), "tmpfs", 0, "mode=0755"), "mount", dev.native());
    for (const char* name : {"null", "urandom", "fuse", "shm"}) {
      const Path real = Path("/dev") / name;
      if (is_directory(real)) create_directory(dev / name);
      if (!is_directory(real)) WriteFile(dev / name, "");
      Checked(mount(real.c_str(), (dev / name).c_str(), nullptr, MS_BIND, nullptr), "bind", name);
    }
    Checked(mount(dev.c_str(), "/dev", nullptr, MS_MOVE, nullptr), "cover", "/dev");
    Listen(SOCK_DGRAM);
  }
  ~OwnSyslog() { umount2("/dev", MNT_DETACH); }

  void Listen(int type) {
    const sockaddr_un address{AF_UNIX, "/dev/log"};
    unlink(address.sun_path);
    socket_ = Descriptor(Checked(socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "open"));
    Checked(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
            "bind");
    permissions(address.sun_path, std::filesystem::perms(0666));
    if (type == SOCK_STREAM) Checked(listen(socket_.get(), 1), "listen");
  }

  // All that waits, with a newline after each message.
  std::string Take() const { return TakeFrom(socket_); }
  std::string TakeStream() const {
    return TakeFrom(Descriptor(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC)));
  }

 private:
  static std::string TakeFrom(const Descriptor& from) {
    std::string all;
    std::array<char, 8192> message{};
    for (ssize_t size = 0; (size = read(from.get(), message.data(), message.size())) > 0;) {
      all += std::string(message.data(), size) + "\n";
    }
    return all;
  }

  Descriptor socket_;
};

class Logging : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }

  // In a process of its own, as the owner.
  void AsDaemon(const std::function<void(const DataDirectory&)>& body) const {
    rig::Process daemon([&] {
      const DataDirectory cluster = FindDataDirectory(data());
      BecomeOwner(cluster);
      body(cluster);
    });
    ASSERT_TRUE(Eventually([&] { return !daemon.Running(); }));
    EXPECT_EQ(daemon.Wait(), 0);
  }
};

TEST_F(Logging, AWarningReachesSyslogAsOneLineThatNamesTheCluster) {
  const OwnSyslog syslog(scratch_ / "dev");
  const Path awkward = scratch_ / "a\n<0>%s é\xe9";
  rig::RunOrThrow({{"cp", "-a", data(), awkward}});
  ASSERT_TRUE(BecomesProtected(VisibleMount(awkward)));
  EXPECT_EQ(syslog.Take(), "") << "a mount and an unmount are no cause for a warning";

  const std::string segment = SlruPath(Slru::kXact, version()) + "/0000";
  remove(awkward / segment);
  const VisibleMount mount(awkward);
  const std::string heard = syslog.Take();
  std::smatch parts;
  ASSERT_TRUE(std::regex_match(heard, parts,
                               std::regex(R"(<28>\w{3} [ \d]\d [\d:]{8} clogfs\[(\d+)\]: (.*)\n)")))
      << heard;
  EXPECT_EQ(std::stoul(parts.str(1)), mount.Count("worker_pid"));
  EXPECT_EQ(parts.str(2), fmt::format(R"("{}/a\n<0>%s é\xe9": restored the missing segment "{}")",
                                      scratch_.path().native(), segment));
}

TEST_F(Logging, AStalledSyslogHoldsUpNoRequestAndIsToldWhatItMissed) {
  const OwnSyslog syslog(scratch_ / "dev");
  ASSERT_TRUE(BecomesProtected(VisibleMount(data())));
  const Bytes sound = ReadFile(Xact() / "0000");
  remove(Xact() / "0000");
  SystemLog another("/another");
  while (another.Send(LOG_ERR, "filler")) {
  }
  const VisibleMount mount(data());
  EXPECT_EQ(ReadFile(Xact() / "0000"), sound);
  EXPECT_FALSE(Mentions(syslog.Take(), "restored"));
  EXPECT_TRUE(Mentions(ReadFile(Parts() / "daemon.log"), "restored"));

  remove(Parts() / "valid");
  std::string heard;
  EXPECT_TRUE(Eventually([&] { return !!Mentions(heard += syslog.Take(), "protection is off"); }));
  EXPECT_TRUE(Mentions(heard, "(1 earlier line(s) did not reach syslog)"));
}

TEST_F(Logging, ASyslogThatRestartsWithAStreamSocketIsReachedToo) {
  OwnSyslog syslog(scratch_ / "dev");
  SystemLog log("/srv/pg");
  EXPECT_TRUE(log.Send(LOG_ERR, "one\ntwo \xff"));
  EXPECT_TRUE(Mentions(syslog.Take(), ": \"/srv/pg\": one\\x0atwo \uFFFD\n"));
  syslog.Listen(SOCK_STREAM);
  while (log.Send(LOG_CRIT, "three")) {
  }
  const std::string heard = syslog.TakeStream();
  EXPECT_TRUE(heard.starts_with("<26>") && heard.ends_with(std::string("three\0\n", 7))) << heard;
}

TEST_F(Logging, AStandardErrorThatNobodyReadsHoldsUpNothing) {
  AsDaemon([](const DataDirectory& cluster) {
    std::array<int, 2> ends{};
    Checked(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), "make a socket");
    dup2(ends[0], STDERR_FILENO);
    const DaemonLog log(cluster, true);
    for (int line = 0; line < 1000; ++line) spdlog::info("{:1000}", line);
    spdlog::info("the end");
  });
  EXPECT_TRUE(Mentions(ReadFile(Parts() / "daemon.log"), "the end"));
}

TEST_F(Logging, TheJournalGetsAWarningOnlyOnce) {
  const OwnSyslog syslog(scratch_ / "dev");
  const Descriptor journal = OpenFile(scratch_ / "journal", O_CREAT | O_WRONLY);
  AsDaemon([&](const DataDirectory& cluster) {
    FileStatus stream{};
    fstat(dup2(journal.get(), STDERR_FILENO), &stream);
    setenv("JOURNAL_STREAM", fmt::format("{}:{}", stream.st_dev, stream.st_ino).c_str(), 1);
    const DaemonLog log(cluster, true);
    spdlog::info("news");
    spdlog::error("trouble");
  });
  EXPECT_TRUE(ReadFile(scratch_ / "journal").ends_with("info: news\n"));
  EXPECT_TRUE(syslog.Take().starts_with("<27>"));
}

TEST_F(Logging, TheFileIsRotatedOnlyWhenTheDaemonMayCreateFiles) {
  AsDaemon([](const DataDirectory& cluster) {
    const DaemonLog log(cluster, false);
    for (int line = 0; line < 1100; ++line) spdlog::info("{:1000}", line);
  });
  AsDaemon([](const DataDirectory& cluster) {
    const DaemonLog log(cluster, false, true);
    spdlog::info("at rest");
  });
  EXPECT_EQ(NamesIn(Parts()), std::vector<std::string>{"daemon.log"});
  AsDaemon([](const DataDirectory& cluster) {
    DaemonLog log(cluster, false, true);
    log.Repair();
    spdlog::info("at work");
  });
  EXPECT_TRUE(ReadFile(Parts() / "daemon.1.log").ends_with("at rest\n"));
  EXPECT_TRUE(ReadFile(Parts() / "daemon.log").ends_with("at work\n"));
}

TEST_F(Logging, AStateFolderThatIsNotOursGetsNoLogAndSyslogSaysSoOnce) {
  const OwnSyslog syslog(scratch_ / "dev");
  const auto expect_untouched = [&](const Path& folder) {
    const Listing before = ListTree(folder);
    AsDaemon([](const DataDirectory& cluster) {
      DaemonLog log(cluster, false);
      log.Repair();
      spdlog::info("news");
    });
    EXPECT_EQ(Differences(before, ListTree(folder)), "");
    const std::string heard = syslog.Take();
    EXPECT_TRUE(Mentions(heard, "without a log file"));
    EXPECT_EQ(std::ranges::count(heard, '\n'), 1);
    remove_all(State());
  };
  MakeStateFolders();
  WriteFile(Parts() / "format", "2\n");
  rig::GiveToClusterUser(Parts() / "format");
  expect_untouched(State());

  rig::MakeClusterFolder(scratch_ / "elsewhere");
  create_directory_symlink(scratch_ / "elsewhere", State());
  expect_untouched(scratch_ / "elsewhere");

  create_directory(State());
  permissions(State(), std::filesystem::perms::all);
  expect_untouched(State());
}

}  // namespace
}  // namespace clogfs::test
