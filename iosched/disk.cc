#include "iosched/disk.h"

#include "iosched/descriptor.h"

namespace clogfs {

void SyncOrThrow(Disk& disk, std::initializer_list<SyncTarget> targets, std::string_view subject) {
  for (const std::error_code& error : disk.Sync({targets.begin(), targets.size()})) {
    if (error) ThrowErrno(error.value(), "sync", subject);
  }
}

Bytes ReadWhole(File& file) { return file.Read(0, file.Stat().st_size); }

void ReadAhead(File& file, uint64_t offset, uint64_t size) {
  constexpr uint64_t kStepBytes = 128 * kKiB;
  if (size == 0 || file.IsCached(offset + size - 1)) return;
  for (uint64_t at = 0; at < size; at += kStepBytes)
    file.StartReading(offset + at, std::min(kStepBytes, size - at));
}

std::optional<Bytes> ReadIfPresent(Directory& folder, const std::string& path) {
  if (!folder.Stat(path)) return std::nullopt;
  return ReadWhole(*folder.Open(path, Access::kRead));
}

Bytes ReadIfPossible(Directory& folder, const std::string& path, uint64_t offset, size_t size) try {
  return folder.Open(path, Access::kRead)->Read(offset, size);
} catch (const std::system_error&) {
  return {};
}

std::vector<DirectoryEntry> ListIfPossible(Directory& parent, const std::string& folder) try {
  return parent.List(folder + "/.");
} catch (const std::system_error&) {
  return {};
}

uint64_t FreeBytes(Directory& directory) {
  const DiskSpace space = directory.Space();
  return space.f_bavail * space.f_frsize;
}

TreeSize MeasureTree(Directory& directory, const std::string& path) {
  const std::optional<FileStatus> status = directory.Stat(path);
  if (!status) return {};
  if (!S_ISDIR(status->st_mode)) return {static_cast<uint64_t>(status->st_size), 1};
  TreeSize all{0, 1};
  for (const DirectoryEntry& entry : directory.List(path)) {
    const TreeSize part = MeasureTree(directory, path + "/" + entry.name);
    all = {all.bytes + part.bytes, all.inodes + part.inodes};
  }
  return all;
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
