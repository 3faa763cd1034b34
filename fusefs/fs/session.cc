#include "fusefs/fs/session.h"

#include <fuse.h>
#include <linux/fuse.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <stdexcept>
#include <thread>
#include <tuple>

#include "fusefs/fs/heartbeat.h"

namespace clogfs {
namespace {

// No thread waits for a barrier on an fsync's behalf, so a few are enough for any number of
// callers.
constexpr int kThreadsPerMount = 4;

// FUSE_UNIQUE_RESEND, which Debian 12's headers do not know.
constexpr uint64_t kResent = uint64_t{1} << 63;
thread_local bool request_is_repeated = false;

// If a worker is killed while the kernel faults in its buffer, the request fails instead of being
// sent again. Touching the part that PostgreSQL's requests fill leaves only swap to cause that.
fuse_buf NewBuffer() {
  constexpr size_t kLibfuseBufferPages = 257;
  fuse_buf buffer{.mem = malloc(kLibfuseBufferPages * getpagesize())};
  if (buffer.mem != nullptr) explicit_bzero(buffer.mem, 16 * kKiB);
  return buffer;
}

// We never act on an interrupt, and some kernels use freed memory when an interrupted request is
// resent and its caller killed. ENOSYS for an interrupt of any open request turns them all off.
void DeclineInterrupts(int device, const fuse_in_header& open_request) {
  constexpr uint64_t kInterruptOf = 1;
  const fuse_out_header reply{
      .len = sizeof reply, .error = -ENOSYS, .unique = open_request.unique | kInterruptOf};
  std::ignore = write(device, &reply, sizeof reply);  // A refusal only leaves them on.
}

}  // namespace

Session::Session(Descriptor device, const fuse_lowlevel_ops& operations, void* user_data) {
  std::string program = "clogfs";
  std::array<char*, 1> argv = {program.data()};
  fuse_args arguments = FUSE_ARGS_INIT(argv.size(), argv.data());
  session_ = fuse_session_new(&arguments, &operations, sizeof operations, user_data);
  fuse_opt_free_args(&arguments);
  // This form of mount point tells libfuse that the mount is already made.
  const std::string mounted = "/dev/fd/" + std::to_string(device.Release());
  if (session_ == nullptr || fuse_session_mount(session_, mounted.c_str()) != 0) {
    throw std::runtime_error("could not start a FUSE session");
  }
}

void Session::Greet(File& init_request) {
  Bytes request = ReadWhole(init_request);
  if (request.empty()) {
    fuse_buf first{};
    const int size = Checked(fuse_session_receive_buf(session_, &first), "read from /dev/fuse");
    DeclineInterrupts(fuse_session_fd(session_), *static_cast<const fuse_in_header*>(first.mem));
    request.assign(static_cast<const char*>(first.mem), size);
    free(first.mem);
    init_request.Write(0, request);
  }
  // The kernel ignores a second reply.
  const fuse_buf buffer{.size = request.size(), .mem = request.data()};
  fuse_session_process_buf(session_, &buffer);
}

void Session::Start(const char* thread_name) {
  for (int i = 0; i < kThreadsPerMount; ++i) {
    std::thread thread(&Session::Serve, this);
    pthread_setname_np(thread.native_handle(), thread_name);
    thread.detach();
  }
}

void Session::MountAndStart(const std::string& path, const std::string& options,
                            const fuse_lowlevel_ops& operations, void* user_data) {
  Descriptor device(fuse_open_channel(path.c_str(), ("subtype=clogfs-lab," + options).c_str()));
  if (!device) throw std::runtime_error("could not mount over \"" + path + "\"");
  (new Session(std::move(device), operations, user_data))->Start("lab");
}

void Session::Serve() {
  fuse_buf buffer = NewBuffer();
  while (true) {
    const int size = fuse_session_receive_buf(session_, &buffer);
    if (size == -EINTR || size == -EAGAIN) continue;
    if (size <= 0) break;
    ++requests_;
    ++answering_;
    const Answering watched;
    request_is_repeated = (static_cast<fuse_in_header*>(buffer.mem)->unique & kResent) != 0;
    fuse_session_process_buf(session_, &buffer);
    --answering_;
  }
  free(buffer.mem);
  ended_ = true;
}

bool Session::RequestIsRepeated() { return request_is_repeated; }

}  // namespace clogfs
