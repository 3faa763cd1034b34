#include "lab/fs/served_file.h"

#include <algorithm>

#include "fusefs/fs/plain_mount.h"
#include "fusefs/fs/replies.h"

namespace clogfs {
namespace {

class ServedFile {
 public:
  explicit ServedFile(FileContent& content) : content_(content) {}

  void GetAttributes(fuse_req_t request, fuse_ino_t node, fuse_file_info* /*info*/) {
    const FileStatus status{.st_ino = node,
                            .st_nlink = 1,
                            .st_mode = S_IFREG | 0600,
                            .st_size = static_cast<off_t>(content_.Size())};
    fuse_reply_attr(request, &status, 3600);
  }

  void Read(fuse_req_t request, fuse_ino_t /*node*/, size_t size, off_t offset,
            fuse_file_info* /*info*/) {
    const uint64_t start = std::min<uint64_t>(offset, content_.Size());
    const Bytes data = content_.Read(start, std::min(size, content_.Size() - start));
    fuse_reply_buf(request, data.data(), data.size());
  }

  void Write(fuse_req_t request, fuse_ino_t /*node*/, const char* data, size_t size, off_t offset,
             fuse_file_info* /*info*/) {
    if (offset + size > content_.Size()) ThrowErrno(ENOSPC, "write past the end");
    content_.Write(offset, {data, size});
    fuse_reply_write(request, size);
  }

  void Fsync(fuse_req_t request, fuse_ino_t /*node*/, int /*data_only*/, fuse_file_info* /*info*/) {
    content_.Flush();
    fuse_reply_err(request, 0);
  }

 private:
  FileContent& content_;
};

}  // namespace

void ServeFile(const std::string& path, FileContent& content) {
  const fuse_lowlevel_ops operations = {
      .init = TuneConnection,
      .getattr = Callback<&ServedFile::GetAttributes>::Call,
      .open = OpenDirect,
      .read = Callback<&ServedFile::Read>::Call,
      .write = Callback<&ServedFile::Write>::Call,
      .fsync = Callback<&ServedFile::Fsync>::Call,
  };
  MountAndStart(path, "noatime", operations, new ServedFile(content));
}

}  // namespace clogfs
