#include "crash/record/recording_fs.h"

#include <linux/falloc.h>
#include <sched.h>

#include <array>
#include <future>
#include <thread>

#include "crash/stage/stage.h"
#include "fusefs/fs/plain_mount.h"
#include "fusefs/fs/replies.h"

namespace clogfs::crash {

// There is no OPEN, so that costs no request. The kernel then follows a write to a file that has
// O_SYNC or O_DSYNC with an FSYNC, and turns copy_file_range into writes.
class RecordingFs::Requests {
 public:
  explicit Requests(RecordingFs& filesystem) : filesystem_(filesystem) {}

  static constexpr fuse_lowlevel_ops Operations() {
    return {.init = TuneConnection,
            .lookup = Callback<&Requests::Lookup>::Call,
            .forget = Callback<&Requests::Forget>::Call,
            .getattr = Callback<&Requests::GetAttributes>::Call,
            .setattr = Callback<&Requests::SetAttributes>::Call,
            .readlink = Callback<&Requests::ReadLink>::Call,
            .mknod = Callback<&Requests::MakeNode>::Call,
            .mkdir = Callback<&Requests::MakeFolder>::Call,
            .unlink = Callback<&Requests::Remove>::Call,
            .rmdir = Callback<&Requests::Remove>::Call,
            .symlink = Callback<&Requests::MakeSymlink>::Call,
            .rename = Callback<&Requests::Rename>::Call,
            .link = Callback<&Requests::Link>::Call,
            .open = ReplyAlways<ENOSYS>,
            .read = Callback<&Requests::Read>::Call,
            .write = Callback<&Requests::Write>::Call,
            .fsync = Callback<&Requests::Sync>::Call,
            .opendir = Callback<&Requests::OpenFolder>::Call,
            .readdir = Callback<&Requests::ReadFolder>::Call,
            .releasedir = Callback<&Requests::CloseFolder>::Call,
            .fsyncdir = Callback<&Requests::Sync>::Call,
            .statfs = Callback<&Requests::StatFilesystem>::Call,
            .fallocate = Callback<&Requests::Allocate>::Call};
  }

 private:
  using Listing = std::vector<std::pair<std::string, FileStatus>>;

  // The reply is sent without the lock, since it wakes the caller, who may take this CPU.
  template <typename Work>
  auto Locked(pid_t caller, Work work) {
    const std::lock_guard lock(filesystem_.mutex_);
    filesystem_.files_.SetCaller(caller);
    return work(filesystem_.files_);
  }

  template <typename Work>
  void ReplyWithEntry(fuse_req_t request, Work find_or_make) {
    const fuse_entry_param entry = Locked(CallerOf(request), [&](RecordedFiles& files) {
      fuse_entry_param found{.ino = find_or_make(files),
                             .attr_timeout = kCacheSeconds,
                             .entry_timeout = kCacheSeconds};
      if (found.ino == kNoNode) return found;
      files.Hold(found.ino);
      found.attr = files.Stat(found.ino);
      return found;
    });
    fuse_reply_entry(request, &entry);
  }

  template <typename Work>
  void ReplyWhenDone(fuse_req_t request, Work work) {
    Locked(CallerOf(request), work);
    fuse_reply_err(request, 0);
  }

  void Lookup(fuse_req_t request, fuse_ino_t folder, const char* name) {
    ReplyWithEntry(request, [&](RecordedFiles& files) { return files.Find(folder, name); });
  }

  void Forget(fuse_req_t request, fuse_ino_t node, uint64_t holds) {
    Locked(0, [&](RecordedFiles& files) { files.Release(node, holds); });
    fuse_reply_none(request);
  }

  void GetAttributes(fuse_req_t request, fuse_ino_t node, fuse_file_info* info) {
    SetAttributes(request, node, nullptr, 0, info);
  }

