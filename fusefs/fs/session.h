// One FUSE connection and the threads that serve it.
#pragma once

#include <fuse_lowlevel.h>
#include <pthread.h>

#include <atomic>
#include <bitset>
#include <string>

#include "clogengine/base/doorbell.h"
#include "fusefs/fs/doze.h"
#include "fusefs/fs/request_slots.h"
#include "iosched/disk.h"

namespace clogfs {

// A thread that waits for a request has nothing to wake it but the connection's end, and a copy of
// the mount in another namespace puts that off for ever. So a Session lasts until its process
// exits.
class Session {
 public:
  // `slots` is the connection's memory for requests. `ends` is rung when a thread ends.
  Session(Descriptor device, Descriptor slots, const fuse_lowlevel_ops& operations, void* user_data,
          Doorbell& ends);
  ~Session() = delete;

  // Answers the kernel's INIT, and keeps it in `init_request`. The kernel sends it only once, so a
  // later worker takes it from there. Call this before Start, or not at all.
  void Greet(File& init_request);
  // Begins with the requests that the last worker left. The name is for ps, top and debuggers.
  void Start(const char* thread_name, Doze* doze = nullptr);
  // Has all threads but one end, until the next request.
  void Thin();
  // Has the threads end, each once it has answered. Call it again until it returns true.
  bool Stop();

  fuse_session* get() const { return session_; }
  // Whether the kernel has closed the connection.
  bool Ended() const { return ended_; }
  bool Busy() const { return answering_ > 0; }
  uint64_t requests() const { return requests_; }

  // These two are for a handler.
  // Whether a worker that has died may have acted on this request.
  static bool RequestIsRepeated();
  // For one that is answered after its handler has returned. Keep the ticket until then.
  static RequestSlots::Ticket ParkRequest();

 private:
  void StartThread(size_t thread, bool slot_is_unanswered);
  void Refill();
  void InterruptReaders(size_t from) const;
  bool MustEnd(size_t thread);
  void Serve(size_t thread, bool slot_is_unanswered);
  void Handle(ByteView request, bool repeated);

  const int device_;
  RequestSlots slots_;
  Doorbell& ends_;
  fuse_session* session_;

  std::array<std::atomic<pid_t>, RequestSlots::kThreads> readers_{};  // 0 unless it is in a read.
  const char* thread_name_ = "";
  Doze* doze_ = nullptr;
  std::mutex threads_mutex_;
  std::bitset<RequestSlots::kThreads> threads_;
  std::atomic<bool> is_thin_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> ended_ = false;
  std::atomic<uint64_t> requests_ = 0;
  std::atomic<int> answering_ = 0;
};

}  // namespace clogfs
