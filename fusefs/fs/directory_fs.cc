#include "fusefs/fs/directory_fs.h"

#include <fcntl.h>

#include <cstdio>

#include "fusefs/fs/replies.h"
#include "fusefs/fs/session.h"
#include "iosched/descriptor.h"

namespace clogfs {

fuse_lowlevel_ops DirectoryFs::Operations() {
  return {
      .init = TuneConnection,
      .lookup = Callback<&DirectoryFs::Lookup>::Call,
      .forget = Callback<&DirectoryFs::Forget>::Call,
      .getattr = Callback<&DirectoryFs::GetAttributes>::Call,
      .setattr = Callback<&DirectoryFs::SetAttributes>::Call,
      .readlink = Callback<&DirectoryFs::ReadSymlink>::Call,
      .mknod = Callback<&DirectoryFs::MakeFile>::Call,
      .mkdir = Callback<&DirectoryFs::MakeDirectory>::Call,
      .unlink = Callback<&DirectoryFs::Unlink>::Call,
      .rmdir = Callback<&DirectoryFs::RemoveDirectory>::Call,
      .symlink = Callback<&DirectoryFs::MakeSymlink>::Call,
      .rename = Callback<&DirectoryFs::Rename>::Call,
      // A second name would be a way to change a segment unseen.
      .link = ReplyAlways<EPERM>,
      .open = Callback<&DirectoryFs::Open>::Call,
      .read = Callback<&DirectoryFs::Read>::Call,
      .write = Callback<&DirectoryFs::Write>::Call,
      .fsync = Callback<&DirectoryFs::Fsync>::Call,
      .opendir = Callback<&DirectoryFs::OpenDirectory>::Call,
      .readdir = Callback<&DirectoryFs::ReadDirectory>::Call,
      .releasedir = Callback<&DirectoryFs::CloseDirectory>::Call,
      .fsyncdir = Callback<&DirectoryFs::FsyncDirectory>::Call,
      .statfs = Callback<&DirectoryFs::StatFilesystem>::Call,
  };
}

FileStatus DirectoryFs::StatusOf(const NodeTable::Place& place) {
  if (place.orphan) return place.orphan->Stat();
  const std::optional<FileStatus> status = directory_.LookUp(place.path);
  if (!status) ThrowErrno(ENOENT, "find", place.path);
  return *status;
}

double DirectoryFs::CacheSecondsFor(const NodeTable::Place& place) {
  return place.orphan || caching_.warden.MayCache(directory_.slru(), place.path) ? kCacheSeconds
                                                                                 : 0;
}

void DirectoryFs::ReplyAttributes(fuse_req_t request, const NodeTable::Place& place) {
  const double seconds = CacheSecondsFor(place);
  const FileStatus status = StatusOf(place);
  fuse_reply_attr(request, &status, seconds);
}

// The kernel keeps every other request away from a file that is being unlinked. These can come just
// after it has lost its name, and before its node has heard of that.
template <typename Use>
void DirectoryFs::WhilePlacesHold(Use use) {
  try {
    const std::shared_lock lock(names_mutex_);
    return use();
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::no_such_file_or_directory) throw;
  }
  const std::lock_guard no_unlink(unlink_mutex_);
  const std::shared_lock lock(names_mutex_);
  use();
}

void DirectoryFs::Change(fuse_req_t request, std::initializer_list<std::string_view> paths,
                         const std::function<void()>& change) {
  early_barrier_.NoteChangeBy(CallerOf(request));
  caching_.watch.AsOwn(directory_.slru(), paths, LinuxNativeWatch::Act::kAny, change);
}

Event DirectoryFs::Begin(Event::Kind kind, fuse_req_t request, const std::string& path,
                         uint64_t offset, uint64_t size) const {
  return {kind, CallerOf(request), directory_.slru(), path, offset, size};
}

bool DirectoryFs::AlreadyMade(const std::string& path) {
  return Session::RequestIsRepeated() && directory_.LookUp(path);
}

bool DirectoryFs::AlreadyGone(const std::string& path) {
  return Session::RequestIsRepeated() && !directory_.LookUp(path);
}

