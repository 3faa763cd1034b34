// Offers the recorded files through FUSE.

#pragma once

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

 private:
  class Requests;

  std::mutex mutex_;
  RecordedFiles files_;
  const std::function<void()> before_a_mark_;
};

}  // namespace clogfs::crash
