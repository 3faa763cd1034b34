#include "iosched/linux_disk.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <climits>
#include <cstdio>

namespace clogfs {
namespace {

constexpr auto kUnchanged = static_cast<uid_t>(-1);

class LinuxFile final : public File {
 public:
  LinuxFile(Descriptor fd, std::string name) : fd_(std::move(fd)), name_(std::move(name)) {}

  int fd() const { return fd_.get(); }

  Bytes Read(uint64_t offset, size_t size) override {
    Bytes data;
    ReadInto(offset, size, data);
    return data;
  }

  void ReadInto(uint64_t offset, size_t size, Bytes& data) override {
    data.resize(size);
    size_t done = 0;
    while (done < size) {
      const auto at = static_cast<off_t>(offset + done);
      const ssize_t count = Checked(pread(fd(), &data[done], size - done, at), "read", name_);
      if (count == 0) break;
      done += count;
    }
    data.resize(done);
  }

  void Write(uint64_t offset, ByteView data) override {
    while (!data.empty()) {
      const auto at = static_cast<off_t>(offset);
      const ssize_t count = Checked(pwrite(fd(), data.data(), data.size(), at), "write", name_);
      data.remove_prefix(count);
      offset += count;
    }
  }

  void Truncate(uint64_t size) override {
    Checked(ftruncate(fd(), static_cast<off_t>(size)), "truncate", name_);
  }

  FileStatus Stat() override {
    FileStatus status{};
    Checked(fstat(fd(), &status), "stat", name_);
    return status;
  }

  void SetAttributes(const Attributes& to) override {
    if (to.owner || to.group) {
      Checked(fchown(fd(), to.owner.value_or(kUnchanged), to.group.value_or(kUnchanged)),
              "change the owner of", name_);
    }
    if (to.mode) Checked(fchmod(fd(), *to.mode), "change the mode of", name_);
    if (to.times) Checked(futimens(fd(), to.times->data()), "set the times of", name_);
  }

  void StartWriteback() override {
    Checked(sync_file_range(fd(), 0, 0, SYNC_FILE_RANGE_WRITE), "start writeback of", name_);
  }

  void StartReading(uint64_t offset, uint64_t size) override {
    posix_fadvise(fd(), static_cast<off_t>(offset), static_cast<off_t>(size), POSIX_FADV_WILLNEED);
  }

  bool IsCached(uint64_t offset) override {
    char byte = 0;
    const iovec one{&byte, 1};
    return preadv2(fd(), &one, 1, static_cast<off_t>(offset), RWF_NOWAIT) >= 0 || errno != EAGAIN;
  }

  void DropCachedPages() override { posix_fadvise(fd(), 0, 0, POSIX_FADV_DONTNEED); }

 private:
  const Descriptor fd_;
  const std::string name_;
};

class LinuxDirectory final : public Directory {
 public:
  LinuxDirectory(Descriptor fd, std::string name) : fd_(std::move(fd)), name_(std::move(name)) {}

  int fd() const { return fd_.get(); }
  const Descriptor& descriptor() const { return fd_; }

  std::unique_ptr<File> Open(const std::string& path, Access access) override {
    // O_NONBLOCK does nothing to a regular file, and keeps a stray FIFO from hanging the caller.
    const int flags = (access == Access::kRead ? O_RDONLY : O_RDWR) | O_NONBLOCK;
    auto file = LinuxFileFrom(OpenAt(path, flags), NameOf(path));
    if (!S_ISREG(file->Stat().st_mode)) ThrowErrno(EINVAL, "open the special file", NameOf(path));
    return file;
  }

  std::unique_ptr<File> Create(const std::string& path, mode_t mode) override {
    auto file = LinuxFileFrom(OpenAt(path, O_RDWR | O_CREAT | O_EXCL, mode), NameOf(path));
    if ((file->Stat().st_mode & ALLPERMS) != mode) file->SetAttributes({.mode = mode});
    return file;
  }

  std::unique_ptr<Directory> OpenDirectory(const std::string& path) override {
    return LinuxDirectoryFrom(OpenAt(path, O_RDONLY | O_DIRECTORY), NameOf(path));
  }

  std::optional<FileStatus> Stat(const std::string& path) override {
    FileStatus status{};
    const int result = fstatat(fd(), path.c_str(), &status, AT_SYMLINK_NOFOLLOW);
    if (result < 0 && errno == ENOENT) return std::nullopt;
    Check(result, "stat", path);
    return status;
  }

  // Once a file's times have been read, Linux stamps its next write exactly, through the journal.
  std::optional<uint64_t> SizeOf(const std::string& path) override {
    struct statx status {};
    const int result = statx(fd(), path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_SIZE, &status);
    if (result < 0 && errno == ENOENT) return std::nullopt;
    Check(result, "stat", path);
    return status.stx_size;
  }

