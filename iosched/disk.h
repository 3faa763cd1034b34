// The one seam between clogfs and storage. A simulation replaces everything declared here.
//
// Every call is thread-safe, and reports failure by throwing std::system_error. Paths are relative
// to their Directory, "." is the directory itself, and a final symlink is never followed.

#pragma once

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <vector>

#include "iosched/bytes.h"

namespace clogfs {

using FileStatus = struct stat;
using DiskSpace = struct statvfs;

enum class Access { kRead, kReadWrite };

// The attributes to change. What is empty stays as it is.
struct Attributes {
  std::optional<mode_t> mode;
  std::optional<uid_t> owner;
  std::optional<gid_t> group;
  std::optional<std::array<timespec, 2>> times;  // As utimensat takes them.
};

struct DirectoryEntry {
  std::string name;
  ino_t inode = 0;
  mode_t type = 0;  // The S_IFMT bits, or 0 if the filesystem does not tell.
};

// An open file or directory.
class Handle {
 public:
  virtual ~Handle() = default;
};

class File : public Handle {
 public:
  // Returns fewer bytes than asked for only at the end of the file.
  virtual Bytes Read(uint64_t offset, size_t size) = 0;
  // The same, for many reads in a row.
  virtual void ReadInto(uint64_t offset, size_t size, Bytes& buffer) {
    buffer = Read(offset, size);
  }
  // Writes everything. After a failure, any part may have been written.
  virtual void Write(uint64_t offset, ByteView data) = 0;
  virtual void Truncate(uint64_t size) = 0;
  virtual FileStatus Stat() = 0;
  virtual void SetAttributes(const Attributes& attributes) = 0;
  // Sends dirty pages on their way, without waiting. Makes nothing durable.
  virtual void StartWriteback() = 0;
  // Asks the kernel to fetch these bytes, without waiting for them. It may stop after 128 KiB.
  virtual void StartReading(uint64_t /*offset*/, uint64_t /*size*/) {}
  // False if a read there would wait for the device.
  virtual bool IsCached(uint64_t /*offset*/) { return true; }
  // Asks the kernel to forget its clean pages, so that the next read comes from the device.
  virtual void DropCachedPages() = 0;
};

class Directory : public Handle {
 public:
  // Opens a regular file.
  virtual std::unique_ptr<File> Open(const std::string& path, Access access) = 0;
  // Fails with EEXIST if the name is taken. The mode is exact, whatever the umask.
  virtual std::unique_ptr<File> Create(const std::string& path, mode_t mode) = 0;
  virtual std::unique_ptr<Directory> OpenDirectory(const std::string& path) = 0;
  // Empty if nothing has that name.
  virtual std::optional<FileStatus> Stat(const std::string& path) = 0;
  // The same, for the size alone.
  virtual std::optional<uint64_t> SizeOf(const std::string& path) {
    const std::optional<FileStatus> status = Stat(path);
    return status ? std::optional<uint64_t>(status->st_size) : std::nullopt;
  }
  // Whether we may change it, or for a folder, the names in it.
  virtual bool Writable(const std::string& /*path*/) { return true; }
  // Without "." and "..".
  virtual std::vector<DirectoryEntry> List(const std::string& path) = 0;
  virtual void SetAttributes(const std::string& path, const Attributes& attributes) = 0;
  virtual void MakeDirectory(const std::string& path, mode_t mode) = 0;
  virtual void RemoveDirectory(const std::string& path) = 0;
  virtual void Unlink(const std::string& path) = 0;
  virtual void Rename(const std::string& from, const std::string& to) = 0;
  virtual void MakeSymlink(const std::string& path, const std::string& target) = 0;
  virtual std::string ReadSymlink(const std::string& path) = 0;
  virtual DiskSpace Space() = 0;
  // Makes everything on this directory's filesystem durable.
  virtual void SyncFilesystem() = 0;
};

struct SyncTarget {
  enum class Kind {
    kFile,       // fsync
    kFileData,   // At least fdatasync
    kDirectory,  // fsync
  };
  Handle* handle = nullptr;
  Kind kind = Kind::kFile;
};

class Disk {
 public:
  virtual ~Disk() = default;

  // Syncs the targets together, in no order, and returns one result for each. Does not throw.
  virtual std::vector<std::error_code> Sync(std::span<const SyncTarget> targets) = 0;
  // How batches are run, as `clogfs status` shows it.
  virtual std::string_view Method() const = 0;
};

// Syncs the targets together, and throws the first failure.
void SyncOrThrow(Disk& disk, std::initializer_list<SyncTarget> targets, std::string_view subject);

inline std::chrono::system_clock::time_point ChangeTimeOf(const FileStatus& status) {
  return std::chrono::system_clock::time_point(std::chrono::seconds(status.st_ctim.tv_sec) +
                                               std::chrono::nanoseconds(status.st_ctim.tv_nsec));
}

Bytes ReadWhole(File& file);
// Has all the reads of that range in flight at once, unless it is cached.
void ReadAhead(File& file, uint64_t offset, uint64_t size);
// Empty if the file is missing.
std::optional<Bytes> ReadIfPresent(Directory& folder, const std::string& path);
// These two give nothing for whatever cannot be read. The folder may be a link.
Bytes ReadIfPossible(Directory& folder, const std::string& path, uint64_t offset, size_t size);
std::vector<DirectoryEntry> ListIfPossible(Directory& parent, const std::string& folder);
uint64_t FreeBytes(Directory& directory);

// For a file, or a folder with all that it holds. A missing one is empty.
struct TreeSize {
  uint64_t bytes = 0;
  uint64_t inodes = 0;
};
TreeSize MeasureTree(Directory& directory, const std::string& path);
inline uint64_t TreeBytes(Directory& directory, const std::string& path) {
  return MeasureTree(directory, path).bytes;
}
void RemoveTree(Directory& directory, const std::string& path);

}  // namespace clogfs