  void SetAttributes(fuse_req_t request, fuse_ino_t node, FileStatus* wanted, int which,
                     fuse_file_info* /*info*/) {
    const FileStatus status = Locked(CallerOf(request), [&](RecordedFiles& files) {
      if ((which & FUSE_SET_ATTR_SIZE) != 0) files.Resize(node, wanted->st_size);
      if (const auto attributes = which != 0 ? AttributesFrom(*wanted, which) : std::nullopt)
        files.SetAttributes(node, *attributes);
      return files.Stat(node);
    });
    fuse_reply_attr(request, &status, kCacheSeconds);
  }

  void ReadLink(fuse_req_t request, fuse_ino_t node) {
    fuse_reply_readlink(
        request, Locked(0, [&](RecordedFiles& files) { return files.TargetOf(node); }).c_str());
  }

  void Make(fuse_req_t request, fuse_ino_t folder, const char* name, mode_t mode,
            const char* target = "") {
    const fuse_ctx& caller = *fuse_req_ctx(request);
    ReplyWithEntry(request, [&](RecordedFiles& files) {
      return files.Create(folder, name, {mode, caller.uid, caller.gid, target});
    });
  }
  void MakeNode(fuse_req_t request, fuse_ino_t folder, const char* name, mode_t mode,
                dev_t /*device*/) {
    Make(request, folder, name, mode);
  }
  void MakeFolder(fuse_req_t request, fuse_ino_t folder, const char* name, mode_t mode) {
    Make(request, folder, name, S_IFDIR | mode);
  }
  void MakeSymlink(fuse_req_t request, const char* target, fuse_ino_t folder, const char* name) {
    Make(request, folder, name, S_IFLNK | ACCESSPERMS, target);
  }

  void Remove(fuse_req_t request, fuse_ino_t folder, const char* name) {
    ReplyWhenDone(request, [&](RecordedFiles& files) { files.Remove(folder, name); });
  }

  void Rename(fuse_req_t request, fuse_ino_t folder, const char* name, fuse_ino_t new_folder,
              const char* new_name, unsigned flags) {
    if ((flags & RENAME_WHITEOUT) != 0) ThrowErrno(EINVAL, "rename", name);
    ReplyWhenDone(request, [&](RecordedFiles& files) {
      files.Rename({static_cast<NodeId>(folder), name}, {static_cast<NodeId>(new_folder), new_name},
                   (flags & RENAME_EXCHANGE) != 0);
    });
  }

  void Link(fuse_req_t request, fuse_ino_t node, fuse_ino_t folder, const char* name) {
    ReplyWithEntry(request, [&](RecordedFiles& files) {
      files.Link(node, folder, name);
      return node;
    });
  }

  void Read(fuse_req_t request, fuse_ino_t node, size_t size, off_t offset,
            fuse_file_info* /*info*/) {
    const Bytes data =
        Locked(0, [&](RecordedFiles& files) { return files.Read(node, offset, size); });
    fuse_reply_buf(request, data.data(), data.size());
  }

  void Write(fuse_req_t request, fuse_ino_t node, const char* data, size_t size, off_t offset,
             fuse_file_info* info) {
    if (node == kMarksNode && info->writepage == 0) filesystem_.Idle(filesystem_.before_a_mark_);
    Locked(info->writepage != 0 ? 0 : CallerOf(request), [&](RecordedFiles& files) {
      filesystem_.writebacks_ += info->writepage;
      files.Write(node, offset, {data, size});
    });
    fuse_reply_write(request, size);
  }

  void Sync(fuse_req_t request, fuse_ino_t node, int /*data_only*/, fuse_file_info* /*info*/) {
    ReplyWhenDone(request, [&](RecordedFiles& files) { files.Sync(node); });
  }

  void Allocate(fuse_req_t request, fuse_ino_t node, int mode, off_t offset, off_t length,
                fuse_file_info* /*info*/) {
    ReplyWhenDone(request, [&](RecordedFiles& files) {
      const off_t size = files.Stat(node).st_size;
      const off_t end =
          (mode & FALLOC_FL_KEEP_SIZE) != 0 ? std::min(size, offset + length) : offset + length;
      if ((mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)) == 0) {
        files.Resize(node, std::max(size, end));
      } else if (offset < end) {
        files.Zero(node, offset, end - offset);
      }
    });
  }

