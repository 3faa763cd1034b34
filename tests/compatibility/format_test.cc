// The state folder of format 1 that README.md describes, under today's program.

#include <fmt/core.h>

#include "clogengine/state/catalog.h"
#include "clogengine/state/state_folder.h"
#include "clogengine/state/trash.h"
#include "iosched/linux_disk.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

using Files = std::map<std::string, Bytes>;

// One page for each digit, which is its version.
Bytes Pages(const std::string& file, const std::string& versions) {
  Bytes content;
  for (size_t page = 0; page < versions.size(); ++page) {
    const size_t end = content.size() + 8192;
    while (content.size() < end) {
      content += fmt::format("{} page {} version {}\n", file, page, versions[page]);
    }
    content.resize(end);
  }
  return content;
}

Bytes Spoilt(Bytes content) { return content.replace(0, 6, "spoilt"); }

Files ArchivedSegments() {
  Files files = {{"pg_xact/0000", "1212"},
                 {"pg_commit_ts/0001", "22"},
                 {"pg_commit_ts/28027", std::string(32, '1')},
                 {"pg_multixact/offsets/0000", "11"},
                 {"pg_multixact/members/0000", "1"},
                 {"pg_multixact/members/0102", "1"}};
  for (auto& [file, content] : files) content = Pages(file, content);
  files.at("pg_commit_ts/0001").resize(8192 + 100);
  return files;
}

class FormatOne : public testing::Test {
 protected:
  FormatOne() {
    rig::MakeClusterFolder(data_);
    rig::RunOrThrow({{"tar", "-C", data_, "-xf", kArchive}});
    const rig::User user = rig::ClusterUser();
    rig::RunOrThrow({{"chown", "-R", fmt::format("{}:{}", user.uid, user.gid), data_}});
  }

  Outcome Clogfs(std::vector<std::string> command) const {
    command.insert(command.begin(), rig::ClogfsBinary());
    command.insert(command.end(), {"-D", data_});
    return rig::Run({command});
  }

  int PagesVerified() const {
    return nlohmann::json::parse(Clogfs({"check", "--format", "json"}).out).at("pages_verified");
  }

  void ExpectSegments(const Files& expected) const {
    Files found;
    for (const std::string folder :
         {"pg_xact/", "pg_commit_ts/", "pg_multixact/offsets/", "pg_multixact/members/"}) {
      for (const std::string& name : NamesIn(data_ / folder)) {
        found[folder + name] = ReadFile(data_ / folder / name);
        EXPECT_TRUE(expected.contains(folder + name)) << folder << name << " should not exist";
      }
    }
    for (const auto& [file, content] : expected) EXPECT_TRUE(found[file] == content) << file;
  }

  static constexpr const char* kArchive = CLOGFS_SOURCE_DIR "/tests/compatibility/format-1.tar.xz";
  const ScratchFolder scratch_{SandboxFolder()};
  const Path data_ = scratch_ / "data";
  const Path state_ = data_ / "global/pgsql_tmp.clogfs";
};

TEST_F(FormatOne, TheCatalogAloneIsBehindTheLog) {
  const Catalog catalog(
      RocksDbOpener(data_)("global/pgsql_tmp.clogfs/catalog", StoreAccess::kRead));
  EXPECT_EQ(catalog.Head().epoch, 3U);
  EXPECT_EQ(catalog.Head().applied, 4181758U);
  EXPECT_TRUE(catalog.Page({{Slru::kXact, 0}, 1}) == Pages("pg_xact/0000", "11").substr(8192));
  EXPECT_TRUE(catalog.Segments().contains({Slru::kXact, 0xFFF}));
  EXPECT_FALSE(catalog.Segments().contains({Slru::kCommitTs, 1}));
  EXPECT_NE(catalog.Control().images.at(0), ReadFile(data_ / "global/pg_control"));
}

TEST_F(FormatOne, EveryPageComesBackWhenAllSegmentsAreDeleted) {
  const Files segments = ArchivedSegments();
  // The second mount finds in the catalog what the first found in the log.
  for (int round = 0; round < 2; ++round) {
    for (const auto& [file, content] : segments) ASSERT_TRUE(remove(data_ / file));
    VisibleMount mount(data_);
    EXPECT_EQ(mount.Count("adoptions"), 0U) << mount.said();
    EXPECT_EQ(mount.Count("pages_healed"), 42U);
    mount.Unmount();
    ExpectSegments(segments);
  }
}

TEST_F(FormatOne, EveryPageIsVerifiedAndHealed) {
  const Files segments = ArchivedSegments();
  EXPECT_EQ(PagesVerified(), 41) << "all that are whole";
  for (const auto& [file, content] : segments) {
    for (size_t at = 50; at < content.size(); at += 8192) FlipBit(data_ / file, at);
  }
  VisibleMount mount(data_);
  ExpectSegments(segments);
  EXPECT_EQ(mount.Count("pages_healed"), 42U);
  mount.Unmount();
  ExpectSegments(segments);
}

