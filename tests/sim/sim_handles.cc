#include "tests/sim/sim_handles.h"

#include "iosched/descriptor.h"

namespace clogfs::sim {
namespace {

using Kind = Call::Kind;

FileStatus StatusOf(const DiskImage& image, InodeNumber inode) {
  FileStatus status{};
  status.st_ino = inode;
  status.st_mode = image.At(inode).mode;
  status.st_nlink = 1;
  status.st_ctim.tv_nsec = static_cast<int64_t>(image.At(inode).file.changed());
  status.st_size = static_cast<off_t>(image.At(inode).file.cached().size());
  return status;
}

void ChangeMode(SimDisk& disk, InodeNumber inode, const Attributes& attributes) {
  disk.Begin({Kind::kChange, inode});
  mode_t& mode = disk.image().Edit(inode).mode;
  if (attributes.mode) mode = (mode & S_IFMT) | *attributes.mode;
}

class SimFile final : public File {
 public:
  SimFile(SimDisk& disk, InodeNumber inode, Access access)
      : disk_(disk), image_(disk.image()), inode_(inode), access_(access) {}

  InodeNumber inode() const { return inode_; }

  Bytes Read(uint64_t offset, size_t size) override {
    disk_.Begin({Kind::kRead, inode_});
    return image_.At(inode_).file.cached().Read(offset, size);
  }

  void Write(uint64_t offset, ByteView data) override {
    if (access_ == Access::kRead) ThrowErrno(EBADF, "write a file that is open for reading");
    const bool extends = offset + data.size() > image_.At(inode_).file.cached().size();
    const int error = disk_.Announce({Kind::kWrite, inode_, extends, offset, data});
    if (error != 0) {
      data = data.substr(0, disk_.random().Below(data.size() / kSectorBytes + 1) * kSectorBytes);
    }
    if (!data.empty()) {
      CachedFile& file = image_.Edit(inode_).file;
      file.Write(image_.serial(), offset, data);
    }
    if (error != 0) ThrowErrno(error, "write to the simulated disk");
  }

  void Truncate(uint64_t size) override {
    if (access_ == Access::kRead) ThrowErrno(EINVAL, "truncate a file that is open for reading");
    disk_.Begin({Kind::kChange, inode_});
    CachedFile& file = image_.Edit(inode_).file;
    file.Truncate(image_.serial(), size);
  }

  FileStatus Stat() override {
    disk_.Begin({Kind::kRead, inode_});
    return StatusOf(image_, inode_);
  }

  void SetAttributes(const Attributes& to) override { ChangeMode(disk_, inode_, to); }
  // Any unsynced sector may survive a power cut as it is.
  void StartWriteback() override { disk_.Begin({Kind::kRead, inode_}); }
  void DropCachedPages() override { image_.Edit(inode_).file.Evict(); }

 private:
  SimDisk& disk_;
  DiskImage& image_;
  const InodeNumber inode_;
  const Access access_;
};

class SimDirectory final : public Directory {
 public:
  SimDirectory(SimDisk& disk, InodeNumber inode)
      : disk_(disk), image_(disk.image()), inode_(inode) {}

  InodeNumber inode() const { return inode_; }

  std::unique_ptr<File> Open(const std::string& path, Access access) override {
    return FileAt(disk_, LookUp(path, S_IFREG, EINVAL), access);
  }

  std::unique_ptr<File> Create(const std::string& path, mode_t mode) override {
    return FileAt(disk_, Add(path, S_IFREG | mode), Access::kReadWrite);
  }

  std::unique_ptr<Directory> OpenDirectory(const std::string& path) override {
    return DirectoryAt(disk_, LookUp(path, S_IFDIR, ENOTDIR));
  }

  std::optional<FileStatus> Stat(const std::string& path) override {
    disk_.Begin({Kind::kRead, inode_});
    const InodeNumber found = image_.Find(path, inode_);
    if (found == kNoInode) return std::nullopt;
    return StatusOf(image_, found);
  }

  std::vector<DirectoryEntry> List(const std::string& path) override {
    std::vector<DirectoryEntry> entries;
    for (const auto& [name, child] : image_.At(LookUp(path, S_IFDIR, ENOTDIR)).entries) {
      entries.push_back({name, child, image_.At(child).mode & S_IFMT});
    }
    return entries;
  }

