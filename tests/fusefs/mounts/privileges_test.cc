// What other local users can do to a daemon, and what the owner gains when root starts it: nothing.

#include <fcntl.h>
#include <fmt/core.h>
#include <grp.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "fusefs/ipc/control_socket.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

using std::filesystem::perms;

// The other user is in the owner's group, which may read the cluster, as after initdb -g.
class OtherUser : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }

  void SetUp() override {
    ClusterFixture::SetUp();
    if (IsSkipped() || HasFailure()) return;
    rig::RunOrThrow({{"chmod", "-R", "g+rX", data().parent_path()}});
    mount_.emplace(data());
    ASSERT_TRUE(BecomesProtected(*mount_));
  }

  void TearDown() override {
    mount_.reset();
    ClusterFixture::TearDown();
  }

  bool May(const std::vector<std::string>& command) const {
    return rig::Run({command, other_}).exit_code == 0;
  }

  static void Become(const rig::User& user) {
    Checked(setgid(user.gid) | setgroups(0, nullptr) | setuid(user.uid), "change user");
  }

  // Past the checks that the clogfs program makes on its own side.
  bool GetsAnAnswerTo(const std::string& command, const rig::User& user,
                      bool from_elsewhere) const {
    const DataDirectory directory = FindDataDirectory(data());
    rig::Process client([&] {
      if (from_elsewhere) Checked(unshare(CLONE_NEWNET), "leave the network");
      Become(user);
      umask(0);
      const std::optional<Channel> daemon = ConnectToDaemon(directory);
      daemon.value().Send({{"command", command}});
      _exit(daemon->Receive(std::chrono::seconds(60)) ? 0 : 1);
    });
    return client.Wait() == 0;
  }

  const rig::User other_{54321, rig::ClusterUser().gid};
  std::optional<VisibleMount> mount_;
};

TEST_F(OtherUser, ReadsWhatTheGroupMayAndChangesNothing) {
  EXPECT_TRUE(May({"cat", Xact() / "0000", Control()}));
  EXPECT_FALSE(May({"touch", Xact() / "0001"}));
  EXPECT_FALSE(May({"truncate", "-s0", Control()}));
  EXPECT_TRUE(May({"ls", "-R", State()}));
  for (const auto& entry : std::filesystem::recursive_directory_iterator(State())) {
    EXPECT_EQ(
        entry.status().permissions() & ~(perms::owner_all | perms::group_read | perms::group_exec),
        perms::none)
        << entry.path();
  }
}

TEST_F(OtherUser, GetsNoAnswerFromTheSocketNorACallBack) {
  permissions(data() / "global", perms::all);
  for (const bool from_elsewhere : {false, true}) {
    EXPECT_TRUE(GetsAnAnswerTo("status", rig::ClusterUser(), from_elsewhere));
    EXPECT_FALSE(GetsAnAnswerTo("status", other_, from_elsewhere));
    EXPECT_FALSE(GetsAnAnswerTo("unmount", other_, from_elsewhere));
  }
  EXPECT_EQ(MountPoints().size(), 5U);
}

TEST_F(OtherUser, CannotPoseAsADaemonOrKeepOneFromBeingReached) {
  mount_.reset();
  const DataDirectory directory = FindDataDirectory(data());
  const rig::Process impostor([&] {
    Become(other_);
    const Descriptor global = OpenFile(data() / "global", O_RDONLY);
    const Descriptor socket = ListenAndAnnounce(directory, global);
    for (pollfd client{socket.get(), POLLIN, 0}; poll(&client, 1, -1) > 0;) {
      Channel(Descriptor(accept(socket.get(), nullptr, nullptr))).Send({{"pages_healed", 77}});
    }
  });
  ASSERT_TRUE(Eventually([&] { return DaemonIsAnnounced(directory); }));
  EXPECT_FALSE(ConnectToDaemon(directory));
  mount_.emplace(data());
  EXPECT_EQ(mount_->Count("pages_healed"), 0U);
  mount_->Unmount();
}

TEST_F(OtherUser, CannotVoidTheStateUnderTheNameOfPgRewind) {
  const Path impostor = scratch_ / "pg_rewind";
  std::filesystem::copy_file("/bin/cat", impostor);
  ASSERT_TRUE(May({impostor, Control()}));
  EXPECT_EQ(mount_->Status().at("protected"), true);
  rig::RunOrThrow({{impostor, Control()}, rig::ClusterUser()});
  EXPECT_EQ(mount_->Status().at("protected"), false);
}

