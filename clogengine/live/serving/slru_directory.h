// The file operations of one mounted directory. A segment goes through Segments, and
// everything else straight to the native directory. Every call throws std::system_error on failure.
//
// `caller` is the process that asks, or 0 if that is unknown.

#pragma once

#include "clogengine/base/counters.h"
#include "clogengine/live/serving/segments.h"
#include "clogengine/rules/sync_policy.h"

namespace clogfs {

class SlruDirectory {
 public:
  SlruDirectory(Slru slru, NativeDirectory& native, Mode mode, Lifecycle& lifecycle,
                Journal& journal, Segments& segments, Counters& counters)
      : slru_(slru),
        native_(native),
        segments_(segments),
        lifecycle_(lifecycle),
        journal_(journal),
        mode_(mode),
        counters_(counters) {}

  Slru slru() const { return slru_; }

  // Restores a recorded segment that is missing or short.
  std::optional<FileStatus> LookUp(const std::string& path);
  Bytes Read(const std::string& path, uint64_t offset, size_t size);
  std::vector<DirectoryEntry> List(const std::string& path) { return native_.List(path); }
  std::string ReadSymlink(const std::string& path) { return native_.ReadSymlink(path); }
  DiskSpace Space() { return native_.Space(); }

  void Create(const std::string& path, mode_t mode);
  void Write(pid_t caller, const std::string& path, uint64_t offset, ByteView data);
  void Truncate(pid_t caller, const std::string& path, uint64_t size);
  void SetAttributes(const std::string& path, const Attributes& attributes);
  void Unlink(pid_t caller, const std::string& path);
  void Rename(pid_t caller, const std::string& from, const std::string& to);
  void MakeDirectory(const std::string& path, mode_t mode);
  void MakeSymlink(const std::string& path, const std::string& target);
  void RemoveDirectory(const std::string& path);

  // Decides an fsync. Unless it is deferred, it is done once a later Engine::Sync has returned.
  SyncAction DecideFsync(pid_t caller, const std::string& path);
  SyncAction DecideFsyncDirectory(pid_t caller);
  // Whether the caller's fsync of a directory need cover only what came before its open. The server
  // opens one just to fsync it, and so cannot rely on what its other processes do in between.
  bool MaySyncAtOpen(pid_t caller) const { return lifecycle_.MayDeferFor(caller); }

  // For a file that is about to lose its name while a process may have it open. Null if the path
  // is no regular file that we can read.
  std::shared_ptr<TrackedFile> KeepOpen(const std::string& path);

 private:
  std::optional<SegmentId> SegmentAt(const std::string& path) const {
    return ParseSegmentName(slru_, path);
  }
  void BeginChange();
  // For a change to anything but a segment's name or content.
  void ChangeOther(const std::function<void()>& change);
  void Replace(pid_t caller, std::initializer_list<std::string> paths,
               std::optional<Survivor> survivor, const std::function<void()>& change);
  SyncAction Decide(pid_t caller, const std::string& path, SyncRequest::Target target);

  const Slru slru_;
  NativeDirectory& native_;
  Segments& segments_;
  Lifecycle& lifecycle_;
  Journal& journal_;
  const Mode mode_;
  Counters& counters_;
};

}  // namespace clogfs