void DirectoryFs::ReplyEntry(fuse_req_t request, fuse_ino_t parent, const char* name) {
  const NodeTable::Place place{nodes_.ChildPath(parent, name)};
  fuse_entry_param entry{.attr = StatusOf(place)};
  entry.ino = nodes_.Remember(parent, name, S_ISDIR(entry.attr.st_mode));
  // A drop that began before the node was remembered has passed it by, so look only now.
  try {
    entry.entry_timeout = entry.attr_timeout = CacheSecondsFor(place);
    entry.attr = StatusOf(place);
  } catch (const std::system_error&) {
    nodes_.Forget(entry.ino, 1);
    throw;
  }
  const auto reply = [this, request, entry] {
    if (fuse_reply_entry(request, &entry) != 0) nodes_.Forget(entry.ino, 1);
  };
  // Even if it may be cached from now on, the pages are from a time when it may not have been.
  const uint64_t transfers = nodes_.UndroppedTransfers(entry.ino);
  if (transfers == 0) return reply();
  caching_.dropper.DropPagesThen(directory_.slru(), entry.ino,
                                 [=, this, ticket = Session::ParkRequest()] {
                                   nodes_.NoteDropped(entry.ino, transfers);
                                   reply();
                                 });
}

void DirectoryFs::Lookup(fuse_req_t request, fuse_ino_t parent, const char* name) {
  const std::shared_lock lock(names_mutex_);
  ReplyEntry(request, parent, name);
}

void DirectoryFs::Forget(fuse_req_t request, fuse_ino_t node, uint64_t lookups) {
  nodes_.Forget(node, lookups);
  fuse_reply_none(request);
}

void DirectoryFs::GetAttributes(fuse_req_t request, fuse_ino_t node, fuse_file_info* /*info*/) {
  WhilePlacesHold([&] { ReplyAttributes(request, nodes_.Find(node)); });
}

void DirectoryFs::SetAttributes(fuse_req_t request, fuse_ino_t node, FileStatus* wanted, int which,
                                fuse_file_info* /*info*/) {
  const std::shared_lock lock(names_mutex_);
  const NodeTable::Place place = nodes_.Find(node);
  Change(request, {place.path}, [&] {
    if ((which & FUSE_SET_ATTR_SIZE) != 0) {
      place.orphan ? place.orphan->Truncate(wanted->st_size)
                   : directory_.Truncate(CallerOf(request), place.path, wanted->st_size);
    }
    if (const std::optional<Attributes> attributes = AttributesFrom(*wanted, which)) {
      place.orphan ? place.orphan->SetAttributes(*attributes)
                   : directory_.SetAttributes(place.path, *attributes);
    }
  });
  ReplyAttributes(request, place);
}

void DirectoryFs::ReadSymlink(fuse_req_t request, fuse_ino_t node) {
  const std::shared_lock lock(names_mutex_);
  fuse_reply_readlink(request, directory_.ReadSymlink(nodes_.Find(node).path).c_str());
}

void DirectoryFs::MakeFile(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode,
                           dev_t /*device*/) {
  if (!S_ISREG(mode)) ThrowErrno(EPERM, "create the special file", name);
  const std::shared_lock lock(names_mutex_);
  const std::string path = nodes_.ChildPath(parent, name);
  Change(request, {path}, [&] {
    AlreadyMade(path) ? directory_.SetAttributes(path, {.mode = mode & ALLPERMS})
                      : directory_.Create(path, mode & ALLPERMS);
  });
  ReplyEntry(request, parent, name);
}

void DirectoryFs::MakeDirectory(fuse_req_t request, fuse_ino_t parent, const char* name,
                                mode_t mode) {
  const std::shared_lock lock(names_mutex_);
  const std::string path = nodes_.ChildPath(parent, name);
  Change(request, {path}, [&] {
    AlreadyMade(path) ? directory_.SetAttributes(path, {.mode = mode & ALLPERMS})
                      : directory_.MakeDirectory(path, mode & ALLPERMS);
  });
  ReplyEntry(request, parent, name);
}

void DirectoryFs::MakeSymlink(fuse_req_t request, const char* target, fuse_ino_t parent,
                              const char* name) {
  const std::shared_lock lock(names_mutex_);
  const std::string path = nodes_.ChildPath(parent, name);
  if (!AlreadyMade(path)) Change(request, {path}, [&] { directory_.MakeSymlink(path, target); });
  ReplyEntry(request, parent, name);
}

