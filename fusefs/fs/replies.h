// What the filesystems share in answering requests.

#pragma once

#include <fuse_lowlevel.h>

#include <exception>

#include "iosched/disk.h"

namespace clogfs {

// The errno to reply with. Logs those that point to a fault.
int ErrnoFor(const std::exception& error);

// Runs `handler`, which replies. If it throws instead, the errno is the reply.
template <typename Handler>
void Answer(fuse_req_t request, Handler handler) noexcept {
  try {
    handler();
  } catch (const std::exception& error) {
    fuse_reply_err(request, ErrnoFor(error));
  }
}

// Turns the member function `Method` of the session's user data into a libfuse callback.
template <auto Method>
struct Callback;

template <typename Filesystem, typename... Arguments,
          void (Filesystem::*Method)(fuse_req_t, Arguments...)>
struct Callback<Method> {
  static void Call(fuse_req_t request, Arguments... arguments) {
    auto* filesystem = static_cast<Filesystem*>(fuse_req_userdata(request));
    Answer(request, [&] { (filesystem->*Method)(request, arguments...); });
  }
};

template <int Error, typename... Arguments>
void ReplyAlways(fuse_req_t request, Arguments... /*arguments*/) {
  fuse_reply_err(request, Error);
}

// How long the kernel may trust names and attributes, where it may at all. Every change passes
// through its cache, or is followed by dropping that.
inline constexpr double kCacheSeconds = 24 * 60 * 60;

inline pid_t CallerOf(fuse_req_t request) { return fuse_req_ctx(request)->pid; }

// All that a SETATTR asks for, but the size.
std::optional<Attributes> AttributesFrom(const FileStatus& wanted, int which);

// Answers OPEN so that every read and write becomes a request.
void OpenDirect(fuse_req_t request, fuse_ino_t node, fuse_file_info* info);

// The settings that keep an eviction at two requests and a cached read at none.
void TuneConnection(void* user_data, fuse_conn_info* connection);

}  // namespace clogfs