  void OpenFolder(fuse_req_t request, fuse_ino_t /*folder*/, fuse_file_info* info) {
    info->fh = reinterpret_cast<uint64_t>(new Listing);
    fuse_reply_open(request, info);
  }

  void ReadFolder(fuse_req_t request, fuse_ino_t folder, size_t size, off_t offset,
                  fuse_file_info* info) {
    Listing& listing = *reinterpret_cast<Listing*>(info->fh);
    if (offset == 0) {
      Locked(0, [&](RecordedFiles& files) {
        listing = {{".", files.Stat(folder)}, {"..", files.Stat(folder)}};
        for (const auto& [name, node] : files.List(folder))
          listing.emplace_back(name, files.Stat(node));
      });
    }
    Bytes reply(size, '\0');
    size_t used = 0;
    for (size_t i = offset; i < listing.size(); ++i) {
      const size_t needed = fuse_add_direntry(request, reply.data() + used, size - used,
                                              listing[i].first.c_str(), &listing[i].second, i + 1);
      if (needed > size - used) break;
      used += needed;
    }
    fuse_reply_buf(request, reply.data(), used);
  }

  void CloseFolder(fuse_req_t request, fuse_ino_t /*folder*/, fuse_file_info* info) {
    delete reinterpret_cast<Listing*>(info->fh);
    fuse_reply_err(request, 0);
  }

  void StatFilesystem(fuse_req_t request, fuse_ino_t /*node*/) {
    filesystem_.Idle([this] {
      std::unique_lock lock(filesystem_.mutex_);
      filesystem_.meeting_.wait(lock, [this] { return !filesystem_.is_meeting_; });
    });
    DiskSpace space{};
    Checked(statvfs(".", &space), "measure the scratch folder");
    fuse_reply_statfs(request, &space);
  }

  RecordingFs& filesystem_;
};

// Only the serving threads get the device, in a table of descriptors of their own. Otherwise
// another thread that waits for a request would keep it open, and could never be killed.
RecordingFs::RecordingFs(TraceWriter& trace, const rig::Path& scratch, rig::User owner,
                         std::function<void()> before_a_mark)
    : files_(trace, scratch, owner), before_a_mark_(std::move(before_a_mark)) {
  std::async(std::launch::async, [this] {
    Checked(unshare(CLONE_FILES), "start the filesystem");
    MountAndStart(kRoot, "default_permissions,allow_other,noatime", Requests::Operations(),
                  new Requests(*this));
  }).get();
}

// The kernel queues only a few such writes at a time, and the next as each is answered.
void RecordingFs::AwaitWriteback() {
  const auto count = [this] {
    const std::lock_guard lock(mutex_);
    return writebacks_;
  };
  uint64_t before = 0;
  do {
    before = count();
    MeetEveryThread();
  } while (count() != before);
}

// Requests are read in order. So once every thread is held in a statfs that is made now, or in a
// mark, all that were queued earlier have been answered.
void RecordingFs::MeetEveryThread() {
  std::array<std::jthread, RequestSlots::kThreads> callers;
  std::unique_lock lock(mutex_);
  is_meeting_ = true;
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      DiskSpace space{};
      statvfs(kRoot.c_str(), &space);
    });
  }
  meeting_.wait(lock, [this] { return idle_threads_ == RequestSlots::kThreads; });
  is_meeting_ = false;
  meeting_.notify_all();
}

void RecordingFs::Idle(const std::function<void()>& wait) {
  std::unique_lock lock(mutex_);
  ++idle_threads_;
  meeting_.notify_all();
  lock.unlock();
  wait();
  lock.lock();
  --idle_threads_;
}

uint64_t RecordingFs::MostBytes() {
  const std::lock_guard lock(mutex_);
  return files_.most_bytes();
}

}  // namespace clogfs::crash
