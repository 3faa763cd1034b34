// Random operations give the same results through a mount as in a plain directory.

#include <fcntl.h>
#include <fmt/format.h>
#include <rapidcheck.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

// RC_PARAMS in the environment takes its place, for a longer search.
constexpr const char* kSearch = "seed=1 max_success=30 max_size=200";

enum class Verb {
  kWrite,
  kAppend,
  kRead,
  kTruncate,
  kRename,
  kUnlink,
  kChmod,
  kSetTimes,
  kMakeFolder,
  kRemoveFolder,
  kSymlink,
  kList,
  kHoldOpen,
  kWriteHeld,
  kReadHeld,
  kTruncateHeld,
  kSyncHeld,
};

struct Operation {
  Verb verb;
  std::string name;
  std::string other_name;
  uint64_t offset;
  size_t size;
};

std::ostream& operator<<(std::ostream& out, const Operation& op) {
  return out << fmt::format("verb {} {} {} at {} size {}\n", static_cast<int>(op.verb), op.name,
                            op.other_name, op.offset, op.size);
}

rc::Gen<Operation> AnyOperation() {
  using rc::gen::element;
  const auto name = element<std::string>("0000", "0000", "0001", "0FFF", "1000", "000a", "sub",
                                         "sub/0000", "0001/x");
  const auto any_verb =
      rc::gen::cast<Verb>(rc::gen::inRange(0, static_cast<int>(Verb::kSyncHeld) + 1));
  const auto verb = rc::gen::weightedOneOf<Verb>({{1, rc::gen::just(Verb::kWrite)}, {3, any_verb}});
  const auto offset = element<uint64_t>(0, 0, 1, 4096, 8191, 8192, 16384, 20000, 100'000,
                                        kSegmentBytes - kPageBytes, kSegmentBytes, 300'000);
  const auto size = element<size_t>(1, 100, 8192, 8192, 8193, 16384, 140'000);
  return rc::gen::resize(rc::kNominalSize,
                         rc::gen::construct<Operation>(verb, name, name, offset, size));
}

std::string Said(long result) { return result < 0 ? strerror(errno) : std::to_string(result); }

std::string WriteTo(const Descriptor& file, const Operation& op, unsigned seed) {
  if (!file) return Said(-1);
  return Said(pwrite(file.get(), Noise(op.size, seed).data(), op.size, op.offset));
}

std::string ReadFrom(const Descriptor& file, const Operation& op) {
  Bytes bytes(op.size, '\0');
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) return Said(-1);
  const std::string count = Said(pread(file.get(), bytes.data(), op.size, op.offset));
  return fmt::format("{} of {}, hash {:x}", count, S_ISREG(status.st_mode) ? status.st_size : 0,
                     std::hash<Bytes>()(bytes));
}

std::string SetTimes(const Path& path, const Operation& op) {
  const timespec time{static_cast<time_t>(op.offset), static_cast<long>(op.size)};
  const std::array<timespec, 2> times = {time, time};
  struct stat status {};
  if (utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) != 0) return Said(-1);
  lstat(path.c_str(), &status);
  return fmt::format("{}.{}", status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

// Works in one folder, and describes what each operation returned.
class Performer {
 public:
  explicit Performer(Path folder) : folder_(std::move(folder)) {}

  std::string Perform(const Operation& op) {
    const Path path = folder_ / op.name;
    const auto opened = [&](int flags) { return Descriptor(open(path.c_str(), flags, 0600)); };
    errno = EBADF;  // For when nothing is held.
    switch (op.verb) {
      case Verb::kWrite:
        return WriteTo(opened(O_WRONLY | O_CREAT), op, ++writes_);
      case Verb::kAppend:
        return WriteTo(opened(O_WRONLY | O_APPEND), op, ++writes_);
      case Verb::kRead:
        return ReadFrom(opened(O_RDONLY), op);
      case Verb::kTruncate:
        return Said(truncate(path.c_str(), op.offset));
      case Verb::kRename:
        return Said(rename(path.c_str(), (folder_ / op.other_name).c_str()));
      case Verb::kUnlink:
        return Said(unlink(path.c_str()));
      case Verb::kChmod:
        return Said(chmod(path.c_str(), 0700 | (op.size & 077)));
      case Verb::kSetTimes:
        return SetTimes(path, op);
      case Verb::kMakeFolder:
        return Said(mkdir(path.c_str(), 0750));
      case Verb::kRemoveFolder:
        return Said(rmdir(path.c_str()));
      case Verb::kSymlink:
        return Said(symlink(op.other_name.c_str(), path.c_str()));
      case Verb::kList:
        return Differences({}, ListTree(folder_));
      case Verb::kHoldOpen:
        held_ = opened(O_RDWR | O_CREAT);
        return held_ ? "open" : "not open";
      case Verb::kWriteHeld:
        return WriteTo(held_, op, ++writes_);
      case Verb::kReadHeld:
        return ReadFrom(held_, op);
      case Verb::kTruncateHeld:
        return Said(ftruncate(held_.get(), op.offset));
      case Verb::kSyncHeld:
        return Said(fsync(held_.get()));
    }
    std::abort();
  }

 private:
  const Path folder_;
  Descriptor held_;
  unsigned writes_ = 0;
};

Listing ModificationTimes(const Path& folder) {
  Listing times;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_symlink()) continue;
    times[entry.path()] = std::to_string(entry.last_write_time().time_since_epoch().count());
  }
  return times;
}

// A new cluster needs none of its pages, so no mount is refused over what it holds.
constexpr Slru kUnused = Slru::kMembers;

class Model : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }

  void Compare(const std::vector<Operation>& operations) {
    const ScratchFolder plain(scratch_.path());
    remove_all(State());
    remove_all(Folder(kUnused));
    rig::MakeClusterFolder(Folder(kUnused));

    std::optional<VisibleMount> mount(data());
    {
      Performer reference(plain.path());
      Performer subject(Folder(kUnused));
      for (const Operation& op : operations)
        RC_ASSERT(subject.Perform(op) == reference.Perform(op));
    }
    const Listing expected = ListTree(plain.path());
    const Listing times = ModificationTimes(Folder(kUnused));
    const auto differences = [&] {
      return Differences(expected, ListTree(Folder(kUnused))) +
             Differences(times, ModificationTimes(Folder(kUnused)));
    };
    const std::string none;
    const std::string mounted = differences();
    RC_ASSERT(mounted == none);
    RC_ASSERT(mount->Count("pages_healed") == 0U);

    mount.reset();
    RC_ASSERT(MountPoints().empty());
    const std::string native = differences();
    RC_ASSERT(native == none);

    mount.emplace(data());
    const std::string remounted = differences();
    RC_ASSERT(remounted == none);
    RC_ASSERT(mount->Count("adoptions") == 0U);
    RC_ASSERT(mount->Count("pages_healed") == 0U);
  }
};

TEST_F(Model, AMountBehavesLikeAPlainDirectoryAndLeavesTheSameFiles) {
  setenv("RC_PARAMS", kSearch, /*replace=*/0);
  EXPECT_TRUE(
      rc::check([this] { Compare(*rc::gen::container<std::vector<Operation>>(AnyOperation())); }));
}

}  // namespace
}  // namespace clogfs::test
