// One FUSE connection and the threads that serve it.

#pragma once

#include <fuse_lowlevel.h>

#include <atomic>

#include "iosched/descriptor.h"
#include "iosched/disk.h"

namespace clogfs {

// A thread that waits for a request can be woken only by the connection's end, and a copy of the
// mount in another namespace puts that off for ever. So a Session lasts until its process exits.
class Session {
 public:
  Session(Descriptor device, const fuse_lowlevel_ops& operations, void* user_data);
  ~Session() = delete;

  // Answers the kernel's INIT, and keeps it in `init_request`. The kernel sends it only once, so a
  // later worker takes it from there. Call this before Start, or not at all.
  void Greet(File& init_request);
  // The name is for ps, top and debuggers.
  void Start(const char* thread_name);
  // For the lab's filesystems, which need no keeper.
  static void MountAndStart(const std::string& path, const std::string& options,
                            const fuse_lowlevel_ops& operations, void* user_data);

  fuse_session* get() const { return session_; }
  // Whether the kernel has closed the connection.
  bool Ended() const { return ended_; }
  bool Busy() const { return answering_ > 0; }
  uint64_t requests() const { return requests_; }

  // Inside a handler: whether a worker that has died may have acted on this request.
  static bool RequestIsRepeated();

 private:
  void Serve();

  fuse_session* session_;
  std::atomic<bool> ended_ = false;
  std::atomic<uint64_t> requests_ = 0;
  std::atomic<int> answering_ = 0;
};

}  // namespace clogfs
