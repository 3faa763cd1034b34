#include "lab/fs/bare_fs.h"

#include <atomic>
#include <map>

#include "clogengine/state/intent_log.h"
#include "fusefs/fs/plain_mount.h"
#include "fusefs/fs/replies.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

constexpr uint64_t kLogBytes = 32 * kMiB;

// Offers the files that exist when it starts.
class BareFs {
 public:
  BareFs(const std::string& path, bool logs) : directory_(OpenLinuxDirectory(path)) {
    for (const DirectoryEntry& entry : directory_->List(".")) {
      nodes_[entry.name] = entry.inode;
      files_[entry.inode] = directory_->Open(entry.name, Access::kReadWrite);
    }
    if (!logs) return;
    log_ = directory_->Create("log", 0600);
    IntentLog::Format(*log_, kLogBytes);
  }

  void Lookup(fuse_req_t request, fuse_ino_t /*parent*/, const char* name) {
    const fuse_entry_param entry{.ino = nodes_.at(name),
                                 .attr = files_.at(nodes_.at(name))->Stat(),
                                 .attr_timeout = kCacheSeconds,
                                 .entry_timeout = kCacheSeconds};
    fuse_reply_entry(request, &entry);
  }

  void GetAttributes(fuse_req_t request, fuse_ino_t node, fuse_file_info* /*info*/) {
    const FileStatus status =
        node == FUSE_ROOT_ID ? directory_->Stat(".").value() : files_.at(node)->Stat();
    fuse_reply_attr(request, &status, kCacheSeconds);
  }

  void Write(fuse_req_t request, fuse_ino_t node, const char* data, size_t size, off_t offset,
             fuse_file_info* /*info*/) {
    if (log_) {
      Bytes record(data, size);
      Put(record, Crc32c(record));
      log_->Write(log_end_.fetch_add(record.size()) % (kLogBytes - kMiB), record);
    }
    files_.at(node)->Write(offset, {data, size});
    fuse_reply_write(request, size);
  }

 private:
  const std::unique_ptr<Directory> directory_;
  std::map<std::string, fuse_ino_t> nodes_;
  std::map<fuse_ino_t, std::unique_ptr<File>> files_;
  std::unique_ptr<File> log_;
  std::atomic<uint64_t> log_end_ = 0;
};

}  // namespace

void ServeBareFs(const std::string& directory, bool logs) {
  auto* filesystem = new BareFs(directory, logs);
  const fuse_lowlevel_ops operations = {
      .init = TuneConnection,
      .lookup = Callback<&BareFs::Lookup>::Call,
      .getattr = Callback<&BareFs::GetAttributes>::Call,
      .open = ReplyAlways<ENOSYS>,
      .write = Callback<&BareFs::Write>::Call,
      .fsync = ReplyAlways<0>,
  };
  MountAndStart(directory, "default_permissions,noatime,allow_other", operations, filesystem);
}

}  // namespace clogfs
