#include "fusefs/fs/gate_fs.h"

#include <fcntl.h>

#include "fusefs/fs/replies.h"

namespace clogfs {

fuse_lowlevel_ops GateFs::Operations() {
  return {
      .init = TuneConnection,
      .getattr = Callback<&GateFs::GetAttributes>::Call,
      .setattr = Callback<&GateFs::SetAttributes>::Call,
      .open = OpenDirect,
      .read = Callback<&GateFs::Read>::Call,
      .write = Callback<&GateFs::Write>::Call,
      .fsync = Callback<&GateFs::Fsync>::Call,
      .statfs = Callback<&GateFs::StatFilesystem>::Call,
  };
}

void GateFs::GetAttributes(fuse_req_t request, fuse_ino_t /*node*/, fuse_file_info* /*info*/) {
  const FileStatus status = gate_.Stat();
  fuse_reply_attr(request, &status, 0);
}

void GateFs::SetAttributes(fuse_req_t request, fuse_ino_t node, FileStatus* wanted, int which,
                           fuse_file_info* info) {
  if ((which & FUSE_SET_ATTR_SIZE) != 0) gate_.Truncate(wanted->st_size);
  if (const auto attributes = AttributesFrom(*wanted, which)) gate_.SetAttributes(*attributes);
  GetAttributes(request, node, info);
}

void GateFs::Read(fuse_req_t request, fuse_ino_t /*node*/, size_t size, off_t offset,
                  fuse_file_info* /*info*/) {
  listener_.BeforeRead(CallerOf(request));
  const Bytes data = gate_.Read(CallerOf(request), offset, size);
  fuse_reply_buf(request, data.data(), data.size());
}

void GateFs::Write(fuse_req_t request, fuse_ino_t /*node*/, const char* data, size_t size,
                   off_t offset, fuse_file_info* info) {
  const std::optional<ClusterState> before = gate_.State();
  activity_.Time({.kind = Event::Kind::kControlWrite, .caller = CallerOf(request), .size = size},
                 [&] {
                   gate_.Write(CallerOf(request), offset, {data, size});
                 });
  // The kernel sends no FSYNC after a direct write.
  if ((info->flags & O_DSYNC) != 0) gate_.Fsync();
  if (const std::optional<ClusterState> after = gate_.State(); before && after)
    listener_.AfterWrite(gate_, CallerOf(request), *before, *after);
  fuse_reply_write(request, size);
}

void GateFs::Fsync(fuse_req_t request, fuse_ino_t /*node*/, int /*data_only*/,
                   fuse_file_info* /*info*/) {
  activity_.Time({Event::Kind::kControlFsync, CallerOf(request)}, [&] { gate_.Fsync(); });
  fuse_reply_err(request, 0);
}

void GateFs::StatFilesystem(fuse_req_t request, fuse_ino_t /*node*/) {
  const DiskSpace space = global_->Space();
  fuse_reply_statfs(request, &space);
}

}  // namespace clogfs
