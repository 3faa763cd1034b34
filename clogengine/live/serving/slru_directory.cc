#include "clogengine/live/serving/slru_directory.h"

#include "iosched/descriptor.h"

namespace clogfs {

std::optional<FileStatus> SlruDirectory::LookUp(const std::string& path) {
  const std::optional<SegmentId> segment = SegmentAt(path);
  return segment ? segments_.LookUp(*segment) : native_.Stat(path);
}

Bytes SlruDirectory::Read(const std::string& path, uint64_t offset, size_t size) {
  const std::optional<SegmentId> segment = SegmentAt(path);
  return segment ? segments_.Read(*segment, offset, size)
                 : native_.Open(path, Access::kRead)->Read(offset, size);
}

void SlruDirectory::BeginChange() {
  lifecycle_.BeginChange();
  journal_.WaitForDisk();
}

void SlruDirectory::ChangeOther(const std::function<void()>& change) {
  BeginChange();
  journal_.debts().ChangeUnlisted(change);
}

void SlruDirectory::Create(const std::string& path, mode_t mode) {
  if (!SegmentAt(path)) return ChangeOther([&] { native_.Create(path, mode); });
  BeginChange();
  // This restores a recorded segment that has gone missing, rather than start it afresh.
  if (LookUp(path)) ThrowErrno(EEXIST, "create", path);
  native_.Create(path, mode);
}

void SlruDirectory::Write(pid_t caller, const std::string& path, uint64_t offset, ByteView data) {
  const std::optional<SegmentId> segment = SegmentAt(path);
  if (!segment) {
    return ChangeOther(
        [&] { native_.Open(path, Access::kReadWrite)->Write(offset, Share(Bytes(data))); });
  }
  journal_.WaitForDisk();
  segments_.Write(caller, *segment, offset, Share(Bytes(data)));
  // The kernel cuts a write in two where the caller's memory has to be faulted in.
  counters_.page_writes += (offset + data.size()) / kPageBytes - offset / kPageBytes;
}

void SlruDirectory::Replace(pid_t caller, std::initializer_list<std::string> paths,
                            std::optional<Survivor> survivor, const std::function<void()>& change) {
  BeginChange();
  std::vector<SegmentId> segments;
  for (const std::string& path : paths) {
    if (const std::optional<SegmentId> segment = SegmentAt(path)) segments.push_back(*segment);
  }
  // A segment that is only removed leaves next to nothing to log, and only its directory to sync.
  const bool only_removes = paths.size() == 1 && segments.size() == 1 && !survivor;
  if (!only_removes) journal_.WaitForLog();
  segments_.Replace(caller, segments, survivor,
                    [&] { journal_.debts().Replace(segments, only_removes, change); });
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
  ChangeOther([&] { native_.SetAttributes(path, attributes); });
}

void SlruDirectory::MakeDirectory(const std::string& path, mode_t mode) {
  ChangeOther([&] { native_.MakeDirectory(path, mode); });
}

void SlruDirectory::MakeSymlink(const std::string& path, const std::string& target) {
  ChangeOther([&] { native_.MakeSymlink(path, target); });
}

void SlruDirectory::RemoveDirectory(const std::string& path) {
  ChangeOther([&] { native_.RemoveDirectory(path); });
}

SyncAction SlruDirectory::DecideFsync(pid_t caller, const std::string& path) {
  using Target = SyncRequest::Target;
  return Decide(caller, path, SegmentAt(path) ? Target::kSegment : Target::kOtherFile);
}

SyncAction SlruDirectory::DecideFsyncDirectory(pid_t caller) {
  return Decide(caller, ".", SyncRequest::Target::kDirectory);
}

SyncAction SlruDirectory::Decide(pid_t caller, const std::string& path,
                                 SyncRequest::Target target) {
  const SyncAction action = ActionFor({target, lifecycle_.MayDeferFor(caller)}, mode_);
  // From 14 on, a checkpoint syncs what was written long before, and so before we were there.
  if (action == SyncAction::kBarrier && !path.empty() && lifecycle_.Attaching()) {
    native_.MarkDirty(path);
  }
  ++counters_.fsyncs_received;
  if (action == SyncAction::kDefer) ++counters_.fsyncs_deferred;
  return action;
}

std::shared_ptr<TrackedFile> SlruDirectory::KeepOpen(const std::string& path) {
  const std::optional<FileStatus> status = LookUp(path);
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
