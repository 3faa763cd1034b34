// A NativeWatch through inotify, which also tells apart what others have changed.
//
// inotify does not say who acted. So clogfs announces each change of its own, and the events that
// arrive for that name meanwhile count as its own. Take reports them all the same.

#pragma once

#include <sys/inotify.h>

#include <array>
#include <atomic>
#include <functional>
#include <list>
#include <mutex>
#include <set>

#include "clogengine/host/native_watch.h"
#include "iosched/descriptor.h"

namespace clogfs {

struct OutsideChanges {
  std::map<Slru, std::set<std::string>> names;  // Directly in the directory, which itself is ".".
  bool incomplete = false;
};

class LinuxNativeWatch final : public NativeWatch {
 public:
  // The directories must be Linux ones.
  explicit LinuxNativeWatch(const NativeFiles& files);

  NativeChanges Take() override;
  std::string Mend() override;
  bool Works() const { return works_; }

  // The same for changes that were not announced, to any kind of file.
  OutsideChanges TakeOutsideChanges();
  // One of them is readable whenever there may be some.
  std::array<int, 2> Descriptors() const { return {works_ ? inotify_.get() : -1, news_.get()}; }
  // Whether a write shows at once, or only when its file is closed. The first costs each of our own
  // writes an event and two system calls.
  void HearWrites(bool hear);

  enum class Act : uint32_t { kWrite = IN_MODIFY, kClose = IN_CLOSE_WRITE, kAny = IN_ALL_EVENTS };
  // Runs `change`, which does that to those names.
  void AsOwn(Slru slru, std::initializer_list<std::string_view> names, Act act,
             const std::function<void()>& change);

 private:
  struct Announcement {
    Slru slru;
    std::initializer_list<std::string_view> names;
    Act act;
    bool heard = false;
  };

  int Watch(Slru slru, uint32_t events) const;
  // Hold the lock for these.
  void Drain();
  void Note(const inotify_event& event);
  bool TakeAsOwn(Slru slru, const std::string& name, uint32_t events);

  const NativeFiles files_;
  Descriptor inotify_;
  std::atomic<bool> works_ = false;
  const Descriptor news_;  // For outside changes that another thread has read from inotify.
  std::map<int, Slru> slrus_;
  std::atomic<bool> hears_writes_ = false;

  std::mutex mutex_;
  std::list<Announcement> announced_;
  // A close raises its event late if io_uring or a child process still has the file. These are
  // awaited only while writes are heard, when mistaking another's close for ours hides no write.
  std::multiset<std::pair<Slru, std::string>> late_closes_;
  // Sets, since nobody takes them while the daemon rests.
  std::set<SegmentId> renamed_;
  std::set<SegmentId> written_;
  bool incomplete_ = false;
  OutsideChanges outside_;
};

}  // namespace clogfs
