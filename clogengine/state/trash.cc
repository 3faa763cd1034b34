#include "clogengine/state/trash.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <utility>

#include "clogengine/state/state_paths.h"

namespace clogfs {
namespace {

using std::chrono::microseconds;

constexpr auto kPruneInterval = std::chrono::minutes(10);

std::string Stamp(Clock::Date date) {
  const auto fraction = std::chrono::duration_cast<microseconds>(date.time_since_epoch());
  return fmt::format("{:%Y%m%dT%H%M%S}{:06}Z",
                     fmt::gmtime(std::chrono::system_clock::to_time_t(date)),
                     fraction.count() % 1'000'000);
}

// Who gets room first. Nothing else can tell whether a row exists once its pg_xact segment is gone,
// whereas commit timestamps take 40 times the space and decide nothing.
enum class Rank { kXact, kMultixact, kFolder, kCommitTs };

Rank RankOf(const TrashEntry& entry) {
  if (!entry.segment) return Rank::kFolder;
  if (entry.segment->slru == Slru::kXact) return Rank::kXact;
  return entry.segment->slru == Slru::kCommitTs ? Rank::kCommitTs : Rank::kMultixact;
}

// For each entry, newest first, whether there is room for it.
std::vector<bool> Fitting(Directory& global, const std::vector<TrashEntry>& entries,
                          uint64_t most_bytes, size_t newest_spared) {
  std::vector<bool> fits(entries.size());
  uint64_t bytes = 0;
  for (const Rank rank : {Rank::kXact, Rank::kMultixact, Rank::kFolder, Rank::kCommitTs}) {
    for (size_t i = 0; i < entries.size(); ++i) {
      if (RankOf(entries[i]) != rank) continue;
      const uint64_t size = std::max(TreeBytes(global, entries[i].path), kPageBytes);
      if (bytes + size > most_bytes && i >= newest_spared) break;
      bytes += size;
      fits[i] = true;
    }
  }
  return fits;
}

}  // namespace

std::string FlatName(SegmentId segment, PostgresVersion version) {
  std::string name = PathOf(segment, version);
  std::replace(name.begin(), name.end(), '/', '.');
  return name;
}

std::optional<SegmentId> ParseFlatName(std::string_view name, PostgresVersion version) {
  for (const Slru slru : SlrusOf(version)) {
    const std::optional<SegmentId> segment =
        ParseSegmentName(slru, name.substr(name.rfind('.') + 1));
    if (segment && FlatName(*segment, version) == name) return segment;
  }
  return std::nullopt;
}

std::vector<TrashEntry> ListTrash(Directory& global, PostgresVersion version) {
  std::vector<TrashEntry> entries;
  std::string trash;
  try {
    trash = Locate(global, StatePart::kTrash);
    if (!global.Stat(trash)) return entries;
  } catch (const std::system_error& error) {
    // The state is someone else's, which whoever opens it reports.
    if (error.code() == std::errc::permission_denied ||
        error.code() == std::errc::not_a_directory) {
      return entries;
    }
    throw;
  }
  for (const DirectoryEntry& file : global.List(trash)) {
    TrashEntry& entry = entries.emplace_back(TrashEntry{trash + "/" + file.name});
    entry.name = file.name.substr(file.name.starts_with(kFolderPrefix) ? kFolderPrefix.size() : 0);
    const std::string_view rest = std::string_view(entry.name).substr(entry.name.find('.') + 1);
    entry.segment = ParseFlatName(rest.substr(rest.find('.') + 1), version);
    if (rest == "replaced.catalog") entry.kind = TrashEntry::Kind::kCatalog;
    if (!entry.segment) continue;
    entry.kind =
        rest.starts_with("removed.") ? TrashEntry::Kind::kRemoved : TrashEntry::Kind::kDisplaced;
  }
  std::sort(entries.begin(), entries.end(),
            [](const TrashEntry& a, const TrashEntry& b) { return a.name > b.name; });
  return entries;
}

std::string Trash::NewEntry(std::string_view prefix, std::string_view reason,
                            std::string_view what) {
  const std::lock_guard lock(mutex_);
  const std::string trash = Locate(*global_, StatePart::kTrash);
  if (!global_->Stat(trash)) global_->MakeDirectory(trash, StateFolderMode(*global_));
  next_prune_ = {};
  std::string path;
  // A clock that was set back, as by a power cut, can repeat a name.
  do {
    newest_ = std::max(clock_.Today(), newest_ + microseconds(1));
    path = fmt::format("{}/{}{}.{}.{}", trash, prefix, Stamp(newest_), reason, what);
  } while (global_->Stat(path));
  return path;
}

std::unique_ptr<File> Trash::Keep(std::string_view reason, SegmentId segment, ByteView content) {
  const std::string path = NewEntry("", reason, FlatName(segment, version_));
  std::unique_ptr<File> file = global_->Create(path, StateFileMode(*global_));
  try {
    file->Write(0, content);
  } catch (const std::system_error&) {
    global_->Unlink(path);
    throw;
  }
  return file;
}

void Trash::KeepDisplaced(SegmentId segment, ByteView content) {
  MakeStateFolders(*global_);  // Someone may have deleted them a moment ago.
  const std::unique_ptr<File> file = Keep("displaced", segment, content);
  SyncOrThrow(disk_, {{file.get()}}, "the trash");
  SyncNames();
}

void Trash::KeepRemoved(SegmentId segment, ByteView content) {
  if (!content.empty()) Keep("removed", segment, content);
}

void Trash::KeepCatalog() {
  global_->Rename(Locate(*global_, StatePart::kCatalog),
                  NewEntry(kFolderPrefix, "replaced", "catalog"));
}

void Trash::KeepUndoFolder() {
  MakeStateFolders(*global_);
  global_->Rename(Locate(*global_, StatePart::kUndo), NewEntry(kFolderPrefix, "replaced", "undo"));
  SyncNames();
}

void Trash::SyncNames() {
  const std::unique_ptr<Directory> trash =
      global_->OpenDirectory(Locate(*global_, StatePart::kTrash));
  SyncOrThrow(disk_, {{trash.get(), SyncTarget::Kind::kDirectory}}, "the trash");
  SyncStateFolders(*global_, disk_);
}

void Trash::Prune() {
  {
    const std::lock_guard lock(mutex_);
    if (clock_.Now() < next_prune_) return;
    next_prune_ = clock_.Now() + kPruneInterval;
  }
  PruneTo(settings_.trash_bytes, 1);
}

void Trash::GiveBack(uint64_t bytes) {
  const uint64_t held = TreeBytes(*global_, Locate(*global_, StatePart::kTrash));
  PruneTo(held - std::min(held, bytes), 0);
}

void Trash::PruneTo(uint64_t most_bytes, size_t newest_spared) {
  const std::vector<TrashEntry> entries = ListTrash(*global_, version_);
  const std::vector<bool> fits = Fitting(*global_, entries, most_bytes, newest_spared);
  const std::string oldest_kept = Stamp(clock_.Today() - settings_.trash_age);
  // A catalog tells which turn of the counters the segments just before it belong to. Its empty
  // folder stays for as long as they do, so that repair does not ask a later catalog instead.
  bool follows_segments = false;
  for (size_t i = entries.size(); i-- > 0;) {
    const TrashEntry& entry = entries[i];
    const bool dates_segments =
        entry.kind == TrashEntry::Kind::kCatalog && std::exchange(follows_segments, false);
    if (fits[i] && entry.name >= oldest_kept) {
      follows_segments |= entry.segment.has_value();
    } else if (dates_segments) {
      for (const DirectoryEntry& file : global_->List(entry.path)) {
        RemoveTree(*global_, entry.path + "/" + file.name);
      }
    } else {
      RemoveTree(*global_, entry.path);
    }
  }
}

}  // namespace clogfs
