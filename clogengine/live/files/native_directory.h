// One SLRU directory as it is on disk. Every change made here is covered by the next barrier.
// It knows nothing of segments, and keeps exactly one writable TrackedFile for each file.

#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "clogengine/live/files/file_closer.h"
#include "clogengine/pg/segment.h"
#include "iosched/disk.h"
#include "iosched/tracked_file.h"

namespace clogfs {

class NativeDirectory {
 public:
  // `name` is the path from the data directory.
  NativeDirectory(std::shared_ptr<Directory> directory, std::string name, GroupCommit& group);

  // From the data directory, for messages.
  std::string PathOf(const std::string& path) const { return name_ + "/" + path; }

  std::shared_ptr<TrackedFile> Open(const std::string& path, Access access);
  // Null if nothing has that name.
  std::shared_ptr<TrackedFile> OpenIfPresent(const std::string& path, Access access);
  std::shared_ptr<TrackedFile> Create(const std::string& path, mode_t mode);
  // Lets go of open files whose names now lead elsewhere, after changes from outside.
  void CloseReplacedFiles();
  void CloseIfReplaced(const std::string& path);
  void WrapCloses(FileCloser::Wrapper wrapper) { closer_->Wrap(std::move(wrapper)); }
  // The names that CloseReplacedFiles found to be gone from files with unsettled writes.
  std::set<std::string> LostNames();
  void ForgetLostName(const std::string& path);
  // A barrier that began after Mark has succeeded. From then on, losing the name of a file that was
  // written before is damage like any other, and no loss of writes.
  uint64_t Mark();
  void Settle(uint64_t mark);

  // Has the kernel read the file from the device again, unless it is being written: the next write
  // would wait for that. A failure is left for the next read to find.
  void Reload(const std::string& path) noexcept;

  std::optional<FileStatus> Stat(const std::string& path) { return directory_->Stat(path); }
  std::optional<uint64_t> SizeOf(const std::string& path) { return directory_->SizeOf(path); }
  std::vector<DirectoryEntry> List(const std::string& path) { return directory_->List(path); }
  std::string ReadSymlink(const std::string& path) { return directory_->ReadSymlink(path); }
  DiskSpace Space() { return directory_->Space(); }

  // Has the next barrier sync a file that someone else made, and its name. "." is all names.
  void MarkDirty(const std::string& path);
  void SetAttributes(const std::string& path, const Attributes& attributes);
  void MakeDirectory(const std::string& path, mode_t mode);
  void MakeSymlink(const std::string& path, const std::string& target);
  void RemoveDirectory(const std::string& path);
  void Unlink(const std::string& path);
  void Rename(const std::string& from, const std::string& to);

 private:
  struct OpenFile {
    std::weak_ptr<TrackedFile> file;
    Access access;
    ino_t inode = 0;
    uint64_t last_use = 0;  // For writing.
  };

  std::shared_ptr<TrackedFile> Track(const std::string& path, std::unique_ptr<File> file,
                                     Access access);
  bool IsBeingWritten(const std::string& path);
  // Hold the lock for these.
  bool HasUnsettledWrites(const OpenFile& open) const;
  void ForgetClosedFiles();
  // Notes the name as lost if need be.
  bool MustLetGo(const std::string& path, const OpenFile& open);
  std::shared_ptr<Syncable> Entries(const std::string& folder);
  std::shared_ptr<Syncable> ParentOf(const std::string& path);

  const std::shared_ptr<Directory> directory_;
  const std::string name_;
  GroupCommit& group_;
  const std::shared_ptr<TrackedDirectory> entries_;
  const std::shared_ptr<FileCloser> closer_ = std::make_shared<FileCloser>();

  std::mutex mutex_;
  // A file stays open while it is unsynced, in use, or among the last few opened.
  std::map<std::string, OpenFile> open_files_;
  std::deque<std::shared_ptr<TrackedFile>> last_opened_;
  size_t sweep_at_size_ = 0;
  uint64_t last_use_ = 0;
  uint64_t settled_use_ = 0;
  std::set<std::string> lost_names_;
  std::multiset<std::string> unlinking_;
};

using NativeDirectories = std::map<Slru, NativeDirectory>;

// The files that are named as segments, sorted.
std::vector<SegmentId> ListSegments(NativeDirectories& natives);

}  // namespace clogfs
