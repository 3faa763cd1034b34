// Adapts FUSE requests to one SlruDirectory.
//
// OPEN is answered with ENOSYS, after which the kernel sends neither OPEN nor RELEASE and keeps its
// page cache across opens. CREATE is left out too, so files are made through MKNOD. A file that may
// not be cached gets timeouts of zero, so each open sends a LOOKUP, which drops its pages. While
// others may write the native files unseen, OPEN is answered after all, with direct I/O.
//
// After a worker has died, the next one repeats the requests that it had not answered. Each handler
// then succeeds if its work turns out to be done.

#pragma once

#include <fuse_lowlevel.h>

#include <shared_mutex>

#include "clogengine/live/serving/slru_directory.h"
#include "fusefs/fs/cache_warden.h"
#include "fusefs/fs/early_barrier.h"
#include "fusefs/fs/fsync_queue.h"
#include "fusefs/fs/listings.h"
#include "fusefs/fs/node_table.h"
#include "fusefs/report/activity.h"

namespace clogfs {

class DirectoryFs {
 public:
  // What keeps the kernel's caches true.
  struct Caching {
    CacheWarden& warden;
    CacheDropper& dropper;
    LinuxNativeWatch& watch;
  };

  DirectoryFs(SlruDirectory& directory, FsyncQueue& fsyncs, Activity& activity, Caching caching,
              std::shared_ptr<File> node_slots)
      : directory_(directory),
        fsyncs_(fsyncs),
        activity_(activity),
        caching_(caching),
        nodes_(std::move(node_slots)) {}

  static fuse_lowlevel_ops Operations();

  const NodeTable& nodes() const { return nodes_; }

 private:
  static constexpr uint64_t kOpenedDirect = 1;

  void Lookup(fuse_req_t request, fuse_ino_t parent, const char* name);
  void Forget(fuse_req_t request, fuse_ino_t node, uint64_t lookups);
  void GetAttributes(fuse_req_t request, fuse_ino_t node, fuse_file_info* info);
  void SetAttributes(fuse_req_t request, fuse_ino_t node, FileStatus* wanted, int which,
                     fuse_file_info* info);
  void ReadSymlink(fuse_req_t request, fuse_ino_t node);
  void MakeFile(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode, dev_t device);
  void MakeDirectory(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode);
  void MakeSymlink(fuse_req_t request, const char* target, fuse_ino_t parent, const char* name);
  void Unlink(fuse_req_t request, fuse_ino_t parent, const char* name);
  void RemoveDirectory(fuse_req_t request, fuse_ino_t parent, const char* name);
  void Rename(fuse_req_t request, fuse_ino_t parent, const char* name, fuse_ino_t new_parent,
              const char* new_name, unsigned flags);
  void Open(fuse_req_t request, fuse_ino_t node, fuse_file_info* info);
  void Read(fuse_req_t request, fuse_ino_t node, size_t size, off_t offset, fuse_file_info* info);
  void Write(fuse_req_t request, fuse_ino_t node, const char* data, size_t size, off_t offset,
             fuse_file_info* info);
  void Fsync(fuse_req_t request, fuse_ino_t node, int data_only, fuse_file_info* info);
  void FsyncDirectory(fuse_req_t request, fuse_ino_t node, int data_only, fuse_file_info* info);
  void OpenDirectory(fuse_req_t request, fuse_ino_t node, fuse_file_info* info);
  void ReadDirectory(fuse_req_t request, fuse_ino_t node, size_t size, off_t offset,
                     fuse_file_info* info);
  void CloseDirectory(fuse_req_t request, fuse_ino_t node, fuse_file_info* info);
  void StatFilesystem(fuse_req_t request, fuse_ino_t node);

  NodeTable::Place FindToTransfer(fuse_ino_t node, const fuse_file_info& info);
  // Runs `use`, which finds an open file's place and works on it, while that place holds.
  template <typename Use>
  void WhilePlacesHold(Use use);
  FileStatus StatusOf(const NodeTable::Place& place);
  double CacheSecondsFor(const NodeTable::Place& place);
  void ReplyAttributes(fuse_req_t request, const NodeTable::Place& place);
  // Runs a change to those paths, so that it is not taken for someone else's.
  void Change(fuse_req_t request, std::initializer_list<std::string_view> paths,
              const std::function<void()>& change);
  bool AlreadyMade(const std::string& path);
  bool AlreadyGone(const std::string& path);
  void ReplyEntry(fuse_req_t request, fuse_ino_t parent, const char* name);
  Event Begin(Event::Kind kind, fuse_req_t request, const std::string& path, uint64_t offset = 0,
              uint64_t size = 0) const;
  void ReplySync(fuse_req_t request, Event event, SyncAction action);
  void EndSync(fuse_req_t request, Event event, int error);

  SlruDirectory& directory_;
  FsyncQueue& fsyncs_;
  Activity& activity_;
  const Caching caching_;
  NodeTable nodes_;
  // Held exclusively to take a name away, so a node's path stays true while a request uses it.
  std::shared_mutex names_mutex_;
  // An unlink may copy a segment to the trash, so meanwhile it holds only this.
  std::mutex unlink_mutex_;

  Listings listings_;
  EarlyBarrier early_barrier_;
};

}  // namespace clogfs
