// The files in global/pgsql_tmp.clogfs. See docs/internals/format.md.
//
// The state is valid only while the marker file exists. The marker is made last and removed first.

#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "clogengine/base/settings.h"
#include "clogengine/host/store.h"
#include "clogengine/state/second_copy.h"
#include "clogengine/state/state_paths.h"
#include "iosched/disk.h"

namespace clogfs {

inline constexpr int kStateFormat = 1;

enum class StateCondition { kAbsent, kUnreadable, kVoid, kValid };

class StateFolder {
 public:
  StateFolder(std::shared_ptr<Directory> global, Disk& disk, StoreOpener open_store,
              const EngineSettings& settings)
      : global_(std::move(global)),
        disk_(disk),
        open_store_(std::move(open_store)),
        settings_(settings) {}

  // Changes nothing. Throws a Problem for state that this clogfs must not touch: one in a newer
  // format, or one that is not on the data directory's filesystem.
  static StateCondition Inspect(Directory& global);
  // Empty if the daemon may keep its state here. Otherwise the reason, and the way out.
  static std::string WhyUnusable(Directory& global);

  // Brings the state of an earlier release up to date. One that this fails on still works.
  void Migrate() const;
  // Throws if the state cannot be read.
  std::shared_ptr<SecondCopy> Open(StoreAccess access) const;
  // For one that cannot: whatever survives of it. Null if it is void, or if what survives is not
  // from the past of this pg_control. Changes nothing.
  std::shared_ptr<SecondCopy> Salvage(ByteView control_image, PostgresVersion version) const;

  // Makes an empty, valid state. The old one must be durably void, and its catalog gone.
  std::shared_ptr<SecondCopy> Create(uint64_t log_bytes) const;
  // Keeps the marker open, so that the state can be voided whatever becomes of its folder.
  void Hold() const;
  // Frees the room that a void state takes.
  void Discard() const;
  // Frees its room at once. The state then cannot be opened again.
  void EmptyLog() const;

  // Empty unless someone has deleted or replaced a part of the state, or made it unusable.
  std::string Harm() const;
  bool HasMarker() const;
  bool HasCatalog() const { return Has(*global_, StatePart::kCatalog); }

  // Takes effect at once, but survives a crash only after SyncVoid. Throws if the disk fails.
  //
  // Returns false if we may not. The state is then as stale as after a server has run without
  // clogfs: it only knows less, and is not trusted once a checkpoint has changed pg_control.
  bool Void() const;
  // Notes in the marker that the log is durable this far. Open refuses a log that ends sooner: it
  // is damaged and not torn, and replaying it would roll good pages back. The note needs no sync,
  // because an older one is true too.
  void NoteSynced(LogPosition position) const;
  void SyncNote() const;
  void SyncVoid() const;

 private:
  struct Held {
    std::shared_ptr<Directory> folder;
    std::shared_ptr<File> marker;
  };

  std::string At(StatePart part) const { return Locate(*global_, part); }
  std::string CatalogPath() const { return "global/" + At(StatePart::kCatalog); }
  Held Valid() const;
  bool IsOthers() const;
  bool SpoilMarker() const;

  const std::shared_ptr<Directory> global_;
  Disk& disk_;
  const StoreOpener open_store_;
  const EngineSettings& settings_;

  mutable std::mutex mutex_;
  mutable Held valid_;
  mutable Held voided_;  // Until that is durable.
};

}  // namespace clogfs
