// Seeded damage to real files, RocksDB's among them, found by a real mount. The simulation does far
// more of this, but its catalog is not RocksDB. Each round of --gtest_repeat takes new seeds.

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <iostream>

#include "clogengine/base/problem.h"
#include "rig/dice.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

constexpr int kDamages = 40;
constexpr PageNumber kPages = 4;
constexpr uint64_t kLogBytesInUse = 3 * kPageBytes;

// Flips a bit of, zeroes a part of, shortens or removes a file, at an offset from `from` on.
std::string Damage(const Path& file, uint64_t from, uint64_t bytes, rig::Dice& dice) {
  const uint64_t offset = from + dice.Between(0, bytes - 1);
  const uint64_t way = dice.Between(0, 5);
  if (way <= 2) FlipBit(file, offset);
  if (way == 3) WriteAt(file, offset, Bytes(std::min(4 * kKiB, from + bytes - offset), '\0'));
  if (way == 4) resize_file(file, offset);
  if (way == 5) remove(file);
  constexpr std::array kWays = {"flipped", "flipped", "flipped", "zeroed", "cut", "removed"};
  return fmt::format("{} {} at {}; ", file.filename().native(), kWays.at(way), offset);
}

// Not only at mount: a damaged table file also fails RocksDB's next compaction.
bool GaveUp(const Mount& mount) {
  const nlohmann::json status = mount.Status();
  return status.at("adoptions") > 0 || status.at("protected") == false;
}

