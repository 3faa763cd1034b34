#include "clogengine/audit/cluster/undo_folder.h"

#include <fmt/core.h>

#include "clogengine/base/encoding.h"
#include "clogengine/base/numbers.h"
#include "clogengine/state/state_paths.h"
#include "clogengine/state/trash.h"

namespace clogfs {
namespace {

constexpr auto kFolderEntries = SyncTarget::Kind::kDirectory;
constexpr const char* kFinishedFile = "finished";
constexpr const char* kUndoingFile = "undoing";
constexpr const char* kNewFile = "clogfs-repair.tmp";

std::string BatchName(size_t number) { return fmt::format("table-pages.{}", number); }

std::string EntryName(const UndoEntry& entry, PostgresVersion version) {
  return fmt::format("{:08X}.{}.{}", entry.crc_after, entry.existed ? "before" : "absent",
                     FlatName(entry.segment, version));
}

// No name that a repair writes has a plus sign.
std::string FileName(UndoFile file) {
  std::ranges::replace(file.path, '/', '+');
  return fmt::format("file.{}.{}.{}",
                     file.crc_after ? fmt::format("{:08X}", *file.crc_after) : "REMOVED-",
                     file.existed ? "before" : "absent", file.path);
}

}  // namespace

void ReplaceFile(Disk& disk, Directory& folder, const std::string& name, ByteView content,
                 mode_t mode, const std::function<void(const std::string&)>& before_it_shows) {
  RemoveTree(folder, kNewFile);
  const std::unique_ptr<File> file = folder.Create(kNewFile, mode);
  try {
    file->Write(0, content);
    if (before_it_shows) before_it_shows(kNewFile);
    SyncOrThrow(disk, {{file.get()}}, name);
  } catch (const std::system_error&) {
    folder.Unlink(kNewFile);
    throw;
  }
  folder.Rename(kNewFile, name);
  SyncOrThrow(disk, {{&folder, kFolderEntries}}, name);
}

std::string UndoFolder::Path() const { return Locate(*global_, StatePart::kUndo); }

bool UndoFolder::Exists() const { return global_->Stat(Path()).has_value(); }

RepairProgress UndoFolder::Progress() const {
  if (global_->Stat(Inside(kUndoingFile))) return RepairProgress::kUndoing;
  if (global_->Stat(Inside(kFinishedFile))) return RepairProgress::kFinished;
  return PageBatches() > 0 || !Entries().empty() || !Files().empty() ? RepairProgress::kRepairing
                                                                     : RepairProgress::kNone;
}

std::vector<UndoEntry> UndoFolder::Entries() const {
  std::vector<UndoEntry> entries;
  if (!Exists()) return entries;
  constexpr size_t kSegmentAt = std::string_view("00000000.before.").size();
  for (const DirectoryEntry& file : global_->List(Path())) {
    const std::string& name = file.name;
    const auto segment = ParseFlatName(name.substr(std::min(kSegmentAt, name.size())), version_);
    if (!segment) continue;
    const UndoEntry entry{name, *segment, LeadingNumber<uint32_t>(name, 16),
                          name.find(".before.") != std::string::npos};
    if (EntryName(entry, version_) == name) entries.push_back(entry);
  }
  std::sort(entries.begin(), entries.end(),
            [](const UndoEntry& a, const UndoEntry& b) { return a.segment < b.segment; });
  return entries;
}

std::optional<Bytes> UndoFolder::Before(const UndoEntry& entry) const {
  if (!entry.existed) return std::nullopt;
  return ReadWhole(*global_->Open(Inside(entry.name), Access::kRead));
}

std::vector<UndoFile> UndoFolder::Files() const {
  constexpr size_t kPathAt = std::string_view("file.00000000.before.").size();
  std::vector<UndoFile> files;
  for (const DirectoryEntry& entry :
       Exists() ? global_->List(Path()) : std::vector<DirectoryEntry>()) {
    const std::string& name = entry.name;
    if (name.size() <= kPathAt || name.find("..") != std::string::npos) continue;
    UndoFile file{name, name.substr(kPathAt), ParseNumber<uint32_t>(name.substr(5, 8), 16),
                  name[14] == 'b'};
    std::ranges::replace(file.path, '+', '/');
    if (FileName(file) == name && !file.path.starts_with('/')) files.push_back(file);
  }
  std::ranges::sort(files, {}, [](const UndoFile& one) {
    return std::pair(one.path == kControlFilePath, one.path);
  });
  return files;
}

std::optional<Bytes> UndoFolder::Before(const UndoFile& file) const {
  return Before(UndoEntry{.name = file.name, .existed = file.existed});
}

void UndoFolder::AddFile(Disk& disk, const std::string& path, const std::optional<Bytes>& before,
                         const std::optional<Bytes>& after) const {
  const UndoFile file{"", path, after ? std::optional(Crc32c(*after)) : std::nullopt,
                      before.has_value()};
  ReplaceFile(disk, *global_->OpenDirectory(Path()), FileName(file), before.value_or(""),
              StateFileMode(*global_));
}

size_t UndoFolder::PageBatches() const {
  if (!Exists()) return 0;
  return std::ranges::count_if(global_->List(Path()), [](const DirectoryEntry& file) {
    return file.name.starts_with("table-pages.");
  });
}

Bytes UndoFolder::PageBatch(size_t number) const {
  return ReadWhole(*global_->Open(Inside(BatchName(number)), Access::kRead));
}

void UndoFolder::AddPageBatch(Disk& disk, ByteView batch) const {
  ReplaceFile(disk, *global_->OpenDirectory(Path()), BatchName(PageBatches()), batch,
              StateFileMode(*global_));
}

void UndoFolder::Make(Disk& disk) const {
  // clogfs may never have been here.
  MakeStateFolders(*global_);
  if (!Exists()) global_->MakeDirectory(Path(), StateFolderMode(*global_));
  SyncStateFolders(*global_, disk);
}

void UndoFolder::Add(Disk& disk, SegmentId segment, const std::optional<Bytes>& before,
                     ByteView after) const {
  ReplaceFile(disk, *global_->OpenDirectory(Path()),
              EntryName({"", segment, Crc32c(after), before.has_value()}, version_),
              before.value_or(""), StateFileMode(*global_));
}

Bytes UndoFolder::Misread() const {
  return Progress() == RepairProgress::kFinished
             ? ReadIfPresent(*global_, Inside(kFinishedFile)).value()
             : "";
}

void UndoFolder::Finish(Disk& disk, ByteView misread) const {
  ReplaceFile(disk, *global_->OpenDirectory(Path()), kFinishedFile, misread,
              StateFileMode(*global_));
}

void UndoFolder::Reopen() const { global_->Unlink(Inside(kFinishedFile)); }

void UndoFolder::BeginUndo(Disk& disk) const {
  ReplaceFile(disk, *global_->OpenDirectory(Path()), kUndoingFile, "", StateFileMode(*global_));
}

void UndoFolder::Drop(const UndoEntry& entry) const { global_->Unlink(Inside(entry.name)); }

}  // namespace clogfs
