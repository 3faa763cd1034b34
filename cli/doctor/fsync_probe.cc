#include "cli/doctor/fsync_probe.h"

#include <unistd.h>

#include <csignal>
#include <random>
#include <thread>

#include "fusefs/mounts/mount_table.h"
#include "iosched/linux_disk.h"

namespace clogfs::doctor {
namespace {

constexpr std::chrono::seconds kLongestProbe(2);

// The file needs a name: btrfs does not really sync one that has none. Backup tools skip this
// prefix, and signals wait until the name has gone.
class ProbeFile {
 public:
  explicit ProbeFile(const std::string& folder)
      : folder_(OpenLinuxDirectory(folder)),
        name_("pgsql_tmp.clogfs.probe." + std::to_string(getpid())) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &signals_);
  }
  ProbeFile(const ProbeFile&) = delete;
  ProbeFile& operator=(const ProbeFile&) = delete;
  ~ProbeFile() {
    unlinkat(DescriptorOf({folder_.get(), SyncTarget::Kind::kDirectory}), name_.c_str(), 0);
    pthread_sigmask(SIG_SETMASK, &signals_, nullptr);
  }

  std::unique_ptr<File> Create() { return folder_->Create(name_, S_IRUSR | S_IWUSR); }

 private:
  const std::unique_ptr<Directory> folder_;
  const std::string name_;
  sigset_t signals_{};
};

// global/, unless pg_xact has a filesystem of its own that can be reached.
std::string FolderToProbe(const DataDirectory& data) {
  const std::string global = data.PathOf("global");
  const std::string xact = data.PathOf(SlruPath(Slru::kXact, data.version));
  FileStatus one{};
  FileStatus other{};
  const bool apart = MountTable(data).List().empty() && stat(global.c_str(), &one) == 0 &&
                     stat(xact.c_str(), &other) == 0 && one.st_dev != other.st_dev;
  return apart ? xact : global;
}

}  // namespace

FsyncTimes ProbeFsync(const DataDirectory& data) {
  using std::chrono::steady_clock;
  Bytes page(kPageBytes, '\0');
  std::ranges::generate(page, std::minstd_rand());  // Some filesystems do not store zeros.

  ProbeFile probe(FolderToProbe(data));
  const std::unique_ptr<File> file = probe.Create();
  const auto deadline = steady_clock::now() + kLongestProbe;
  std::vector<Seconds> times;
  do {
    file->Write(times.size() * kPageBytes, page);
    const auto start = steady_clock::now();
    if (const std::error_code error = SyncDirectly({file.get()}, false)) {
      throw std::system_error(error, "could not fsync a test file");
    }
    times.emplace_back(steady_clock::now() - start);
    // Back to back, each would queue behind the server's fsync that the last had held up.
    std::this_thread::sleep_for(std::min<Seconds>(times.back(), kLongestProbe / 20.0));
  } while (times.size() < kPagesPerSegment && steady_clock::now() < deadline);
  std::ranges::sort(times);
  return {times[times.size() / 2],
          times.back(),
          times.size(),
          {times[times.size() / 4], times[times.size() * 3 / 4]}};
}

}  // namespace clogfs::doctor