TEST_F(OtherUser, CannotEndTheDaemonWithAMountThatLooksLikeOneOfIts) {
  const Path point = scratch_ / "lookalike";
  create_directory(point);
  std::string source = rig::RunOrThrow({{"findmnt", "-no", "SOURCE", Xact()}});
  source.pop_back();
  // What fusermount3 would do for that user.
  const Descriptor device = OpenFile("/dev/fuse", O_RDWR);
  const std::string options = fmt::format("fd={},rootmode=40000,user_id={},group_id={}",
                                          device.get(), other_.uid, other_.gid);
  ASSERT_EQ(mount(source.c_str(), point.c_str(), "fuse.clogfs", 0, options.c_str()), 0);
  // The worker looks at the mounts between two clients.
  for (int i = 0; i < 2; ++i) EXPECT_EQ(Clogfs({"status"}).exit_code, 0);
  EXPECT_EQ(MountPoints().size(), 6U);
  mount_->Unmount();
  EXPECT_EQ(MountPoints(), std::vector<std::string>{point});
  umount2(point.c_str(), MNT_DETACH);
}

class StartedAsRoot : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }

  // Replaces `path` with a symlink, as the owner could.
  static void Link(const Path& path, const Path& target) {
    remove_all(path);
    rig::RunOrThrow({{"ln", "-s", target, path}, rig::ClusterUser()});
  }

  // A folder that only root may enter, with one file in it.
  Path RootsFolder() const {
    const Path folder = scratch_ / "roots";
    create_directory(folder);
    permissions(folder, perms::owner_all);
    WriteFile(folder / "0000", Bytes(kPageBytes, 's'));
    return folder;
  }
};

TEST_F(StartedAsRoot, ItMountsOnlyOverWhatTheOwnerOwns) {
  for (const Path& site : {Xact(), Folder(Slru::kMembers), Control(), data() / "global"}) {
    // Like /tmp, which the owner may write to and must not be able to cover.
    const Path shared = scratch_ / "shared";
    rename(site, shared);
    ASSERT_EQ(chown(shared.c_str(), 0, 0), 0);
    permissions(shared, perms::all);
    Link(site, shared);
    const Outcome outcome = Clogfs({"mount"});
    EXPECT_EQ(outcome.exit_code, 4) << site;
    EXPECT_TRUE(Mentions(outcome.err, "It belongs to UID 0"));
    ASSERT_TRUE(MountPoints().empty());
    remove(site);
    rename(shared, site);
    rig::GiveToClusterUser(site);
  }
}

TEST_F(StartedAsRoot, ItDoesNotOpenAWayThatIsClosedToTheOwner) {
  const Path hidden = RootsFolder() / "xact";
  rename(Xact(), hidden);
  Link(Xact(), hidden);
  EXPECT_TRUE(Mentions(Clogfs({"mount"}).err, "Permission denied"));
  EXPECT_TRUE(MountPoints().empty());
  const Outcome checked = Clogfs({"check"});
  EXPECT_NE(checked.exit_code, 0);
  EXPECT_TRUE(Mentions(checked.out + checked.err, "pg_xact"));
}

TEST_F(StartedAsRoot, ItWritesNothingThroughTheOwnersLinks) {
  const Path roots = RootsFolder();
  const Listing before = ListTree(roots);
  for (const char* name :
       {"daemon.log", "valid", "intent-log", "pgsql_tmp.catalog", "pgsql_tmp.trash",
        "pgsql_tmp.undo", "../pgsql_tmp", "../trash", "../catalog"}) {
    {
      const VisibleMount mount(data());
      ASSERT_TRUE(BecomesProtected(mount));
    }
    const Bytes sound = ReadFile(Xact() / "0000");
    FlipBit(Xact() / "0000", 100);
    const Path part = (Parts() / name).lexically_normal();
    Link(part, is_regular_file(part) ? roots / "0000" : roots);
    for (const auto& command : std::vector<std::vector<std::string>>{
             {"repair", "--apply"}, {"doctor"}, {"mount"}, {"check"}, {"unmount"}}) {
      Clogfs(command);
    }
    EXPECT_EQ(Differences(before, ListTree(roots)), "") << name;
    EXPECT_EQ(rig::RunOrThrow({{"find", data(), "-user", "root"}}), "") << name;
    remove_all(State());
    WriteFile(Xact() / "0000", sound);
  }
}

TEST_F(StartedAsRoot, ItsMountsHonourNoSetuidBitOrDeviceAndMakeNoFileOfRoots) {
  const VisibleMount mount(data());
  for (const std::string& point : MountPoints()) {
    struct statvfs flags {};
    ASSERT_EQ(statvfs(point.c_str(), &flags), 0);
    EXPECT_EQ(flags.f_flag & (ST_NOSUID | ST_NODEV), unsigned{ST_NOSUID | ST_NODEV}) << point;
  }
  EXPECT_EQ(ErrnoOf(chown((Xact() / "0000").c_str(), 0, 0)), EPERM);
}

}  // namespace
}  // namespace clogfs::test
