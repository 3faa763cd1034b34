// Offers the recorded files through FUSE.

#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "crash/record/recorded_files.h"

namespace clogfs::crash {

// It serves from other threads until the process exits.
class RecordingFs {
 public:
  // The content goes into `scratch`. `before_a_mark` is called before each write to $CRASH_MARKS,
  // with no lock held.
  RecordingFs(TraceWriter& trace, const rig::Path& scratch, rig::User owner,
              std::function<void()> before_a_mark);
  ~RecordingFs() = delete;

  uint64_t MostBytes();
  // Returns once all that the kernel has begun to write back is recorded. For one caller at a time.
  void AwaitWriteback();

 private:
  class Requests;

  void MeetEveryThread();
  // The caller counts as being at the meeting meanwhile.
  void Idle(const std::function<void()>& wait);

  std::mutex mutex_;
  RecordedFiles files_;
  uint64_t writebacks_ = 0;
  std::condition_variable meeting_;
  bool is_meeting_ = false;
  size_t idle_threads_ = 0;
  const std::function<void()> before_a_mark_;
};

}  // namespace clogfs::crash
