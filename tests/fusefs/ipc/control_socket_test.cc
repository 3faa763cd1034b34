// Reaching the daemon from wherever the data directory can be seen.

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <future>

#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

class Reaching : public ClusterFixture {
 protected:
  using Command = std::vector<std::string>;

  bool NeedsServer() const override { return false; }

  // `place` is a command that runs another.
  Outcome From(Command place, const Command& command) const {
    place.push_back(rig::ClogfsBinary());
    place.insert(place.end(), command.begin(), command.end());
    place.insert(place.end(), {"-D", data()});
    return rig::Run({place});
  }

  // What any tool that copies the data directory would stop at.
  std::string SpecialFiles() const {
    return rig::RunOrThrow({{"find", data(), "-ignore_readdir_race", "!", "-type", "f,d,l"}});
  }

  // As a client does that is killed while it waits to be called back.
  void LeaveSocketFile() const {
    const Descriptor listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
    sockaddr_un address{AF_UNIX, {}};
    const Descriptor global = OpenFile(data() / "global", O_RDONLY);
    (global.ProcPath() + "/pgsql_tmp").copy(address.sun_path, sizeof address.sun_path - 1);
    Checked(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), "bind");
    rig::GiveToClusterUser(data() / "global/pgsql_tmp");
  }

  const Command container_ = {"unshare", "--net", "--pid", "--mount-proc", "--kill-child"};
};

TEST_F(Reaching, RootOnTheHostPutsNothingInTheDataDirectory) {
  Command command = container_;
  command.insert(command.end(), {rig::ClogfsBinary(), "mount", "--foreground", "-D", data()});
  rig::Process daemon({command}, scratch_ / "log");
  ASSERT_TRUE(Eventually([&] { return Clogfs({"status"}).exit_code == 0; }));
  EXPECT_EQ(SpecialFiles(), "");
  const auto changed = last_write_time(data() / "global");
  EXPECT_EQ(Clogfs({"status"}).exit_code, 0);
  EXPECT_EQ(Clogfs({"unmount"}).exit_code, 0);
  EXPECT_EQ(daemon.Wait(), 0);
  EXPECT_EQ(last_write_time(data() / "global"), changed);
}

TEST_F(Reaching, OtherContainersAreCalledBackEvenAllAtOnce) {
  VisibleMount mount(data());
  std::vector<std::future<Outcome>> clients;
  clients.reserve(8);
  while (clients.size() < 8) {
    clients.push_back(std::async(std::launch::async, [&] { return From(container_, {"status"}); }));
  }
  for (std::future<Outcome>& client : clients) EXPECT_EQ(client.get().exit_code, 0);
  EXPECT_EQ(SpecialFiles(), "");
  EXPECT_EQ(From(container_, {"unmount"}).exit_code, 0);
  EXPECT_TRUE(MountPoints().empty());
  EXPECT_EQ(SpecialFiles(), "");
}

TEST_F(Reaching, ASocketThatAKilledProcessLeftIsRemoved) {
  LeaveSocketFile();
  EXPECT_NE(SpecialFiles(), "");
  const VisibleMount mount(data());
  EXPECT_TRUE(Eventually([&] { return SpecialFiles().empty(); }));
  LeaveSocketFile();
  EXPECT_EQ(From(container_, {"status"}).exit_code, 0);
  EXPECT_EQ(SpecialFiles(), "");
}

}  // namespace
}  // namespace clogfs::test
