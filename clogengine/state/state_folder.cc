#include "clogengine/state/state_folder.h"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <utility>

#include "clogengine/base/numbers.h"
#include "clogengine/base/problem.h"

namespace clogfs {
namespace {

// In a marker that could not be unlinked. No log reaches this far, so no release trusts the state.
constexpr LogPosition kVoidNote = ~LogPosition{0};

// Whether we may not, as opposed to a failure of the disk.
bool IsRefusal(const std::system_error& error) {
  const int code = error.code().value();
  return code == EACCES || code == EPERM || code == EROFS || code == ENOTDIR || code == ELOOP ||
         code == EISDIR;
}

void WriteNote(File& marker, LogPosition position) {
  Bytes note;
  Put(note, position);
  marker.Write(0, note);
}

// 0 if there is no telling.
int ReadFormat(Directory& global) {
  if (!Has(global, StatePart::kFormat)) return 0;
  const Bytes text = global.Open(Locate(global, StatePart::kFormat), Access::kRead)->Read(0, 16);
  return LeadingNumber<int>(text);
}

LogPosition ReadSynced(Directory& global) {
  if (!Has(global, StatePart::kMarker)) return 0;
  Bytes note =
      global.Open(Locate(global, StatePart::kMarker), Access::kRead)->Read(0, sizeof(LogPosition));
  note.resize(sizeof(LogPosition));
  return GetAt<LogPosition>(note, 0);
}

std::unique_ptr<File> Replace(Directory& global, StatePart part) {
  RemoveTree(global, PathOf(part));
  return global.Create(PathOf(part), StateFileMode(global));
}

}  // namespace

StateCondition StateFolder::Inspect(Directory& global) {
  if (!global.Stat(kStateFolder)) return StateCondition::kAbsent;
  const FileStatus parent = global.Stat(".").value();
  const std::string refusal = fmt::format("cannot use the state in \"global/{}\"", kStateFolder);
  for (const char* path : {kStateFolder, kPartsFolder}) {
    const FileStatus folder = global.Stat(path).value_or(parent);
    // State kept elsewhere would outlive a restored snapshot, and then be trusted.
    if (!S_ISDIR(folder.st_mode) || folder.st_dev != parent.st_dev) {
      throw Problem(refusal, "It is not a plain folder on the data directory's own filesystem.",
                    "Remove it. That loses none of PostgreSQL's data.");
    }
    if (folder.st_uid != parent.st_uid) {
      throw Problem(
          refusal, "It does not belong to the data directory's owner.",
          "Give it back with chown -R, or remove it, which loses none of PostgreSQL's data.");
    }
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
    return Has(global, StatePart::kCatalog) ? StateCondition::kUnreadable : StateCondition::kAbsent;
  }
  const bool marked = Has(global, StatePart::kMarker) && ReadSynced(global) != kVoidNote;
  return marked ? StateCondition::kValid : StateCondition::kVoid;
}

std::string StateFolder::WhyUnusable(Directory& global) {
  const std::string folder = fmt::format("\"global/{}\"", kStateFolder);
  try {
    Inspect(global);
    const auto writable = [&](const std::string& path) {
      return !global.Stat(path) || global.Writable(path);
    };
    const std::string catalog = Locate(global, StatePart::kCatalog);
    if (global.Writable(global.Stat(catalog) ? catalog : ".") && writable(kStateFolder) &&
        writable(kPartsFolder)) {
      return {};
    }
  } catch (const Problem& problem) {
    const std::string hint = problem.hint().substr(0, problem.hint().size() - 1);  // Its full stop.
    return fmt::format("{}. {} {}", problem.what(), problem.detail(), hint);
  } catch (const std::system_error& error) {
    if (!IsRefusal(error)) return {};  // That shows again when it is opened.
  }
  return folder + " cannot be written. Give it back to the data directory's owner, or remove it";
}

void StateFolder::Migrate() const try {
  MoveOldParts(*global_, disk_);
  MatchStateModes(*global_);
} catch (const std::system_error& error) {
  spdlog::warn("the state stays where some backups include it: {}", error.what());
}

std::shared_ptr<SecondCopy> StateFolder::Open(StoreAccess access) const {
  std::unique_ptr<File> log = global_->Open(
      At(StatePart::kLog), access == StoreAccess::kRead ? Access::kRead : Access::kReadWrite);
  const LogPosition synced = ReadSynced(*global_);
  auto copy = std::make_shared<SecondCopy>(open_store_(CatalogPath(), access), std::move(log),
                                           settings_.cache_bytes);
  if (copy->replayed_end() < synced) {
    throw Malformed("the copy has lost records that were synced");
  }
  return copy;
}

void StateFolder::Hold() const {
  const std::string marker = At(StatePart::kMarker);
  Held held{global_->OpenDirectory(marker.substr(0, marker.rfind('/'))),
            global_->Open(marker, Access::kReadWrite)};
  const std::lock_guard lock(mutex_);
  valid_ = std::move(held);
}

StateFolder::Held StateFolder::Valid() const {
  const std::lock_guard lock(mutex_);
  return valid_;
}

std::shared_ptr<SecondCopy> StateFolder::Salvage(ByteView control_image,
                                                 PostgresVersion version) const {
  if (!HasMarker()) return nullptr;
  if (ReadSynced(*global_) == kVoidNote) return nullptr;
  const std::unique_ptr<File> log = global_->Stat(At(StatePart::kLog))
                                        ? global_->Open(At(StatePart::kLog), Access::kRead)
                                        : nullptr;
  Remains remains =
      GatherRemains(std::bind_front(open_store_, CatalogPath()), log.get(), ReadSynced(*global_));
  if (!BelongTo(remains, control_image, version)) return nullptr;
  return std::make_shared<SecondCopy>(std::move(remains));
}

bool StateFolder::HasMarker() const { return global_->Stat(At(StatePart::kMarker)).has_value(); }

void StateFolder::NoteSynced(LogPosition position) const {
  const std::lock_guard lock(mutex_);
  if (valid_.marker) WriteNote(*valid_.marker, position);
}

void StateFolder::SyncNote() const {
  if (const Held held = Valid(); held.marker)
    SyncOrThrow(disk_, {{held.marker.get(), SyncTarget::Kind::kFileData}}, kStateFolder);
}

std::shared_ptr<SecondCopy> StateFolder::Create(uint64_t log_bytes) const {
  MoveOldParts(*global_, disk_);
  MakeStateFolders(*global_);
  const std::unique_ptr<File> format = Replace(*global_, StatePart::kFormat);
  format->Write(0, fmt::format("{}\n", kStateFormat));
  const std::unique_ptr<File> log = Replace(*global_, StatePart::kLog);
  IntentLog::Format(*log, log_bytes);
  Catalog(open_store_(CatalogPath(), StoreAccess::kCreate)).Apply({}, {.epoch = 1, .applied = 0});
  SyncOrThrow(disk_, {{format.get()}, {log.get()}}, kStateFolder);
  SyncStateFolders(*global_, disk_);

  std::shared_ptr<SecondCopy> copy = Open(StoreAccess::kReadWrite);
  const std::unique_ptr<File> marker =
      global_->Create(PathOf(StatePart::kMarker), StateFileMode(*global_));
  const std::unique_ptr<Directory> folder = global_->OpenDirectory(kPartsFolder);
  SyncOrThrow(disk_, {{marker.get()}, {folder.get(), SyncTarget::Kind::kDirectory}}, kStateFolder);
  return copy;
}

std::string StateFolder::Harm() const {
  if (std::string why = WhyUnusable(*global_); !why.empty()) return why;
  const std::optional<FileStatus> marker = global_->Stat(At(StatePart::kMarker));
  if (!marker || !Has(*global_, StatePart::kFormat) || !Has(*global_, StatePart::kLog) ||
      !HasCatalog()) {
    return "the state was deleted";
  }
  const Held held = Valid();
  return held.marker && held.marker->Stat().st_ino != marker->st_ino ? "the state was replaced"
                                                                     : "";
}

void StateFolder::EmptyLog() const {
  if (global_->Stat(At(StatePart::kLog)))
    global_->Open(At(StatePart::kLog), Access::kReadWrite)->Truncate(0);
}

void StateFolder::Discard() const {
  EmptyLog();  // The next barrier may still have it open, and with it all its room.
  RemoveTree(*global_, At(StatePart::kCatalog));
  RemoveTree(*global_, At(StatePart::kLog));
}

bool StateFolder::IsOthers() const {
  try {
    Inspect(*global_);
  } catch (const Problem&) {
    return true;
  } catch (const std::system_error&) {
    return false;
  }
  return false;
}

bool StateFolder::Void() const {
  const std::lock_guard lock(mutex_);
  if (!valid_.marker && IsOthers()) return false;
  bool is_void = true;
  try {
    global_->Unlink(At(StatePart::kMarker));
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::no_such_file_or_directory) is_void = SpoilMarker();
  }
  if (valid_.marker) voided_ = std::exchange(valid_, {});
  return is_void;
}

