#include "iosched/disk.h"

#include "iosched/descriptor.h"

namespace clogfs {

void SyncOrThrow(Disk& disk, std::initializer_list<SyncTarget> targets, std::string_view subject) {
  for (const std::error_code& error : disk.Sync({targets.begin(), targets.size()})) {
    if (error) ThrowErrno(error.value(), "sync", subject);
  }
}

Bytes ReadWhole(File& file) { return file.Read(0, file.Stat().st_size); }

uint64_t FreeBytes(Directory& directory) {
  const DiskSpace space = directory.Space();
  return space.f_bavail * space.f_frsize;
}

uint64_t TreeBytes(Directory& directory, const std::string& path) {
  const std::optional<FileStatus> status = directory.Stat(path);
  if (!status) return 0;
  if (!S_ISDIR(status->st_mode)) return status->st_size;
  uint64_t bytes = 0;
  for (const DirectoryEntry& entry : directory.List(path)) {
    bytes += TreeBytes(directory, path + "/" + entry.name);
  }
  return bytes;
}

void RemoveTree(Directory& directory, const std::string& path) {
  const std::optional<FileStatus> status = directory.Stat(path);
  if (!status) return;
  if (!S_ISDIR(status->st_mode)) return directory.Unlink(path);
  for (const DirectoryEntry& entry : directory.List(path)) {
    RemoveTree(directory, path + "/" + entry.name);
  }
  directory.RemoveDirectory(path);
}

}  // namespace clogfs