void DirectoryFs::Unlink(fuse_req_t request, fuse_ino_t parent, const char* name) {
  const std::lock_guard one_unlink(unlink_mutex_);
  std::shared_lock shared(names_mutex_);
  const std::string path = nodes_.ChildPath(parent, name);
  std::shared_ptr<TrackedFile> orphan = directory_.KeepOpen(path);
  if (!AlreadyGone(path))
    Change(request, {path}, [&] { directory_.Unlink(CallerOf(request), path); });
  shared.unlock();
  const std::lock_guard lock(names_mutex_);
  nodes_.Unlink(parent, name, std::move(orphan));
  fuse_reply_err(request, 0);
}

void DirectoryFs::RemoveDirectory(fuse_req_t request, fuse_ino_t parent, const char* name) {
  const std::lock_guard lock(names_mutex_);
  const std::string path = nodes_.ChildPath(parent, name);
  if (!AlreadyGone(path)) Change(request, {path}, [&] { directory_.RemoveDirectory(path); });
  nodes_.Unlink(parent, name, nullptr);
  fuse_reply_err(request, 0);
}

void DirectoryFs::Rename(fuse_req_t request, fuse_ino_t parent, const char* name,
                         fuse_ino_t new_parent, const char* new_name, unsigned flags) {
  // The kernel has already refused RENAME_NOREPLACE if the new name exists.
  if ((flags & ~RENAME_NOREPLACE) != 0) ThrowErrno(EINVAL, "exchange", name);
  const std::lock_guard lock(names_mutex_);
  const std::string to = nodes_.ChildPath(new_parent, new_name);
  const std::string from = nodes_.ChildPath(parent, name);
  std::shared_ptr<TrackedFile> orphan;
  if (!AlreadyGone(from)) {
    orphan = directory_.KeepOpen(to);
    Change(request, {from, to}, [&] { directory_.Rename(CallerOf(request), from, to); });
  }
  nodes_.Rename(parent, name, new_parent, new_name, std::move(orphan));
  // It takes its timeouts along, to where nothing watches it.
  if (parent == NodeTable::kRoot && new_parent != parent) caching_.dropper.StartDropping();
  fuse_reply_err(request, 0);
}

void DirectoryFs::Open(fuse_req_t request, fuse_ino_t node, fuse_file_info* info) {
  if (!caching_.warden.IsBlind()) return ReplyAlways<ENOSYS>(request);
  info->fh = kOpenedDirect;
  OpenDirect(request, node, info);
}

NodeTable::Place DirectoryFs::FindToTransfer(fuse_ino_t node, const fuse_file_info& info) {
  return info.fh == kOpenedDirect ? nodes_.Find(node) : nodes_.FindToTransfer(node);
}

void DirectoryFs::Read(fuse_req_t request, fuse_ino_t node, size_t size, off_t offset,
                       fuse_file_info* info) {
  Bytes data;
  activity_.Time({Event::Kind::kRead}, [&] {
    WhilePlacesHold([&] {
      const NodeTable::Place place = FindToTransfer(node, *info);
      data = place.orphan ? place.orphan->Read(offset, size)
                          : directory_.Read(place.path, offset, size);
    });
  });
  fuse_reply_buf(request, data.data(), data.size());
}

void DirectoryFs::Write(fuse_req_t request, fuse_ino_t node, const char* data, size_t size,
                        off_t offset, fuse_file_info* info) {
  early_barrier_.NoteChangeBy(CallerOf(request));
  const auto attempt = [&] {
    // A checkpointer can write a segment that a VACUUM has just removed. Nobody will read that.
    if (nodes_.IsGone(node)) return;
    const NodeTable::Place place = FindToTransfer(node, *info);
    const auto write = [&] {
      place.orphan ? place.orphan->Write(offset, Share(Bytes(data, size)))
                   : directory_.Write(CallerOf(request), place.path, offset, {data, size});
    };
    activity_.Time(Begin(Event::Kind::kWrite, request, place.path, offset, size), [&] {
      caching_.watch.AsOwn(directory_.slru(), {place.path}, LinuxNativeWatch::Act::kWrite,
                           std::ref(write));
    });
  };
  try {
    WhilePlacesHold(attempt);
  } catch (const std::exception&) {
    // The kernel has already put the bytes in its cache, and may leave them there. The reply cannot
    // wait for the drop, since the writer may hold a page's lock.
    caching_.dropper.DropPagesThen(directory_.slru(), node, [] {});
    throw;
  }
  // The kernel follows a cached O_DSYNC write with an FSYNC, but leaves a direct one to us.
  const bool direct = (info->flags & O_DIRECT) != 0 || info->fh == kOpenedDirect;
  if (direct && (info->flags & O_DSYNC) != 0) fsyncs_.Barrier();
  fuse_reply_write(request, size);
}

