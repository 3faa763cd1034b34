#pragma once

#include <atomic>
#include <cstdint>

namespace clogfs {

// Since the worker started.
struct Counters {
  std::atomic<uint64_t> page_writes = 0;
  std::atomic<uint64_t> fsyncs_received = 0;
  std::atomic<uint64_t> fsyncs_deferred = 0;
  std::atomic<uint64_t> control_writes = 0;
  std::atomic<uint64_t> pages_healed = 0;
  std::atomic<uint64_t> adoptions = 0;
};

}  // namespace clogfs
