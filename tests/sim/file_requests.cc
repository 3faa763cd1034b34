#include "tests/sim/file_requests.h"

#include <fmt/core.h>

#include "tests/sim/violation.h"

namespace clogfs::sim {
namespace {

SlruDirectory& DirectoryOf(Run& run, FileIndex file) {
  return run.cluster().engine().directory(kFiles.at(file).slru);
}

bool Exists(Run& run, FileIndex file) {
  return run.cluster().image().Find(kFiles.at(file).Path()) != kNoInode;
}

void CreateIfMissing(Run& run, FileIndex file) {
  if (Exists(run, file)) return;
  try {
    DirectoryOf(run, file).Create(kFiles[file].name, 0600);
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::file_exists) throw;
  }
}

// The file is to keep its first `sectors`, or to get those of `source`.
void BeginReplacing(Model& model, FileIndex file, FileIndex source, size_t sectors) {
  for (PageNumber page = 0; page < kPagesPerFile; ++page) {
    Version kept = model.Newest(source, page);
    const size_t count = std::min(sectors, kSectorsPerPage);
    std::fill(kept.content.begin() + count, kept.content.end(), kZeros);
    model.Begin(file, page, kept.content, count > 0 ? kept.damaged_under : kNoInode);
    sectors -= count;
  }
  model.files[file].logged_under = model.files[file].recorded_under = kNoInode;
}

void FinishReplacing(Model& model, FileIndex file) {
  for (PageNumber page = 0; page < kPagesPerFile; ++page) model.Finish(file, page);
}

// Which floor the sync raises, if any, is the model's decision. The engine's only says what to do
// next.
void Sync(Run& run, Tick* floor, const std::function<SyncAction()>& request) {
  const Tick begun = run.model().NextTick();
  run.Insist([&] {
    const SyncAction action = request();
    Engine& engine = run.cluster().engine();
    if (action != SyncAction::kDefer && !engine.IsDurable(action)) engine.Sync(action);
  });
  if (floor == nullptr) return;
  *floor = std::max(*floor, begun);
  if (!InTask() && floor != &run.model().data_synced) run.model().NoteSteady(run.Marker());
  run.model().NextTick();
}

}  // namespace

pid_t UsualCaller(Run& run) {
  return run.cluster().servers().Running() ? run.cluster().backend() : kToolPid;
}

void WriteSectors(Run& run, pid_t caller, FileIndex file, PageNumber page, size_t first_sector,
                  size_t sectors) {
  Model& model = run.model();
  if (model.Changing(file, page)) return;
  Version next = model.Newest(file, page);
  model.Restamp(next.content, first_sector, sectors);
  model.Begin(file, page, next.content, sectors < kSectorsPerPage ? next.damaged_under : kNoInode);
  const Bytes data = SectorsWith(std::span(next.content).subspan(first_sector, sectors));
  const uint64_t offset = page * kPageBytes + first_sector * kSectorBytes;
  const InodeNumber marker = run.Marker();
  // While the catalog is behind, the server's segments may leave the copy, but for pg_xact's.
  const bool may_be_left_out = caller != kToolPid && kFiles[file].slru != Slru::kXact &&
                               (InTask() || run.cluster().engine().CatalogIsBehind());
  if (may_be_left_out) model.files[file].logged_under = model.files[file].recorded_under = kNoInode;
  run.Insist([&] {
    CreateIfMissing(run, file);
    DirectoryOf(run, file).Write(caller, kFiles[file].name, offset, data);
  });
  model.Finish(file, page);
  if (!InTask() && !model.faulted && !may_be_left_out && kFiles[file].Segment())
    model.files[file].logged_under = marker;
}

void ReadPage(Run& run, FileIndex file, PageNumber page) {
  // A resting daemon does not heal, and so may answer with EIO.
  if (!run.cluster().servers().Running()) return;
  const Tick begun = run.model().NextTick();
  Bytes bytes;
  run.Insist([&] {
    SlruDirectory& directory = DirectoryOf(run, file);
    try {
      if (!directory.LookUp(kFiles[file].name)) return;
      bytes = directory.Read(kFiles[file].name, page * kPageBytes, kPageBytes);
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::no_such_file_or_directory) throw;
    }
  });
  const PageStamps found = StampsOf(bytes);
  if (run.model().MayServe(file, page, found, kSectorsPerPage, begun, kNever - 1, run.Marker())) {
    return;
  }
  throw Violation(
      Promise::kNeverWrongData,
      fmt::format("page {} of {} was served as {}, and is {}", page, kFiles[file].Path(),
                  Describe(found), Describe(run.model().Newest(file, page).content)));
}

void FsyncFile(Run& run, pid_t caller, FileIndex file) {
  Tick* floor = &run.model().file_synced;
  if (caller != kToolPid && kFiles[file].Segment()) {
    floor = run.settings().mode == Mode::kStrict ? &run.model().data_synced : nullptr;
  }
  Sync(run, floor, [&] { return DirectoryOf(run, file).DecideFsync(caller, kFiles[file].name); });
}

void FsyncDirectory(Run& run, FileIndex file) {
  Sync(run, &run.model().directory_synced,
       [&] { return DirectoryOf(run, file).DecideFsyncDirectory(UsualCaller(run)); });
}

void AbandonFailingFsync(Run& run) {
  run.Arm({ENOSPC, 0, false});
  bool tried = false;
  run.Insist([&] {
    if (!std::exchange(tried, true)) run.cluster().engine().Barrier();
  });
}

void Unlink(Run& run, FileIndex file) {
  if (run.model().Changing(file) || !Exists(run, file)) return;
  BeginReplacing(run.model(), file, file, 0);
  run.model().files[file].is_being_removed = true;
  run.Insist([&] {
    if (Exists(run, file)) DirectoryOf(run, file).Unlink(UsualCaller(run), kFiles[file].name);
  });
  run.model().files[file].is_being_removed = false;
  FinishReplacing(run.model(), file);
}

void Rename(Run& run) {
  Model& model = run.model();
  const FileIndex from = Exists(run, kRenamedFile) ? kRenamedFile : kRenameTarget;
  const FileIndex to = RenamePartner(from);
  if (model.Changing(from) || model.Changing(to) || !Exists(run, from)) return;
  BeginReplacing(model, to, from, kPagesPerFile * kSectorsPerPage);
  BeginReplacing(model, from, from, 0);
  model.files[from].last_renamed = model.files[to].last_renamed = kNever;
  run.Insist([&] {
    if (!Exists(run, from)) return;  // The last worker got that far.
    DirectoryOf(run, from).Rename(UsualCaller(run), kFiles[from].name, kFiles[to].name);
  });
  FinishReplacing(model, from);
  FinishReplacing(model, to);
  model.files[from].last_renamed = model.files[to].last_renamed = model.now;
}

void TruncateWithin(Run& run, FileIndex file, PageNumber page) {
  if (run.model().Changing(file) || !Exists(run, file)) return;
  const size_t sectors = page * kSectorsPerPage + kSectorsPerPage / 2;
  BeginReplacing(run.model(), file, file, sectors);
  run.Insist([&] {
    DirectoryOf(run, file).Truncate(UsualCaller(run), kFiles[file].name, sectors * kSectorBytes);
  });
  FinishReplacing(run.model(), file);
}

}  // namespace clogfs::sim
