// A daemon that has had no request for a while dozes: it keeps one thread for each connection, and
// looks around less often. It dozes only with nothing unsynced, and any request or change wakes it
// before that is acted on.

#pragma once

#include <sys/eventfd.h>

#include <atomic>

#include "clogengine/base/doorbell.h"
#include "iosched/descriptor.h"

namespace clogfs {

class Doze {
 public:
  static constexpr std::chrono::seconds kAfter{15};
  static constexpr std::chrono::milliseconds kTick{5000};

  // `background` is rung at a waking.
  explicit Doze(Doorbell& background) : background_(background) {}

  bool IsOn() const { return is_on_; }
  void Begin() {
    const std::lock_guard lock(mutex_);
    eventfd_t ignored = 0;
    eventfd_read(woken_.get(), &ignored);
    is_on_ = true;
  }
  void Wake() {
    if (!is_on_) return;
    const std::lock_guard lock(mutex_);
    is_on_ = false;
    eventfd_write(woken_.get(), 1);
    background_.Ring();
  }

  // For a poll that otherwise lasts `tick`: one more descriptor, and the timeout.
  std::pair<int, int> PollFor(std::chrono::milliseconds tick) const {
    return is_on_ ? std::pair(woken_.get(), static_cast<int>(kTick.count()))
                  : std::pair(-1, static_cast<int>(tick.count()));
  }

 private:
  Doorbell& background_;
  const Descriptor woken_{Checked(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "create an eventfd")};
  std::mutex mutex_;
  std::atomic<bool> is_on_ = false;
};

}  // namespace clogfs
