#include "tests/sim/recovery_check.h"

#include <fmt/core.h>

#include "clogengine/base/problem.h"
#include "tests/sim/cluster.h"
#include "tests/sim/native_check.h"
#include "tests/sim/violation.h"

namespace clogfs::sim {
namespace {

ByteView From(ByteView content, uint64_t offset) {
  return content.substr(std::min(offset, content.size()));
}

// No caller writes during this check, so every write to a native file is the engine's own.
void RequireTrashFirst(const DiskImage& image, const Call& call) {
  if (call.kind != Call::Kind::kWrite) return;
  for (const SimFileName& file : kFiles) {
    if (image.Find(file.Path()) != call.inode) continue;
    const Bytes old = image.At(call.inode).file.cached().Read(call.offset, call.data.size());
    if (call.data.starts_with(old) || TrashHolds(image.OnlyDurable(), call.offset, old)) return;
    throw Violation(Promise::kDoNoHarm,
                    file.Path() + " was overwritten before its bytes were durably in the trash");
  }
}

FileContents ReadEverything(Engine& engine) {
  FileContents contents;
  for (FileIndex file = 0; file < kFiles.size(); ++file) {
    SlruDirectory& directory = engine.directory(kFiles[file].slru);
    if (const std::optional<FileStatus> status = directory.LookUp(kFiles[file].name)) {
      contents[file] = directory.Read(kFiles[file].name, 0, status->st_size);
    }
  }
  return contents;
}

void CheckLineage(const Recovered& recovered, const Model& model, InodeNumber marker) {
  if (recovered.certain && marker == model.bypassed_marker) {
    throw Violation(Promise::kDoNoHarm, "the state was trusted after a run without clogfs");
  }
  if (model.steady_marker == kNoInode || model.control_outruns_log) return;
  if (!recovered.certain) {
    throw Violation(Promise::kKeepsWorking, "it adopted although lineage was certain");
  }
  for (FileIndex file = 0; file < kFiles.size(); ++file) {
    if (model.files[file].recorded_under != marker || recovered.RecordedBytes(file) > 0) continue;
    throw Violation(Promise::kKeepsWorking, kFiles[file].Path() + " is no longer recorded");
  }
}

// The first recorded page that cannot have been as it is served at that tick.
std::optional<std::string> Misfit(const Recovered& recovered, const Model& model, Tick tick,
                                  InodeNumber marker) {
  for (FileIndex file = 0; file < kFiles.size(); ++file) {
    const uint64_t size = recovered.RecordedBytes(file);
    for (PageNumber page = 0; page < PagesIn(size); ++page) {
      const PageStamps found = StampsOf(PageOf(recovered.served[file], page));
      const size_t sectors = PageLength(size, page) / kSectorBytes;
      if (model.MayServe(file, page, found, sectors, tick, tick, marker)) continue;
      return fmt::format("page {} of {} is {}", page, kFiles[file].Path(), Describe(found));
    }
  }
  return std::nullopt;
}

void CheckOrder(const Recovered& recovered, const Model& model, const DiskImage& crashed) {
  // The death of the daemon alone loses nothing that was acknowledged.
  const Tick floor = !model.lost_power && !model.faulted
                         ? model.now
                         : std::max({model.directory_synced, model.file_synced,
                                     NativeControlFile(crashed).value().redo});
  const InodeNumber marker = StateMarker(crashed);
  const std::optional<std::string> at_floor = Misfit(recovered, model, floor, marker);
  if (!at_floor) return;
  for (const FileModel& file : model.files) {
    for (const std::vector<Version>& versions : file.pages) {
      for (const Version& version : versions) {
        if (version.begun > floor && !Misfit(recovered, model, version.begun, marker)) return;
      }
    }
  }
  throw Violation(Promise::kOrderSurvivesACrash,
                  "the recorded pages match no single point since the last barrier, at which " +
                      *at_floor + " is wrong");
}

// The state was read again after mounting, so this is what a second recovery would go by.
void CheckStateAgrees(const Recovered& recovered) {
  for (FileIndex file = 0; file < kFiles.size(); ++file) {
    if (recovered.RecordedBytes(file) == 0) continue;
    const SegmentSummary& summary = recovered.recorded.at(kFiles[file].Segment().value());
    if (DamagedPages(summary, recovered.served[file]).none()) continue;
    throw Violation(Promise::kNeverWrongData,
                    kFiles[file].Path() + " is not served as the state records it");
  }
}

void CheckNativeOutcome(const Recovered& recovered, DiskImage crashed,
                        const FileContents& durable) {
  const FileContents found = NativeContents(crashed);
  // The scrubber reads the medium, which lacks what a failed sync left only in the cache.
  crashed.SyncEverything();
  crashed.EvictCleanPages();
  const FileContents reloaded = NativeContents(crashed);
  for (FileIndex file = 0; file < kFiles.size(); ++file) {
    const uint64_t recorded = recovered.RecordedBytes(file);
    const ByteView unrecorded = From(recovered.served[file], recorded);
    if (unrecorded != From(found[file], recorded) && unrecorded != From(reloaded[file], recorded)) {
      throw Violation(
          Promise::kDoNoHarm,
          fmt::format(
              "{} has unrecorded bytes from {} on that are not as found: {} of them, and not {}",
              kFiles[file].Path(), recorded, unrecorded.size(),
              From(found[file], recorded).size()));
    }
    if (durable[file].compare(0, recorded, recovered.served[file], 0, recorded) != 0) {
      throw Violation(Promise::kKeepsWorking, kFiles[file].Path() + " was scrubbed but not healed");
    }
  }
}

// Reading first and scrubbing first take different paths to the same damage.
Recovered Recover(Cluster& cluster, bool scrub_first, bool after_fault) {
  Engine& engine = cluster.Mount();
  Recovered recovered{engine.counters().adoptions == 0, RecordedSegments(cluster.image())};
  cluster.LaunchServer();
  if (!scrub_first) recovered.served = ReadEverything(engine);
  if (!cluster.Scrub()) throw Violation(Promise::kKeepsWorking, "the scrubber does not finish");
  if (scrub_first) recovered.served = ReadEverything(engine);
  engine.Barrier();
  // A segment with unsynced writes is scrubbed from the cache, which can hide what a failed sync
  // has dropped until the next pass.
  if (after_fault &&
      NativeContents(cluster.image().OnlyDurable()) != NativeContents(cluster.image())) {
    if (!cluster.Scrub()) throw Violation(Promise::kKeepsWorking, "the scrubber does not finish");
    engine.Barrier();
  }
  return recovered;
}

}  // namespace

uint64_t Recovered::RecordedBytes(FileIndex file) const {
  const std::optional<SegmentId> segment = kFiles.at(file).Segment();
  return segment && recorded.contains(*segment) ? recorded.at(*segment).size : 0;
}

Recovered CheckRecovery(const DiskImage& image, const Model& model, uint64_t seed) {
  const Uninterrupted uninterrupted;
  Cluster cluster(image, seed);
  cluster.UseInspector(ForStamps(cluster.inspector()));
  cluster.disk().Observe([&](const Call& call) {
    RequireTrashFirst(cluster.image(), call);
    return 0;
  });
  Recovered recovered;
  try {
    recovered = Recover(cluster, cluster.disk().random().OneIn(4), model.faulted);
  } catch (const std::runtime_error& error) {
    throw Violation(Promise::kOrderSurvivesACrash,
                    fmt::format("recovery failed on a sound disk: {}. {}", error.what(),
                                Problem::From(error).detail()));
  }
  CheckLineage(recovered, model, StateMarker(image));
  CheckStateAgrees(recovered);
  CheckOrder(recovered, model, image);
  // What is left of a half-deleted state still heals, and must not go back past a sync in that.
  if (!recovered.certain && StateMarker(image) != kNoInode &&
      cluster.engine().counters().pages_healed > 0) {
    Model after_recovery = model;
    after_recovery.data_synced = 0;
    CheckNativeFiles(cluster.image().OnlyDurable(), after_recovery);
    return recovered;
  }
  CheckNativeOutcome(recovered, image, NativeContents(cluster.image().OnlyDurable()));
  return recovered;
}

}  // namespace clogfs::sim
