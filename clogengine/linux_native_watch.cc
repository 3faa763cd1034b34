#include <sys/inotify.h>
#include <unistd.h>

#include <cstring>

#include "clogengine/native_watch.h"
#include "clogengine/problem.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

// Not IN_MODIFY: each of our own writes would raise it, and the queue would overflow.
constexpr uint32_t kEvents = IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO | IN_CLOSE_WRITE;

int Granted(int result) {
  if (result >= 0) return result;
  throw Problem("cannot watch the native files", std::string(strerror(errno)) + ".",
                "Raise the sysctl fs.inotify.max_user_instances or fs.inotify.max_user_watches.");
}

class LinuxNativeWatch final : public NativeWatch {
 public:
  explicit LinuxNativeWatch(const NativeFiles& files)
      : inotify_(Granted(inotify_init1(IN_NONBLOCK | IN_CLOEXEC))) {
    for (const auto& [slru, directory] : files.slrus) {
      // The directory's own path leads into our mount.
      const std::string beneath = ProcPathOf(*directory);
      slrus_[Granted(inotify_add_watch(inotify_.get(), beneath.c_str(), kEvents))] = slru;
    }
  }

  NativeChanges Take() override {
    NativeChanges changes;
    alignas(inotify_event) std::array<char, 4 * kKiB> buffer;
    for (ssize_t size = 0; (size = read(inotify_.get(), buffer.data(), buffer.size())) > 0;) {
      for (ssize_t at = 0; at < size;) {
        const auto& event = *reinterpret_cast<const inotify_event*>(&buffer.at(at));
        Add(event, changes);
        at += sizeof event + event.len;
      }
    }
    return changes;
  }

 private:
  void Add(const inotify_event& event, NativeChanges& changes) const {
    changes.incomplete |= (event.mask & IN_Q_OVERFLOW) != 0;
    if (event.len == 0) return;
    const std::optional<SegmentId> segment = ParseSegmentName(slrus_.at(event.wd), event.name);
    if (!segment) return;
    ((event.mask & IN_CLOSE_WRITE) != 0 ? changes.written : changes.renamed).push_back(*segment);
  }

  const Descriptor inotify_;
  std::map<int, Slru> slrus_;
};

}  // namespace

std::unique_ptr<NativeWatch> MakeLinuxNativeWatch(const NativeFiles& files) {
  return std::make_unique<LinuxNativeWatch>(files);
}

}  // namespace clogfs
