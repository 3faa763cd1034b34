#include "clogengine/state/state_folder.h"

#include <fmt/core.h>

#include <charconv>

#include "clogengine/base/problem.h"

namespace clogfs {
namespace {

constexpr const char* kFormatFile = "pgsql_tmp.clogfs/format";
constexpr const char* kLogFile = "pgsql_tmp.clogfs/intent-log";
constexpr const char* kMarkerFile = "pgsql_tmp.clogfs/valid";
constexpr mode_t kPrivateFile = 0600;

// 0 if there is no telling.
int ReadFormat(Directory& global) {
  if (!global.Stat(kFormatFile)) return 0;
  const Bytes text = global.Open(kFormatFile, Access::kRead)->Read(0, 16);
  int format = 0;
  std::from_chars(text.data(), text.data() + text.size(), format);
  return format;
}

LogPosition ReadSynced(Directory& global) {
  if (!global.Stat(kMarkerFile)) return 0;
  Bytes note = global.Open(kMarkerFile, Access::kRead)->Read(0, sizeof(LogPosition));
  note.resize(sizeof(LogPosition));
  return GetAt<LogPosition>(note, 0);
}

std::unique_ptr<File> Replace(Directory& global, const char* path) {
  RemoveTree(global, path);
  return global.Create(path, kPrivateFile);
}

std::string CatalogPath() { return std::string("global/") + kCatalogFolder; }

}  // namespace

StateCondition StateFolder::Inspect(Directory& global) {
  const std::optional<FileStatus> folder = global.Stat(kStateFolder);
  if (!folder) return StateCondition::kAbsent;
  const FileStatus parent = global.Stat(".").value();
  const std::string refusal = fmt::format("cannot use the state in \"global/{}\"", kStateFolder);
  // State kept elsewhere would outlive a restored snapshot, and then be trusted.
  if (!S_ISDIR(folder->st_mode) || folder->st_dev != parent.st_dev) {
    throw Problem(refusal, "It is not a plain folder on the data directory's own filesystem.",
                  "Remove it. That loses none of PostgreSQL's data.");
  }
  if (folder->st_uid != parent.st_uid) {
    throw Problem(
        refusal, "It does not belong to the data directory's owner.",
        "Give it back with chown -R, or remove it, which loses none of PostgreSQL's data.");
  }
  const int format = ReadFormat(global);
  if (format > kStateFormat) {
    throw Problem(refusal,
                  fmt::format("It has format {}, and this clogfs knows formats up to {}.", format,
                              kStateFormat),
                  "Use the newer clogfs that wrote it. Or remove the folder, which loses none of "
                  "PostgreSQL's data.");
  }
  if (format != kStateFormat) {
    return global.Stat(kCatalogFolder) ? StateCondition::kUnreadable : StateCondition::kAbsent;
  }
  return global.Stat(kMarkerFile) ? StateCondition::kValid : StateCondition::kVoid;
}

void StateFolder::MakeFolder(Directory& global) {
  if (!global.Stat(kStateFolder)) global.MakeDirectory(kStateFolder, 0700);
}

std::shared_ptr<SecondCopy> StateFolder::Open(StoreAccess access) const {
  std::unique_ptr<File> log =
      global_->Open(kLogFile, access == StoreAccess::kRead ? Access::kRead : Access::kReadWrite);
  const LogPosition synced = ReadSynced(*global_);
  auto copy = std::make_shared<SecondCopy>(open_store_(CatalogPath(), access), std::move(log),
                                           settings_.cache_bytes);
  if (copy->replayed_end() < synced) {
    throw Malformed("the intent log or the catalog has lost records that were synced");
  }
  return copy;
}

std::shared_ptr<SecondCopy> StateFolder::Salvage(ByteView control_image,
                                                 PostgresVersion version) const {
  if (!HasMarker()) return nullptr;
  const std::unique_ptr<File> log =
      global_->Stat(kLogFile) ? global_->Open(kLogFile, Access::kRead) : nullptr;
  Remains remains =
      GatherRemains(std::bind_front(open_store_, CatalogPath()), log.get(), ReadSynced(*global_));
  if (!BelongTo(remains, control_image, version)) return nullptr;
  return std::make_shared<SecondCopy>(std::move(remains));
}

bool StateFolder::HasMarker() const { return global_->Stat(kMarkerFile).has_value(); }

void StateFolder::NoteSynced(LogPosition position) const {
  Bytes note;
  Put(note, position);
  global_->Open(kMarkerFile, Access::kReadWrite)->Write(0, note);
}

void StateFolder::SyncNote() const {
  SyncOrThrow(disk_, {{global_->Open(kMarkerFile, Access::kReadWrite).get()}}, kMarkerFile);
}

std::shared_ptr<SecondCopy> StateFolder::Create() const {
  MakeFolder(*global_);
  const std::unique_ptr<Directory> folder = global_->OpenDirectory(kStateFolder);
  const std::unique_ptr<File> format = Replace(*global_, kFormatFile);
  format->Write(0, fmt::format("{}\n", kStateFormat));
  const std::unique_ptr<File> log = Replace(*global_, kLogFile);
  IntentLog::Format(*log, settings_.log_bytes);
  Catalog(open_store_(CatalogPath(), StoreAccess::kCreate)).Apply({}, {.epoch = 1, .applied = 0});
  const SyncTarget entries{folder.get(), SyncTarget::Kind::kDirectory};
  SyncOrThrow(disk_,
              {{format.get()}, {log.get()}, entries, {global_.get(), SyncTarget::Kind::kDirectory}},
              kStateFolder);

  std::shared_ptr<SecondCopy> copy = Open(StoreAccess::kReadWrite);
  const std::unique_ptr<File> marker = global_->Create(kMarkerFile, kPrivateFile);
  SyncOrThrow(disk_, {{marker.get()}, entries}, kStateFolder);
  return copy;
}

bool StateFolder::Intact() const {
  return HasMarker() && global_->Stat(kFormatFile) && global_->Stat(kLogFile) && HasCatalog();
}

bool StateFolder::HasRoom() const {
  return FreeBytes(*global_) + TreeBytes(*global_, kLogFile) >= 2 * settings_.log_bytes;
}

void StateFolder::Void() const {
  try {
    global_->Unlink(kMarkerFile);
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::no_such_file_or_directory) throw;
  }
}

void StateFolder::SyncVoid() const {
  // Someone else may have voided the state by deleting its folder.
  const std::unique_ptr<Directory> folder =
      global_->OpenDirectory(global_->Stat(kStateFolder) ? kStateFolder : ".");
  SyncOrThrow(
      disk_,
      {{folder.get(), SyncTarget::Kind::kDirectory}, {global_.get(), SyncTarget::Kind::kDirectory}},
      kStateFolder);
}

}  // namespace clogfs