bool StateFolder::SpoilMarker() const try {
  Held held = valid_.marker
                  ? valid_
                  : Held{nullptr, global_->Open(At(StatePart::kMarker), Access::kReadWrite)};
  WriteNote(*held.marker, kVoidNote);
  voided_ = std::move(held);
  return true;
} catch (const std::system_error& error) {
  const bool is_gone = error.code() == std::errc::no_such_file_or_directory;
  if (!is_gone && !IsRefusal(error)) throw;
  return is_gone;
}

void StateFolder::SyncVoid() const {
  std::unique_lock lock(mutex_);
  const Held voided = voided_;
  lock.unlock();
  // Someone else may have voided the state, by deleting its marker or its folder.
  try {
    SyncStateFolders(*global_, disk_);
  } catch (const std::system_error& error) {
    if (!IsRefusal(error)) throw;
  }
  constexpr auto kEntries = SyncTarget::Kind::kDirectory;
  SyncOrThrow(
      disk_,
      {{(voided.folder ? voided.folder : global_).get(), kEntries}, {global_.get(), kEntries}},
      kStateFolder);
  if (!voided.marker) return;
  if (voided.marker->Read(0, sizeof kVoidNote) == Bytes(sizeof kVoidNote, '\xFF')) {
    SyncOrThrow(disk_, {{voided.marker.get()}}, kStateFolder);
  }
  lock.lock();
  if (voided_.marker == voided.marker) voided_ = {};
}

}  // namespace clogfs
