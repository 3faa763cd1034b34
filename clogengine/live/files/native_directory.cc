#include "clogengine/live/files/native_directory.h"

namespace clogfs {
namespace {

constexpr size_t kFilesKeptOpen = 16;

}  // namespace

NativeDirectory::NativeDirectory(std::shared_ptr<Directory> directory, std::string name,
                                 GroupCommit& group)
    : directory_(std::move(directory)),
      name_(std::move(name)),
      group_(group),
      entries_(std::make_shared<TrackedDirectory>(directory_)) {}

std::shared_ptr<TrackedFile> NativeDirectory::Track(const std::string& path,
                                                    std::unique_ptr<File> file, Access access) {
  const ino_t inode = file->Stat().st_ino;
  auto opened = std::make_unique<TrackedFile>(std::move(file), group_);
  std::shared_ptr<TrackedFile> tracked =
      access == Access::kReadWrite ? closer_->Share(std::move(opened), path) : std::move(opened);
  last_opened_.push_back(tracked);
  if (last_opened_.size() > kFilesKeptOpen) last_opened_.pop_front();
  if (open_files_.size() >= sweep_at_size_) {
    ForgetClosedFiles();
    sweep_at_size_ = 2 * open_files_.size();
  }
  OpenFile& entry = open_files_[path];
  if (entry.inode != inode && HasUnsettledWrites(entry)) lost_names_.insert(path);
  entry = {tracked, access, inode, access == Access::kReadWrite ? ++last_use_ : entry.last_use};
  return tracked;
}

std::shared_ptr<TrackedFile> NativeDirectory::Open(const std::string& path, Access access) {
  const std::lock_guard lock(mutex_);
  if (const auto found = open_files_.find(path); found != open_files_.end()) {
    std::shared_ptr<TrackedFile> file = found->second.file.lock();
    if (file && found->second.access >= access) {
      if (access == Access::kReadWrite) found->second.last_use = ++last_use_;
      return file;
    }
  }
  return Track(path, directory_->Open(path, access), access);
}

std::shared_ptr<TrackedFile> NativeDirectory::OpenIfPresent(const std::string& path,
                                                            Access access) {
  try {
    return Open(path, access);
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::no_such_file_or_directory) throw;
    return nullptr;
  }
}

std::shared_ptr<TrackedFile> NativeDirectory::Create(const std::string& path, mode_t mode) {
  const std::shared_ptr<Syncable> parent = ParentOf(path);
  const std::lock_guard lock(mutex_);
  std::unique_ptr<File> created = directory_->Create(path, mode);
  group_.MarkDirty(parent);  // The name is there now, whatever fails next.
  auto file = Track(path, std::move(created), Access::kReadWrite);
  file->MarkDirty();
  return file;
}

// A write can come after the barrier that followed its Open.
bool NativeDirectory::HasUnsettledWrites(const OpenFile& open) const {
  const std::shared_ptr<TrackedFile> file = open.file.lock();
  return open.last_use > settled_use_ || (file && file->HasUnsyncedWrites());
}

bool NativeDirectory::MustLetGo(const std::string& path, const OpenFile& open) {
  if (open.file.expired() && open.last_use <= settled_use_) return true;
  const std::optional<FileStatus> named = directory_->Stat(path);
  if (named ? named->st_ino == open.inode : unlinking_.contains(path)) return false;
  if (HasUnsettledWrites(open)) lost_names_.insert(path);
  return true;
}

void NativeDirectory::CloseReplacedFiles() {
  const std::lock_guard lock(mutex_);
  std::erase_if(open_files_,
                [this](const auto& entry) { return MustLetGo(entry.first, entry.second); });
}

void NativeDirectory::CloseIfReplaced(const std::string& path) {
  const std::lock_guard lock(mutex_);
  const auto found = open_files_.find(path);
  if (found != open_files_.end() && MustLetGo(path, found->second)) open_files_.erase(found);
}

std::set<std::string> NativeDirectory::LostNames() {
  const std::lock_guard lock(mutex_);
  return lost_names_;
}

void NativeDirectory::ForgetLostName(const std::string& path) {
  const std::lock_guard lock(mutex_);
  lost_names_.erase(path);
}

uint64_t NativeDirectory::Mark() {
  const std::lock_guard lock(mutex_);
  return last_use_;
}

void NativeDirectory::Settle(uint64_t mark) {
  const std::lock_guard lock(mutex_);
  settled_use_ = std::max(settled_use_, mark);
  ForgetClosedFiles();
}

void NativeDirectory::ForgetClosedFiles() {
  std::erase_if(open_files_, [this](const auto& entry) {
    return entry.second.file.expired() && entry.second.last_use <= settled_use_;
  });
}

