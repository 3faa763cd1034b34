#include "clogengine/host/linux_native_watch.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

constexpr uint32_t kRenamings = IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO;
// Not IN_MODIFY: each of a busy server's writes would raise it, and the queue would overflow.
constexpr uint32_t kEvents = kRenamings | IN_CLOSE_WRITE | IN_CREATE | IN_ATTRIB;

}  // namespace

LinuxNativeWatch::LinuxNativeWatch(const NativeFiles& files)
    : files_(files), news_(Checked(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "create an eventfd")) {
  LinuxNativeWatch::Mend();
  incomplete_ = outside_.incomplete = false;
}

std::string LinuxNativeWatch::Mend() {
  const std::lock_guard lock(mutex_);
  if (works_) return {};
  if (!inotify_) inotify_ = Descriptor(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  for (const auto& [slru, directory] : files_.slrus) {
    const int watch = inotify_ ? Watch(slru, hears_writes_ ? kEvents | IN_MODIFY : kEvents) : -1;
    if (watch < 0) {
      return std::string("inotify cannot watch the files (") + strerror(errno) +
             "); raise the sysctl fs.inotify.max_user_instances or fs.inotify.max_user_watches";
    }
    slrus_[watch] = slru;
  }
  works_ = incomplete_ = outside_.incomplete = true;
  return {};
}

int LinuxNativeWatch::Watch(Slru slru, uint32_t events) const {
  // The directory's own path leads into our mount.
  return inotify_add_watch(inotify_.get(), ProcPathOf(*files_.slrus.at(slru)).c_str(), events);
}

void LinuxNativeWatch::HearWrites(bool hear) {
  const std::lock_guard lock(mutex_);
  if (hears_writes_.exchange(hear) == hear || !works_) return;
  late_closes_.clear();
  for (const auto& [slru, directory] : files_.slrus) {
    Watch(slru, hear ? IN_MASK_ADD | IN_MODIFY : kEvents);
  }
}

NativeChanges LinuxNativeWatch::Take() {
  const std::lock_guard lock(mutex_);
  Drain();
  NativeChanges changes{.renamed = {renamed_.begin(), renamed_.end()},
                        .written = {written_.begin(), written_.end()},
                        .incomplete = std::exchange(incomplete_, false) || !works_};
  renamed_.clear();
  written_.clear();
  return changes;
}

OutsideChanges LinuxNativeWatch::TakeOutsideChanges() {
  const std::lock_guard lock(mutex_);
  Drain();
  eventfd_t ignored = 0;
  eventfd_read(news_.get(), &ignored);
  return std::exchange(outside_, {});
}

void LinuxNativeWatch::AsOwn(Slru slru, std::initializer_list<std::string_view> names, Act act,
                             const std::function<void()>& change) {
  if (act == Act::kWrite && !hears_writes_) return change();
  std::unique_lock lock(mutex_);
  Drain();
  const auto announcement = announced_.insert(announced_.end(), {slru, names, act});
  lock.unlock();
  const std::shared_ptr<void> at_the_end(nullptr, [&](void*) {
    lock.lock();
    Drain();
    if (act == Act::kClose && !announcement->heard && hears_writes_) {
      for (const std::string_view name : names) late_closes_.emplace(slru, name);
    }
    announced_.erase(announcement);
  });
  change();
}

void LinuxNativeWatch::Drain() {
  alignas(inotify_event) std::array<char, 4 * kKiB> buffer;
  for (ssize_t size = 0; (size = read(inotify_.get(), buffer.data(), buffer.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto& event = *reinterpret_cast<const inotify_event*>(&buffer.at(at));
      Note(event);
      at += sizeof event + event.len;
    }
  }
}

void LinuxNativeWatch::Note(const inotify_event& event) {
  if ((event.mask & IN_Q_OVERFLOW) != 0) {
    incomplete_ = outside_.incomplete = true;
  } else {
    const Slru slru = slrus_.at(event.wd);
    const std::string name = event.len > 0 ? event.name : ".";
    if (const std::optional<SegmentId> segment = ParseSegmentName(slru, name)) {
      if ((event.mask & kRenamings) != 0) renamed_.insert(*segment);
      if ((event.mask & IN_CLOSE_WRITE) != 0) written_.insert(*segment);
    }
    if (TakeAsOwn(slru, name, event.mask)) return;
    outside_.names[slru].insert(name);
  }
  eventfd_write(news_.get(), 1);
}

bool LinuxNativeWatch::TakeAsOwn(Slru slru, const std::string& name, uint32_t events) {
  for (Announcement& own : announced_) {
    if (own.slru == slru && (static_cast<uint32_t>(own.act) & events) != 0 &&
        std::find(own.names.begin(), own.names.end(), name) != own.names.end()) {
      own.heard = true;
      return true;
    }
  }
  return (events & IN_CLOSE_WRITE) != 0 && late_closes_.extract({slru, name});
}

std::unique_ptr<NativeWatch> MakeLinuxNativeWatch(const NativeFiles& files) {
  return std::make_unique<LinuxNativeWatch>(files);
}

}  // namespace clogfs
