#include "clogengine/state/state_paths.h"

#include <fmt/core.h>

#include <array>

#include "iosched/descriptor.h"

namespace clogfs {
namespace {

// In the order of StatePart.
constexpr std::array kPartNames = {"format",  "intent-log", "catalog",    "valid",
                                   "trash",   "undo",       "last-reset", "harmless",
                                   "history", "daemon.log", "lock"};

std::string OldPathOf(StatePart part) {
  return fmt::format("{}/{}", kStateFolder, kPartNames.at(static_cast<size_t>(part)));
}

// Whatever has the same name there gives way.
void MoveInto(Directory& global, const std::string& path, const std::string& folder) {
  const std::string name = path.substr(path.rfind('/') + 1);
  const bool lacks_prefix =
      S_ISDIR(global.Stat(path).value().st_mode) && !name.starts_with(kFolderPrefix);
  const std::string target =
      fmt::format("{}/{}{}", folder, lacks_prefix ? kFolderPrefix : "", name);
  if (target == path) return;
  RemoveTree(global, target);
  global.Rename(path, target);
}

void GatherOldTrash(Directory& global, Disk& disk) {
  const std::string old_trash = OldPathOf(StatePart::kTrash);
  if (!global.Stat(old_trash)) return;
  for (const std::string& trash : {old_trash, PathOf(StatePart::kTrash)}) {
    if (!global.Stat(trash)) continue;
    for (const DirectoryEntry& entry : global.List(trash)) {
      MoveInto(global, trash + "/" + entry.name, old_trash);
    }
  }
  SyncOrThrow(disk, {{global.OpenDirectory(old_trash).get(), SyncTarget::Kind::kDirectory}},
              "the trash");
}

}  // namespace

std::string PathOf(StatePart part) {
  using enum StatePart;
  const bool is_folder = part == kCatalog || part == kTrash || part == kUndo;
  return fmt::format("{}/{}{}", kPartsFolder, is_folder ? kFolderPrefix : "",
                     kPartNames.at(static_cast<size_t>(part)));
}

std::string Locate(Directory& global, StatePart part) {
  return global.Stat(OldPathOf(part)) ? OldPathOf(part) : PathOf(part);
}

std::string LocateOrNew(Directory& global, StatePart part) try {
  return Locate(global, part);
} catch (const std::system_error&) {
  return PathOf(part);
}

bool HasAnyState(Directory& global) try {
  if (!global.Stat(kStateFolder)) return false;
  const size_t names = global.List(kStateFolder).size();
  if (!global.Stat(kPartsFolder)) return names > 0;
  return names > 1 || !global.List(kPartsFolder).empty();
} catch (const std::system_error&) {
  return true;  // Someone else's, or in a bad way.
}

mode_t StateFolderMode(Directory& global) {
  return S_IRWXU | (global.Stat(".").value().st_mode & (S_IRGRP | S_IXGRP));
}

void MatchStateModes(Directory& global, const std::string& path) {
  const mode_t mode = global.Stat(path).value_or(FileStatus{}).st_mode;
  if (!S_ISDIR(mode) && !S_ISREG(mode)) return;
  const mode_t wanted =
      (mode & S_IRWXU) |
      ((S_ISDIR(mode) ? StateFolderMode(global) : StateFileMode(global)) & S_IRWXG);
  if ((mode & ALLPERMS) != wanted) global.SetAttributes(path, {.mode = wanted});
  for (const DirectoryEntry& entry :
       S_ISDIR(mode) ? global.List(path) : std::vector<DirectoryEntry>())
    MatchStateModes(global, path + "/" + entry.name);
}

void MakeStateFolders(Directory& global) {
  for (const char* folder : {kStateFolder, kPartsFolder}) {
    if (!global.Stat(folder)) global.MakeDirectory(folder, StateFolderMode(global));
  }
}

void SyncStateFolders(Directory& global, Disk& disk) {
  constexpr auto kEntries = SyncTarget::Kind::kDirectory;
  std::vector<std::unique_ptr<Directory>> folders;
  std::vector<SyncTarget> targets = {{&global, kEntries}};
  for (const char* path : {kStateFolder, kPartsFolder}) {
    if (!global.Stat(path)) break;
    targets.push_back({folders.emplace_back(global.OpenDirectory(path)).get(), kEntries});
  }
  for (const std::error_code& error : disk.Sync(targets)) {
    if (error) ThrowErrno(error.value(), "sync", kStateFolder);
  }
}

void MoveOldParts(Directory& global, Disk& disk) {
  if (!global.Stat(kStateFolder)) return;
  std::vector<std::string> paths;
  for (const DirectoryEntry& entry : global.List(kStateFolder)) {
    paths.push_back(fmt::format("{}/{}", kStateFolder, entry.name));
  }
  std::erase(paths, kPartsFolder);
  if (paths.empty()) return;

  MakeStateFolders(global);
  SyncStateFolders(global, disk);
  GatherOldTrash(global, disk);
  for (const std::string& path : paths) MoveInto(global, path, kPartsFolder);
  SyncStateFolders(global, disk);
}

}  // namespace clogfs