void DirectoryFs::ReplySync(fuse_req_t request, Event event, SyncAction action) {
  if (action == SyncAction::kDefer) {
    event.kind = Event::Kind::kDeferredFsync;
    return EndSync(request, std::move(event), 0);
  }
  fsyncs_.ReplyAfter(action, std::bind_front(&DirectoryFs::EndSync, this, request, event));
}

void DirectoryFs::EndSync(fuse_req_t request, Event event, int error) {
  activity_.End(std::move(event), error);
  fuse_reply_err(request, error);
}

void DirectoryFs::Fsync(fuse_req_t request, fuse_ino_t node, int /*data_only*/,
                        fuse_file_info* /*info*/) {
  const Event event =
      Begin(Event::Kind::kFsync, request, nodes_.IsGone(node) ? "" : nodes_.Find(node).path);
  ReplySync(request, event, directory_.DecideFsync(event.caller, event.path));
}

void DirectoryFs::FsyncDirectory(fuse_req_t request, fuse_ino_t /*node*/, int /*data_only*/,
                                 fuse_file_info* info) {
  Event event = Begin(Event::Kind::kFsync, request, ".");
  const SyncAction action = directory_.DecideFsyncDirectory(event.caller);
  const auto barrier_began = early_barrier_.Take(event.caller, info->fh);
  if (!barrier_began) return ReplySync(request, event, action);
  event.start = *barrier_began;
  EndSync(request, event, 0);
}

void DirectoryFs::OpenDirectory(fuse_req_t request, fuse_ino_t /*node*/, fuse_file_info* info) {
  info->fh = listings_.Open();
  const pid_t caller = CallerOf(request);
  const bool only_lists = (info->flags & O_DIRECTORY) != 0;  // As opendir() has it.
  if (only_lists || !directory_.MaySyncAtOpen(caller)) {
    fuse_reply_open(request, info);
    return;
  }
  const auto start = std::chrono::steady_clock::now();
  fsyncs_.ReplyAfter(SyncAction::kBarrier, [=, this, opened = *info](int error) {
    // After a failure, the fsync tries again and reports its own.
    if (error == 0) early_barrier_.NoteDone(caller, opened.fh, start);
    fuse_reply_open(request, &opened);
  });
}

void DirectoryFs::ReadDirectory(fuse_req_t request, fuse_ino_t node, size_t size, off_t offset,
                                fuse_file_info* info) {
  const auto listing = listings_.Of(info->fh, offset, [&] {
    const std::shared_lock names(names_mutex_);
    const std::string path = nodes_.Find(node).path;
    std::vector<DirectoryEntry> entries = directory_.List(path);
    // Resolving ".." on the native side could cross into our own mount, so it gets no true inode.
    const ino_t inode = StatusOf({path}).st_ino;
    entries.insert(entries.end(), {{".", inode, S_IFDIR}, {"..", inode, S_IFDIR}});
    return entries;
  });
  Bytes reply(size, '\0');
  size_t used = 0;
  for (auto next = listing->upper_bound(offset); next != listing->end(); ++next) {
    const auto& [position, entry] = *next;
    const FileStatus status{.st_ino = entry.inode, .st_mode = entry.type};
    const size_t needed = fuse_add_direntry(request, &reply[used], size - used, entry.name.c_str(),
                                            &status, position);
    if (needed > size - used) break;
    used += needed;
  }
  fuse_reply_buf(request, reply.data(), used);
}

void DirectoryFs::CloseDirectory(fuse_req_t request, fuse_ino_t /*node*/, fuse_file_info* info) {
  listings_.Close(info->fh);
  fuse_reply_err(request, 0);
}

void DirectoryFs::StatFilesystem(fuse_req_t request, fuse_ino_t /*node*/) {
  const DiskSpace space = directory_.Space();
  fuse_reply_statfs(request, &space);
}

}  // namespace clogfs
