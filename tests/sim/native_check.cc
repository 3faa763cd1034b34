#include "tests/sim/native_check.h"

#include <fmt/core.h>

#include "tests/sim/cluster.h"
#include "tests/sim/violation.h"

namespace clogfs::sim {
namespace {

// Everything that was done before `tick` must be in the native files.
struct Floor {
  Tick tick;
  Promise promise;
  const char* shortfall;
};

bool WrittenSince(const std::vector<Version>& versions, size_t sector, Stamp found, Tick floor) {
  return std::any_of(versions.begin(), versions.end(), [&](const Version& version) {
    return version.superseded > floor && (version.Damaged() || version.content[sector] == found);
  });
}

// Sector by sector, because WAL replay mends a page that is torn between versions above the floor.
bool Reaches(const Model& model, FileIndex file, PageNumber page, const PageStamps& found,
             Tick floor) {
  // Until a rename is durable, either name may lead to either file.
  const bool may_be_swapped = model.files[file].last_renamed > floor;
  for (size_t sector = 0; sector < kSectorsPerPage; ++sector) {
    const auto written_to = [&](FileIndex name) {
      return WrittenSince(model.files[name].pages[page], sector, found[sector], floor);
    };
    if (!written_to(file) && !(may_be_swapped && written_to(RenamePartner(file)))) return false;
  }
  return true;
}

}  // namespace

FileContents NativeContents(const DiskImage& image) {
  FileContents contents;
  for (FileIndex file = 0; file < kFiles.size(); ++file) {
    contents[file] = image.ReadFile(kFiles[file].Path()).value_or("");
  }
  return contents;
}

void CheckNativeFiles(const DiskImage& image, const Model& model) {
  const std::optional<ControlFile> control = NativeControlFile(image);
  if (!control) throw Violation(Promise::kNoLockIn, "pg_control does not verify");
  if (control->min_recovery_point < model.control_synced) {
    throw Violation(Promise::kNoLockIn, "pg_control is older than its last fsync");
  }

  const std::array<Floor, 5> floors = {{
      {0, Promise::kNoLockIn, "holds bytes that were never written there"},
      {control->redo, Promise::kNoCheckpointPassesItsPages, "is older than the checkpoint"},
      {model.directory_synced, Promise::kOnlyTheServersFsyncsAreDeferred,
       "is older than a directory's fsync"},
      {model.file_synced, Promise::kOnlyTheServersFsyncsAreDeferred, "is older than an fsync"},
      {model.data_synced, Promise::kOnlyTheServersFsyncsAreDeferred,
       "is older than a strict fsync"},
  }};
  const FileContents contents = NativeContents(image);
  for (FileIndex file = 0; file < kFiles.size(); ++file) {
    for (PageNumber page = 0; page < kPagesPerFile; ++page) {
      const PageStamps found = StampsOf(PageOf(contents[file], page));
      for (const Floor& floor : floors) {
        if (Reaches(model, file, page, found, floor.tick)) continue;
        throw Violation(floor.promise,
                        fmt::format("native page {} of {} {}: {}", page, kFiles[file].Path(),
                                    floor.shortfall, Describe(found)));
      }
    }
  }
}

}  // namespace clogfs::sim
