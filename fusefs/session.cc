#include "fusefs/session.h"

#include <fuse.h>

#include <array>
#include <stdexcept>
#include <thread>

namespace clogfs {
namespace {

// No thread waits for a barrier on an fsync's behalf, so a few are enough for any number of
// callers.
constexpr int kThreadsPerMount = 4;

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

void Session::Start() {
  for (int i = 0; i < kThreadsPerMount; ++i) std::thread(&Session::Serve, this).detach();
}

void Session::MountAndStart(const std::string& path, const std::string& options,
                            const fuse_lowlevel_ops& operations, void* user_data) {
  Descriptor device(fuse_open_channel(path.c_str(), ("subtype=clogfs-lab," + options).c_str()));
  if (!device) throw std::runtime_error("could not mount over \"" + path + "\"");
  (new Session(std::move(device), operations, user_data))->Start();
}

void Session::Serve() {
  fuse_buf buffer{};
  while (true) {
    const int size = fuse_session_receive_buf(session_, &buffer);
    if (size == -EINTR || size == -EAGAIN) continue;
    if (size <= 0) break;
    ++requests_;
    ++answering_;
    fuse_session_process_buf(session_, &buffer);
    --answering_;
  }
  free(buffer.mem);
  ended_ = true;
}

}  // namespace clogfs
