// Keeps the kernel's caches true to the native files. It has them dropped for each file that
// someone changes beneath the mounts, and for all when cache_policy.h stops allowing them.

#pragma once

#include <atomic>

#include "clogengine/engine.h"
#include "clogengine/host/linux_native_watch.h"
#include "fusefs/fs/cache_dropper.h"
#include "fusefs/fs/cache_policy.h"
#include "fusefs/fs/doze.h"

namespace clogfs {

class CacheWarden {
 public:
  // Make it before the first request is served.
  CacheWarden(Engine& engine, LinuxNativeWatch& watch, CacheDropper& dropper, Doze& doze,
              const Handover& handover);

  // For a thread of its own.
  [[noreturn]] void Run();

  // Call it before looking at the file. If it says no, it has also had the engine let go of a file
  // that no longer has this name.
  bool MayCache(Slru slru, const std::string& path);
  bool IsBlind() const { return Situation().blind; }

 private:
  CacheSituation Situation() const;
  CacheSubject SubjectAt(Slru slru, const std::string& path) const;
  void Step();
  void Wait() const;

  Engine& engine_;
  LinuxNativeWatch& watch_;
  CacheDropper& dropper_;
  Doze& doze_;
  const Handover& handover_;
  std::atomic<bool> changed_from_outside_ = false;
  // As of the last step.
  bool allowed_caching_ = true;
  pid_t gated_server_ = 0;
};

}  // namespace clogfs
