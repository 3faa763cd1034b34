#include "clogengine/live/slru_directory.h"

#include "iosched/descriptor.h"

namespace clogfs {

std::optional<FileStatus> SlruDirectory::Stat(const std::string& path) {
  const std::optional<SegmentId> segment = SegmentAt(path);
  return segment ? segments_.Stat(*segment) : native_.Stat(path);
}

Bytes SlruDirectory::Read(const std::string& path, uint64_t offset, size_t size) {
  const std::optional<SegmentId> segment = SegmentAt(path);
  return segment ? segments_.Read(*segment, offset, size)
                 : native_.Open(path, Access::kRead)->Read(offset, size);
}

void SlruDirectory::BeginChange() {
  lifecycle_.BeginChange();
  journal_.WaitForRoom();
}

void SlruDirectory::Create(const std::string& path, mode_t mode) {
  BeginChange();
  // This restores a recorded segment that has gone missing, rather than start it afresh.
  if (Stat(path)) ThrowErrno(EEXIST, "create", path);
  native_.Create(path, mode);
}

void SlruDirectory::Write(pid_t caller, const std::string& path, uint64_t offset, ByteView data) {
  const std::optional<SegmentId> segment = SegmentAt(path);
  if (!segment) {
    BeginChange();
    return native_.Open(path, Access::kReadWrite)->Write(offset, Share(Bytes(data)));
  }
  journal_.WaitForRoom();
  segments_.Write(caller, *segment, offset, Share(Bytes(data)));
  if (offset % kPageBytes == 0) counters_.page_writes += data.size() / kPageBytes;
}

void SlruDirectory::Replace(pid_t caller, std::initializer_list<std::string> paths,
                            std::optional<Survivor> survivor, const std::function<void()>& change) {
  BeginChange();
  std::vector<SegmentId> segments;
  for (const std::string& path : paths) {
    if (const std::optional<SegmentId> segment = SegmentAt(path)) segments.push_back(*segment);
  }
  segments_.Replace(caller, std::move(segments), survivor, change);
}

void SlruDirectory::Truncate(pid_t caller, const std::string& path, uint64_t size) {
  std::optional<Survivor> survivor;
  if (const std::optional<SegmentId> segment = SegmentAt(path)) survivor = {*segment, size};
  Replace(caller, {path}, survivor,
          [&] { native_.Open(path, Access::kReadWrite)->Truncate(size); });
}

void SlruDirectory::Unlink(pid_t caller, const std::string& path) {
  Replace(caller, {path}, std::nullopt, [&] { native_.Unlink(path); });
}

void SlruDirectory::Rename(pid_t caller, const std::string& from, const std::string& to) {
  std::optional<Survivor> survivor;
  if (const auto segment = SegmentAt(from); segment && SegmentAt(to)) survivor = {*segment};
  Replace(caller, {from, to}, survivor, [&] { native_.Rename(from, to); });
}

void SlruDirectory::SetAttributes(const std::string& path, const Attributes& attributes) {
  BeginChange();
  native_.SetAttributes(path, attributes);
}

void SlruDirectory::MakeDirectory(const std::string& path, mode_t mode) {
  BeginChange();
  native_.MakeDirectory(path, mode);
}

void SlruDirectory::MakeSymlink(const std::string& path, const std::string& target) {
  BeginChange();
  native_.MakeSymlink(path, target);
}

void SlruDirectory::RemoveDirectory(const std::string& path) {
  BeginChange();
  native_.RemoveDirectory(path);
}

SyncAction SlruDirectory::Fsync(pid_t caller, const std::string& path) {
  using Target = SyncRequest::Target;
  return Decide(caller, SegmentAt(path) ? Target::kSegment : Target::kOtherFile);
}

SyncAction SlruDirectory::FsyncDirectory(pid_t caller) {
  return Decide(caller, SyncRequest::Target::kDirectory);
}

SyncAction SlruDirectory::Decide(pid_t caller, SyncRequest::Target target) {
  const SyncAction action = ActionFor({target, lifecycle_.MayDeferFor(caller)}, mode_);
  ++counters_.fsyncs_received;
  if (action == SyncAction::kDefer) ++counters_.fsyncs_deferred;
  return action;
}

std::shared_ptr<TrackedFile> SlruDirectory::KeepOpen(const std::string& path) {
  const std::optional<FileStatus> status = Stat(path);
  if (!status || !S_ISREG(status->st_mode)) return nullptr;
  for (const Access access : {Access::kReadWrite, Access::kRead}) {
    try {
      return native_.Open(path, access);
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::permission_denied) throw;
    }
  }
  return nullptr;
}

}  // namespace clogfs
