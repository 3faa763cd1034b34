#include "clogengine/trash.h"

#include <fmt/chrono.h>

#include <algorithm>

#include "clogengine/state_folder.h"

namespace clogfs {
namespace {

using std::chrono::microseconds;

constexpr uint64_t kLeastFreeBytes = 64 * kMiB;
constexpr auto kPruneInterval = std::chrono::minutes(10);

std::string Stamp(Clock::Date date) {
  const auto fraction = std::chrono::duration_cast<microseconds>(date.time_since_epoch());
  return fmt::format("{:%Y%m%dT%H%M%S}{:06}Z",
                     fmt::gmtime(std::chrono::system_clock::to_time_t(date)),
                     fraction.count() % 1'000'000);
}

std::string PathOf(const std::string& entry) { return std::string(kTrashFolder) + "/" + entry; }

}  // namespace

std::string Trash::NewEntry(std::string_view reason, std::string_view what) {
  const std::lock_guard lock(mutex_);
  if (!global_->Stat(kTrashFolder)) global_->MakeDirectory(kTrashFolder, 0700);
  newest_ = std::max(clock_.Today(), newest_ + microseconds(1));
  next_prune_ = {};
  return PathOf(fmt::format("{}.{}.{}", Stamp(newest_), reason, what));
}

std::unique_ptr<File> Trash::Keep(std::string_view reason, SegmentId segment, ByteView content) {
  std::string what = SlruPath(segment.slru, version_) + "/" + SegmentName(segment);
  std::replace(what.begin(), what.end(), '/', '.');
  const std::string path = NewEntry(reason, what);
  std::unique_ptr<File> file = global_->Create(path, 0600);
  try {
    file->Write(0, content);
  } catch (const std::system_error&) {
    global_->Unlink(path);
    throw;
  }
  return file;
}

void Trash::KeepDisplaced(SegmentId segment, ByteView content) {
  StateFolder::MakeFolder(*global_);  // Someone may have deleted it a moment ago.
  const std::unique_ptr<File> file = Keep("displaced", segment, content);
  const std::unique_ptr<Directory> trash = global_->OpenDirectory(kTrashFolder);
  const std::unique_ptr<Directory> state = global_->OpenDirectory(kStateFolder);
  constexpr auto kEntries = SyncTarget::Kind::kDirectory;
  SyncOrThrow(
      disk_,
      {{file.get()}, {trash.get(), kEntries}, {state.get(), kEntries}, {global_.get(), kEntries}},
      kTrashFolder);
}

void Trash::KeepRemoved(SegmentId segment, ByteView content) {
  if (!content.empty() && FreeBytes(*global_) >= kLeastFreeBytes) Keep("removed", segment, content);
}

void Trash::KeepCatalog() { global_->Rename(kCatalogFolder, NewEntry("replaced", "catalog")); }

void Trash::Prune() {
  {
    const std::lock_guard lock(mutex_);
    if (clock_.Now() < next_prune_) return;
    next_prune_ = clock_.Now() + kPruneInterval;
  }
  if (!global_->Stat(kTrashFolder)) return;
  std::vector<DirectoryEntry> entries = global_->List(kTrashFolder);
  std::sort(entries.begin(), entries.end(),
            [](const DirectoryEntry& a, const DirectoryEntry& b) { return a.name > b.name; });
  const std::string oldest_kept = Stamp(clock_.Today() - settings_.trash_age);
  uint64_t bytes = 0;
  for (const DirectoryEntry& entry : entries) {
    const bool newest = &entry == entries.data();
    bytes += std::max(TreeBytes(*global_, PathOf(entry.name)), kPageBytes);
    if (entry.name < oldest_kept || (bytes > settings_.trash_bytes && !newest)) {
      RemoveTree(*global_, PathOf(entry.name));
    }
  }
}

}  // namespace clogfs