// Without a mount, which would prune entries as old as these.
TEST_F(FormatOne, TheTrashIsListed) {
  const std::vector<TrashEntry> trash = ListTrash(*OpenLinuxDirectory(data_ / "global"), {1500});
  ASSERT_EQ(trash.size(), 4U);
  using Kind = TrashEntry::Kind;
  const auto expect = [&](const TrashEntry& entry, Kind kind, SegmentId id, const Bytes& content) {
    EXPECT_EQ(entry.kind, kind) << entry.path;
    EXPECT_EQ(entry.segment, id) << entry.path;
    EXPECT_TRUE(ReadFile(data_ / "global" / entry.path) == content) << entry.path;
  };
  expect(trash[0], Kind::kRemoved, {Slru::kXact, 0xFFF}, Pages("pg_xact/0FFF", "1"));
  expect(trash[1], Kind::kRemoved, {Slru::kXact, 0xFFE}, Pages("pg_xact/0FFE", "1"));
  expect(trash[2], Kind::kDisplaced, {Slru::kMembers, 0x102},
         Spoilt(Pages("pg_multixact/members/0102", "1")));
  ASSERT_EQ(trash[3].kind, Kind::kCatalog);
  const Catalog old(RocksDbOpener(data_)("global/" + trash[3].path, StoreAccess::kRead));
  EXPECT_TRUE(old.Page({{Slru::kXact, 0xFFE}, 0}) == Pages("pg_xact/0FFE", "1"));
}

TEST_F(FormatOne, TheLastRepairCanBeUndone) {
  const Outcome undo = Clogfs({"repair", "--undo", "--apply"});
  EXPECT_EQ(undo.exit_code, 0) << undo.out << undo.err;
  Files before = ArchivedSegments();
  before.erase("pg_multixact/members/0000");
  before["pg_multixact/offsets/0000"] = Spoilt(before["pg_multixact/offsets/0000"]);
  ExpectSegments(before);
}

// Barman's cloud backup takes the files of each folder that lacks the prefix, wherever that is.
// WAL-G and pg_probackup take all that is not within a folder of exactly that name.
TEST_F(FormatOne, OnceMountedItIsLeftOutOfEveryKindOfBackup) {
  const auto backed_up = [&] {
    std::vector<Path> files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(state_)) {
      const Path& path = entry.path();
      const bool skipped = path.parent_path().filename().native().starts_with("pgsql_tmp") &&
                           path.native().find("/pgsql_tmp/") != std::string::npos;
      if (!entry.is_directory() && !skipped) files.push_back(path);
    }
    return files;
  };
  EXPECT_FALSE(backed_up().empty());
  VisibleMount mount(data_, {"--trash-days", "3650"});
  EXPECT_EQ(mount.Count("adoptions"), 0U);
  EXPECT_TRUE(exists(Path(mount.Status().at("log_file").get<std::string>())));
  mount.Unmount();
  EXPECT_EQ(backed_up(), std::vector<Path>());
  EXPECT_EQ(ListTrash(*OpenLinuxDirectory(data_ / "global"), {1500}).size(), 4U);

  EXPECT_EQ(Clogfs({"repair", "--undo", "--apply"}).exit_code, 0);
  EXPECT_EQ(VisibleMount(data_, {"--allow-damage"}).Count("adoptions"), 1U);
  EXPECT_EQ(backed_up(), std::vector<Path>());
}

TEST_F(FormatOne, ALogThatEndsBeforeItsNotedPositionIsNotReplayed) {
  FlipBit(state_ / "intent-log", 4207613 - 4 * kMiB);  // In the last record.
  EXPECT_EQ(VisibleMount(data_).Count("adoptions"), 1U);
}

TEST_F(FormatOne, OnceCalledALaterFormatIsNeitherUsedNorChanged) {
  WriteFile(state_ / "format", "2\n");
  FlipBit(data_ / "pg_xact/0000", 0);
  const Listing before = ListTree(data_);
  using Words = std::vector<std::string>;
  for (const Words& command :
       {Words{"mount"}, Words{"repair", "--apply"}, Words{"repair", "--accept", "--apply"},
        Words{"repair", "--undo", "--apply"}}) {
    EXPECT_EQ(Clogfs(command).exit_code, 1) << testing::PrintToString(command);
  }
  EXPECT_EQ(PagesVerified(), 0);
  EXPECT_EQ(Differences(before, ListTree(data_)), "");
}

}  // namespace
}  // namespace clogfs::test