  void SetAttributes(const std::string& path, const Attributes& to) override {
    ChangeMode(disk_, Existing(path), to);
  }

  void MakeDirectory(const std::string& path, mode_t mode) override { Add(path, S_IFDIR | mode); }

  void RemoveDirectory(const std::string& path) override {
    disk_.Begin({Kind::kChange, inode_});
    const Inode& removed = image_.At(Existing(path));
    if (!S_ISDIR(removed.mode)) ThrowErrno(ENOTDIR, "remove", path);
    if (!removed.entries.empty()) ThrowErrno(ENOTEMPTY, "remove", path);
    image_.ChangeNames({Naming(path, kNoInode)});
  }

  void Unlink(const std::string& path) override {
    disk_.Begin({Kind::kChange, inode_});
    if (S_ISDIR(image_.At(Existing(path)).mode)) ThrowErrno(EISDIR, "remove", path);
    image_.ChangeNames({Naming(path, kNoInode)});
  }

  void Rename(const std::string& from, const std::string& to) override {
    disk_.Begin({Kind::kChange, inode_});
    image_.ChangeNames({Naming(from, kNoInode), Naming(to, Existing(from))});
  }

  void MakeSymlink(const std::string& path, const std::string& target) override {
    CachedFile& link = image_.Edit(Add(path, S_IFLNK | 0777)).file;
    link.Write(image_.serial(), 0, target);
    link.Sync(image_.serial());
  }

  std::string ReadSymlink(const std::string& path) override {
    return image_.At(LookUp(path, S_IFLNK, EINVAL)).file.cached().Whole();
  }

  // A full disk strikes without warning, as when another process takes the last block.
  DiskSpace Space() override {
    disk_.Begin({Kind::kRead, inode_});
    DiskSpace space{};
    space.f_bsize = space.f_frsize = 4 * kKiB;
    space.f_blocks = space.f_bfree = space.f_bavail = kMiB;
    return space;
  }

  void SyncFilesystem() override {
    disk_.Begin({Kind::kSync, inode_});
    image_.SyncEverything();
    if (image_.TakeSyncError()) ThrowErrno(EIO, "sync the simulated filesystem");
  }

 private:
  InodeNumber Existing(const std::string& path) const {
    const InodeNumber found = image_.Find(path, inode_);
    if (found == kNoInode) ThrowErrno(ENOENT, "find", path);
    return found;
  }

  InodeNumber LookUp(const std::string& path, mode_t type, int error_for_another_type) {
    disk_.Begin({Kind::kRead, inode_});
    const InodeNumber found = Existing(path);
    if ((image_.At(found).mode & S_IFMT) != type) ThrowErrno(error_for_another_type, "open", path);
    return found;
  }

  NameEdit Naming(const std::string& path, InodeNumber target) const {
    const size_t slash = path.rfind('/');
    if (slash == std::string::npos) return {inode_, path, target};
    return {Existing(path.substr(0, slash)), path.substr(slash + 1), target};
  }

  InodeNumber Add(const std::string& path, mode_t mode) {
    disk_.Begin({Kind::kChange, inode_, true});
    if (image_.Find(path, inode_) != kNoInode) ThrowErrno(EEXIST, "create", path);
    const InodeNumber added = image_.NewInode(mode);
    image_.ChangeNames({Naming(path, added)});
    return added;
  }

  SimDisk& disk_;
  DiskImage& image_;
  const InodeNumber inode_;
};

}  // namespace

std::unique_ptr<File> FileAt(SimDisk& disk, InodeNumber inode, Access access) {
  return std::make_unique<SimFile>(disk, inode, access);
}

std::unique_ptr<Directory> DirectoryAt(SimDisk& disk, InodeNumber inode) {
  return std::make_unique<SimDirectory>(disk, inode);
}

InodeNumber InodeOf(const SyncTarget& target) {
  return target.kind == SyncTarget::Kind::kDirectory
             ? dynamic_cast<const SimDirectory&>(*target.handle).inode()
             : dynamic_cast<const SimFile&>(*target.handle).inode();
}

}  // namespace clogfs::sim
