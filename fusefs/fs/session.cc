#include "fusefs/fs/session.h"

#include <unistd.h>

#include <csignal>
#include <stdexcept>
#include <thread>

#include "fusefs/fs/heartbeat.h"

namespace clogfs {
namespace {

// Ends a thread's wait for a request.
constexpr int kWakeSignal = SIGURG;

struct RequestInHand {
  RequestSlots* slots = nullptr;
  ByteView bytes;
  bool repeated = false;
};
thread_local RequestInHand in_hand;

}  // namespace

Session::Session(Descriptor device, Descriptor slots, const fuse_lowlevel_ops& operations,
                 void* user_data, Doorbell& ends)
    : device_(device.Release()), slots_(std::move(slots)), ends_(ends) {
  std::string program = "clogfs";
  std::array<char*, 1> argv = {program.data()};
  fuse_args arguments = FUSE_ARGS_INIT(argv.size(), argv.data());
  session_ = fuse_session_new(&arguments, &operations, sizeof operations, user_data);
  fuse_opt_free_args(&arguments);
  // This form of mount point tells libfuse that the mount is already made.
  const std::string mounted = "/dev/fd/" + std::to_string(device_);
  if (session_ == nullptr || fuse_session_mount(session_, mounted.c_str()) != 0) {
    throw std::runtime_error("could not start a FUSE session");
  }
}

void Session::Greet(File& init_request) {
  Bytes request = ReadWhole(init_request);
  if (request.empty()) {
    const std::span<char> slot = slots_.Slot(0);
    if (!IsPending(device_, RequestIn(slot))) {
      Checked(read(device_, slot.data(), slot.size()), "read from /dev/fuse");
    }
    request = RequestIn(slot);
    init_request.Write(0, request);
  }
  IsPending(device_, request);  // Which turns interrupts off.
  // The kernel ignores a second reply.
  const fuse_buf buffer{.size = request.size(), .mem = request.data()};
  fuse_session_process_buf(session_, &buffer);
}

void Session::Start(const char* thread_name, Doze* doze) {
  thread_name_ = thread_name;
  doze_ = doze;
  const RequestSlots::Unanswered unanswered = slots_.FindUnanswered(device_);
  {
    const std::lock_guard lock(threads_mutex_);
    for (size_t i = 0; i < RequestSlots::kThreads; ++i) StartThread(i, unanswered.in_slot.at(i));
  }
  for (const auto& [request, ticket] : unanswered.parked) Handle(request, true);
}

void Session::StartThread(size_t thread, bool slot_is_unanswered) {
  std::thread started(&Session::Serve, this, thread, slot_is_unanswered);
  pthread_setname_np(started.native_handle(), thread_name_);
  started.detach();
  threads_.set(thread);
}

void Session::Refill() try {
  const std::lock_guard lock(threads_mutex_);
  is_thin_ = false;
  for (size_t i = 0; i < RequestSlots::kThreads; ++i) {
    if (!threads_[i]) StartThread(i, false);
  }
} catch (const std::system_error&) {
  is_thin_ = true;  // One is enough to serve, and the next request tries again.
}

void Session::InterruptReaders(size_t from) const {
  struct sigaction wake {};
  wake.sa_handler = [](int /*signal*/) {};
  sigaction(kWakeSignal, &wake, nullptr);
  for (const pid_t reader : std::span(readers_).subspan(from)) {
    if (reader != 0) tgkill(getpid(), reader, kWakeSignal);
  }
}

void Session::Thin() {
  is_thin_ = true;
  InterruptReaders(1);
}

bool Session::Stop() {
  stopping_ = true;
  InterruptReaders(0);
  const std::lock_guard lock(threads_mutex_);
  return threads_.none();
}

bool Session::MustEnd(size_t thread) {
  const auto is_spare = [&] { return stopping_ || ended_ || (is_thin_ && thread > 0); };
  if (!is_spare()) return false;
  const std::lock_guard lock(threads_mutex_);
  threads_[thread] = !is_spare();
  return !threads_[thread];
}

void Session::Serve(size_t thread, bool slot_is_unanswered) {
  const std::span<char> slot = slots_.Slot(thread);
  if (slot_is_unanswered) Handle(RequestIn(slot), true);
  const pid_t self = gettid();
  while (!MustEnd(thread)) {
    readers_.at(thread).store(self, std::memory_order_relaxed);
    const ssize_t size = read(device_, slot.data(), slot.size());
    readers_.at(thread).store(0, std::memory_order_relaxed);
    if (size > 0) {
      if (is_thin_) Refill();
      Handle({slot.data(), static_cast<size_t>(size)}, false);
    } else if (size == 0 || (errno != EINTR && errno != EAGAIN && errno != ENOENT)) {
      ended_ = true;
    }
  }
  ends_.Ring();
}

void Session::Handle(ByteView request, bool repeated) {
  ++requests_;
  ++answering_;
  if (doze_ != nullptr) doze_->Wake();
  const Answering watched;
  in_hand = {&slots_, request, repeated};
  const fuse_buf buffer{.size = request.size(), .mem = const_cast<char*>(request.data())};
  fuse_session_process_buf(session_, &buffer);
  --answering_;
}

bool Session::RequestIsRepeated() { return in_hand.repeated; }

RequestSlots::Ticket Session::ParkRequest() { return in_hand.slots->Park(in_hand.bytes); }

}  // namespace clogfs