  bool Writable(const std::string& path) override {
    return faccessat(fd(), path.c_str(), R_OK | W_OK, AT_EACCESS) == 0;
  }

  std::vector<DirectoryEntry> List(const std::string& path) override {
    Descriptor opened = OpenAt(path, O_RDONLY | O_DIRECTORY);
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(fdopendir(opened.get()), closedir);
    Check(stream ? 0 : -1, "list", path);
    opened.Release();
    std::vector<DirectoryEntry> entries;
    while (true) {
      errno = 0;
      const dirent* entry = readdir(stream.get());
      if (entry == nullptr) break;
      std::string name = entry->d_name;
      if (name == "." || name == "..") continue;
      entries.push_back({std::move(name), entry->d_ino, mode_t{entry->d_type} << 12});
    }
    Check(errno == 0 ? 0 : -1, "list", path);
    return entries;
  }

  void SetAttributes(const std::string& path, const Attributes& to) override {
    if (to.owner || to.group) {
      Check(fchownat(fd(), path.c_str(), to.owner.value_or(kUnchanged),
                     to.group.value_or(kUnchanged), AT_SYMLINK_NOFOLLOW),
            "change the owner of", path);
    }
    if (to.mode) {
      Check(fchmodat(fd(), path.c_str(), *to.mode, AT_SYMLINK_NOFOLLOW), "change the mode of",
            path);
    }
    if (to.times) {
      Check(utimensat(fd(), path.c_str(), to.times->data(), AT_SYMLINK_NOFOLLOW),
            "set the times of", path);
    }
  }

  void MakeDirectory(const std::string& path, mode_t mode) override {
    Check(mkdirat(fd(), path.c_str(), mode), "create", path);
    SetAttributes(path, {.mode = mode});
  }

  void RemoveDirectory(const std::string& path) override {
    Check(unlinkat(fd(), path.c_str(), AT_REMOVEDIR), "remove", path);
  }

  void Unlink(const std::string& path) override {
    Check(unlinkat(fd(), path.c_str(), 0), "remove", path);
  }

  void Rename(const std::string& from, const std::string& to) override {
    Check(renameat(fd(), from.c_str(), fd(), to.c_str()), "rename", from);
  }

  void MakeSymlink(const std::string& path, const std::string& target) override {
    Check(symlinkat(target.c_str(), fd(), path.c_str()), "create", path);
  }

  std::string ReadSymlink(const std::string& path) override {
    std::string target(PATH_MAX, '\0');
    const ssize_t size = readlinkat(fd(), path.c_str(), target.data(), target.size());
    Check(size, "read the link", path);
    target.resize(size);
    return target;
  }

  DiskSpace Space() override {
    DiskSpace space{};
    Checked(fstatvfs(fd(), &space), "measure the free space of", name_);
    return space;
  }

  void SyncFilesystem() override { Checked(syncfs(fd()), "sync the filesystem of", name_); }

 private:
  std::string NameOf(const std::string& path) const {
    return path == "." ? name_ : name_ + "/" + path;
  }

  void Check(ssize_t result, std::string_view action, const std::string& path) const {
    const int error = errno;
    if (result < 0) ThrowErrno(error, action, NameOf(path));
  }

  Descriptor OpenAt(const std::string& path, int flags, mode_t mode = 0) const {
    Descriptor opened(openat(fd(), path.c_str(), flags | O_CLOEXEC | O_NOFOLLOW, mode));
    Check(opened.get(), "open", path);
    return opened;
  }

  const Descriptor fd_;
  const std::string name_;
};

}  // namespace

std::unique_ptr<File> LinuxFileFrom(Descriptor fd, std::string name) {
  return std::make_unique<LinuxFile>(std::move(fd), std::move(name));
}

std::unique_ptr<Directory> LinuxDirectoryFrom(Descriptor fd, std::string name) {
  return std::make_unique<LinuxDirectory>(std::move(fd), std::move(name));
}

std::unique_ptr<Directory> OpenLinuxDirectory(const std::string& path) {
  Descriptor fd(Checked(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open", path));
  return LinuxDirectoryFrom(std::move(fd), path);
}

std::string ProcPathOf(const Directory& directory) {
  return dynamic_cast<const LinuxDirectory&>(directory).descriptor().ProcPath();
}

Descriptor DuplicateOf(const Directory& directory) {
  return dynamic_cast<const LinuxDirectory&>(directory).descriptor().Duplicate();
}

Descriptor NewMemoryFile(const char* name) {
  return Descriptor(Checked(memfd_create(name, MFD_CLOEXEC), "create", name));
}

int DescriptorOf(const SyncTarget& target) {
  return target.kind == SyncTarget::Kind::kDirectory
             ? dynamic_cast<const LinuxDirectory&>(*target.handle).fd()
             : dynamic_cast<const LinuxFile&>(*target.handle).fd();
}

}  // namespace clogfs