bool NativeDirectory::IsBeingWritten(const std::string& path) {
  const std::lock_guard lock(mutex_);
  const auto found = open_files_.find(path);
  const auto file = found != open_files_.end() ? found->second.file.lock() : nullptr;
  return file && file->HasUnsyncedWrites();
}

void NativeDirectory::Reload(const std::string& path) noexcept try {
  const std::unique_ptr<File> file = directory_->Open(path, Access::kRead);
  if (!IsBeingWritten(path)) file->DropCachedPages();
  file->Read(0, kSegmentBytes);
} catch (const std::system_error&) {
}

std::shared_ptr<Syncable> NativeDirectory::Entries(const std::string& folder) {
  if (folder == ".") return entries_;
  return std::make_shared<TrackedDirectory>(directory_->OpenDirectory(folder));
}

std::shared_ptr<Syncable> NativeDirectory::ParentOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  return Entries(slash == std::string::npos ? "." : path.substr(0, slash));
}

void NativeDirectory::MarkDirty(const std::string& path) {
  if (path != ".") Open(path, Access::kReadWrite)->MarkDirty();
  group_.MarkDirty(ParentOf(path));
}

void NativeDirectory::SetAttributes(const std::string& path, const Attributes& attributes) {
  // The change may take our access away, or be what gives it back.
  const auto open = [&]() -> std::shared_ptr<Syncable> {
    const std::optional<FileStatus> status = Stat(path);
    if (!status || (status->st_mode & S_IRUSR) == 0) return nullptr;
    if (S_ISREG(status->st_mode)) return Open(path, Access::kRead);
    return S_ISDIR(status->st_mode) ? Entries(path) : ParentOf(path);
  };
  std::shared_ptr<Syncable> changed = open();
  directory_->SetAttributes(path, attributes);
  if (!changed) changed = open();
  if (changed) group_.MarkDirty(changed);
}

void NativeDirectory::MakeDirectory(const std::string& path, mode_t mode) {
  const std::shared_ptr<Syncable> parent = ParentOf(path);
  directory_->MakeDirectory(path, mode);
  group_.MarkDirty(parent);
}

void NativeDirectory::MakeSymlink(const std::string& path, const std::string& target) {
  const std::shared_ptr<Syncable> parent = ParentOf(path);
  directory_->MakeSymlink(path, target);
  group_.MarkDirty(parent);
}

void NativeDirectory::RemoveDirectory(const std::string& path) {
  const std::shared_ptr<Syncable> parent = ParentOf(path);
  directory_->RemoveDirectory(path);
  group_.MarkDirty(parent);
}

void NativeDirectory::Unlink(const std::string& path) {
  const std::shared_ptr<Syncable> parent = ParentOf(path);
  // It may wait for the filesystem's journal, and writes to other files need the lock.
  std::unique_lock lock(mutex_);
  const auto announced = unlinking_.insert(path);
  lock.unlock();
  try {
    directory_->Unlink(path);
  } catch (const std::system_error&) {
    lock.lock();
    unlinking_.erase(announced);
    throw;
  }
  lock.lock();
  unlinking_.erase(announced);
  open_files_.erase(path);
  lost_names_.erase(path);
  group_.MarkDirty(parent);
}

void NativeDirectory::Rename(const std::string& from, const std::string& to) {
  const std::shared_ptr<Syncable> old_parent = ParentOf(from);
  const std::shared_ptr<Syncable> new_parent = ParentOf(to);
  const std::lock_guard lock(mutex_);
  directory_->Rename(from, to);
  closer_->NoteRename(from, to);
  std::map<std::string, OpenFile> renamed;
  for (auto& [path, file] : open_files_) {
    if (path == from || path.starts_with(from + "/")) {
      renamed[to + path.substr(from.size())] = std::move(file);
    } else if (path != to) {
      renamed.try_emplace(path, std::move(file));
    }
  }
  open_files_ = std::move(renamed);
  if (lost_names_.erase(from) > 0) lost_names_.insert(to);
  group_.MarkDirty(old_parent);
  group_.MarkDirty(new_parent);
}

std::vector<SegmentId> ListSegments(NativeDirectories& natives) {
  std::vector<SegmentId> segments;
  for (auto& [slru, native] : natives) {
    for (const DirectoryEntry& entry : native.List(".")) {
      if (const auto segment = ParseSegmentName(slru, entry.name)) segments.push_back(*segment);
    }
  }
  std::sort(segments.begin(), segments.end());
  return segments;
}

}  // namespace clogfs
