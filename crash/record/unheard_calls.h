// What FUSE is never told: sync and syncfs, and stores to a shared mapping.

#pragma once

#include <functional>
#include <semaphore>

#include "crash/trace/trace_writer.h"
#include "iosched/descriptor.h"

namespace clogfs::crash {

// Its threads last until the process exits.
class UnheardCalls {
 public:
  // From here on, the calling thread and whatever it starts have their sync and syncfs recorded.
  // syncfs only begins the writeback on FUSE, so `await_writeback` follows each.
  UnheardCalls(TraceWriter& trace, std::function<void()> await_writeback);
  ~UnheardCalls() = delete;

  // Has the kernel write out what was stored to mappings. For any thread, one of the filesystem's
  // too.
  void FlushMappings();

 private:
  void Flush();
  void AnswerSyncs(const Descriptor& listener);

  TraceWriter& trace_;
  const std::function<void()> await_writeback_;
  std::mutex asking_;
  std::binary_semaphore asked_{0};
  std::binary_semaphore flushed_{0};
};

}  // namespace clogfs::crash
