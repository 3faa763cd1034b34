#include "fusefs/fs/replies.h"

#include <spdlog/spdlog.h>

#include <system_error>

#include "fusefs/fs/request_slots.h"

namespace clogfs {

int ErrnoFor(const std::exception& error) {
  const int code = ErrnoOf(error);
  switch (code) {
    case ENOENT:
    case EEXIST:
    case ENOTEMPTY:
    case ENAMETOOLONG:
    case EPERM:
      return code;
    default:
      spdlog::error("a request failed: {}", error.what());
      // PostgreSQL does not retry after EINTR. ENOSYS would make the kernel stop sending this kind
      // of request, and for fsync, report success for ever after.
      return code == EINTR || code == ENOSYS || code <= 0 ? EIO : code;
  }
}

std::optional<Attributes> AttributesFrom(const FileStatus& wanted, int which) {
  const auto asks = [&](int flags) { return (which & flags) != 0; };
  const auto time = [&](int given, int now, timespec value) {
    return asks(now) ? timespec{0, UTIME_NOW} : asks(given) ? value : timespec{0, UTIME_OMIT};
  };
  Attributes to;
  if (asks(FUSE_SET_ATTR_MODE)) to.mode = wanted.st_mode & ALLPERMS;
  if (asks(FUSE_SET_ATTR_UID)) to.owner = wanted.st_uid;
  if (asks(FUSE_SET_ATTR_GID)) to.group = wanted.st_gid;
  if (asks(FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_MTIME)) {
    to.times = {time(FUSE_SET_ATTR_ATIME, FUSE_SET_ATTR_ATIME_NOW, wanted.st_atim),
                time(FUSE_SET_ATTR_MTIME, FUSE_SET_ATTR_MTIME_NOW, wanted.st_mtim)};
  }
  if (!to.mode && !to.owner && !to.group && !to.times) return std::nullopt;
  return to;
}

void OpenDirect(fuse_req_t request, fuse_ino_t /*node*/, fuse_file_info* info) {
  info->direct_io = 1;
  fuse_reply_open(request, info);
}

void TuneConnection(void* /*user_data*/, fuse_conn_info* connection) {
  // AUTO_INVAL_DATA costs a GETATTR on each read after a write. ATOMIC_O_TRUNC needs OPEN requests.
  // The writeback cache would hide from us who wrote a page, and in which order. With ASYNC_READ
  // and no OPEN, some kernels deadlock if the worker reclaims memory while it serves a readahead.
  connection->want &= ~(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_ATOMIC_O_TRUNC |
                        FUSE_CAP_WRITEBACK_CACHE | FUSE_CAP_HANDLE_KILLPRIV | FUSE_CAP_ASYNC_READ);
  connection->max_write = kMostWriteBytes;
}

}  // namespace clogfs