class SeededDamage : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }

  // Each mount moves the last one's writes into a table file. The last one's stay in the log.
  void Protect() {
    unsigned noise = 0;
    for (const char* name : {"0001", "0002", "0003"}) {
      truth_[name] = Noise(kPages * kPageBytes, ++noise);
      WriteFile(Xact() / name, truth_[name]);
      rig::GiveToClusterUser(Xact() / name);
    }
    for (PageNumber page = 0; page < 3; ++page) {
      const VisibleMount mount(data(), {"--log-mib", "4"});
      ASSERT_TRUE(BecomesProtected(mount));
      for (auto& [name, content] : truth_) {
        last_page_ = Noise(kPageBytes, ++noise);
        content.replace(page * kPageBytes, kPageBytes, last_page_);
        WriteAt(Xact() / name, page * kPageBytes, last_page_);
      }
    }
    rig::RunOrThrow({{"cp", "-a", data(), scratch_ / "protected"}});
  }

  std::string DamageCatalog(rig::Dice& dice) {
    std::vector<Path> files;
    for (const std::string& name : NamesIn(Parts() / "pgsql_tmp.catalog")) {
      const Path file = Parts() / "pgsql_tmp.catalog" / name;
      if (file_size(file) > 0) files.insert(files.end(), name.ends_with(".sst") ? 3 : 1, file);
    }
    const Path file = files.at(dice.Between(0, files.size() - 1));
    return Damage(file, 0, file_size(file), dice);
  }

  void DamageCopyOf(ByteView page) {
    for (const std::string& name : NamesIn(Parts() / "pgsql_tmp.catalog")) {
      const Path file = Parts() / "pgsql_tmp.catalog" / name;
      const size_t offset = ReadFile(file).find(page);
      if (offset != Bytes::npos) FlipBit(file, offset);
    }
  }

  std::string DamageLog(rig::Dice& dice) {
    const Path log = Parts() / "intent-log";
    const uint64_t end = ReadFile(log).find(last_page_) + kPageBytes;
    return Damage(log, end - kLogBytesInUse, kLogBytesInUse, dice);
  }

  // Returns the pages that are refused. A short read fails a server just as EIO does, and is what a
  // cut file gives once the state is gone. ENOENT does not: a server may take it for zeros.
  std::map<std::string, PageSet> ReadEverything() {
    std::map<std::string, PageSet> refused;
    for (const auto& [name, content] : truth_) {
      const Descriptor file(open((Xact() / name).c_str(), O_RDONLY | O_CLOEXEC));
      const int open_error = ErrnoOf(file.get());
      for (PageNumber page = 0; page < kPages; ++page) {
        Bytes served(kPageBytes, '\0');
        const ssize_t size = pread(file.get(), served.data(), kPageBytes, page * kPageBytes);
        const bool is_short = size >= 0 && static_cast<size_t>(size) < kPageBytes;
        if (is_short || (open_error != 0 ? open_error : ErrnoOf(size)) == EIO) {
          refused[name].set(page);
          continue;
        }
        EXPECT_TRUE(size > 0 && served == PageOf(content, page))
            << "page " << page << " of " << name;
      }
    }
    return refused;
  }

  std::map<std::string, Bytes> Contents() {
    std::map<std::string, Bytes> contents;
    for (const auto& [name, content] : truth_) {
      contents[name] = exists(Xact() / name) ? ReadFile(Xact() / name) : "";
    }
    return contents;
  }

  // Only a damaged page may be refused, and it then stays as it was. A sound one always does.
  void ExpectNoHarm(const std::map<std::string, Bytes>& found,
                    std::map<std::string, PageSet> refused) {
    for (const auto& [name, content] : Contents()) {
      for (PageNumber page = 0; page < kPages; ++page) {
        SCOPED_TRACE(fmt::format("page {} of {}", page, name));
        const ByteView before = PageOf(found.at(name), page);
        const ByteView right = PageOf(truth_.at(name), page);
        const ByteView now = PageOf(content, page);
        EXPECT_FALSE(refused[name][page] && before == right);
        EXPECT_TRUE(now == before || (now == right && !refused[name][page]));
      }
    }
  }

  void Restore() {
    remove_all(data());
    rig::RunOrThrow({{"cp", "-a", scratch_ / "protected", data()}});
  }

  std::string Trial(uint64_t seed) {
    Restore();
    rig::Dice dice(seed);
    const bool native = seed % 4 < 2;
    const bool state = seed % 4 > 0;
    std::string done = fmt::format("seed {}: ", seed);
    const std::string victim = fmt::format("000{}", dice.Between(1, 3));
    if (native) done += Damage(Xact() / victim, 0, kPages * kPageBytes, dice);
    if (state) done += seed % 4 == 3 ? DamageLog(dice) : DamageCatalog(dice);
    SCOPED_TRACE(done);
    return Judge(victim, native, state);
  }

  // The log is whole whenever a native file is damaged, and has the checksum of every page. So
  // nothing excuses a wrong page.
  std::string Judge(const std::string& victim, bool native, bool state) {
    const std::map<std::string, Bytes> found = Contents();
    std::optional<VisibleMount> mounted;
    try {
      mounted.emplace(data(), std::vector<std::string>{"--log-mib", "4"});
    } catch (const Problem& refusal) {
      EXPECT_TRUE(native && state) << refusal.detail();
      EXPECT_TRUE(Mentions(refusal.detail(), victim));
      ExpectNoHarm(found, {});
      return "not mounted";
    }
    Mount& mount = *mounted;
    const std::map<std::string, PageSet> refused = ReadEverything();
    EXPECT_TRUE(Eventually([&] { return mount.Count("scrub_passes") > 0; }));
    const bool adopted = GaveUp(mount);
    EXPECT_EQ(mount.Count("pages_lost") > 0, !refused.empty());
    mount.Unmount();
    EXPECT_TRUE(state || !adopted);
    EXPECT_TRUE(refused.empty() || (native && state));
    ExpectNoHarm(found, refused);
    if (!refused.empty()) return "refused";
    EXPECT_TRUE(Contents() == truth_);
    if (adopted && !native) return "adopted";
    if (!truth_[victim].starts_with(found.at(victim))) {
      EXPECT_TRUE(Trashed("displaced") == std::vector{found.at(victim)});
    }
    return native ? "healed" : "mended or harmless";
  }

  std::map<std::string, Bytes> truth_;
  Bytes last_page_;
};

TEST_F(SeededDamage, NoRecordedPageIsServedWrongAndNoGoodPageIsRolledBack) {
  ASSERT_NO_FATAL_FAILURE(Protect());
  static uint64_t last_seed = 0;
  static std::map<std::string, int> verdicts;
  for (int damage = 0; damage < kDamages; ++damage) ++verdicts[Trial(++last_seed)];
  std::cout << "So far: " << testing::PrintToString(verdicts) << "\n";
  for (const char* verdict : {"healed", "mended or harmless", "adopted"}) {
    EXPECT_GT(verdicts[verdict], 0) << verdict;
  }
}

// Only one seed in 150 hits the same page on both sides.
TEST_F(SeededDamage, APageThatIsLostOnBothSidesIsRefusedAndLeftAsItIs) {
  ASSERT_NO_FATAL_FAILURE(Protect());
  for (const bool cut : {false, true}) {
    SCOPED_TRACE(cut ? "cut" : "flipped");
    Restore();
    DamageCopyOf(PageOf(truth_["0002"], 1));
    cut ? resize_file(Xact() / "0002", kPageBytes) : FlipBit(Xact() / "0002", kPageBytes);
    EXPECT_EQ(Judge("0002", true, true), "refused");
  }
}

}  // namespace
}  // namespace clogfs::test
