// A PostgreSQL 13 data directory on a simulated disk, with a real Engine to mount over it.
//
//   Cluster cluster;
//   cluster.PutFile("pg_xact/0000", page);
//   cluster.Mount();
//   cluster.StartServer();
//   cluster.xact().Write(cluster.backend(), "0000", 0, other_page);
//   cluster.Checkpoint();
//   cluster.Damage("pg_xact/0000", 100);
//   Cluster rebooted(cluster.image().OnlyDurable());

#pragma once

#include "clogengine/engine.h"
#include "tests/sim/sim_disk.h"
#include "tests/sim/sim_native_watch.h"
#include "tests/sim/sim_surroundings.h"

namespace clogfs::sim {

inline constexpr PostgresVersion kSimVersion = kPostgres13;
inline constexpr const char* kStatePath = "global/pgsql_tmp.clogfs";
inline constexpr const char* kLogPath = "global/pgsql_tmp.clogfs/pgsql_tmp/intent-log";

// Checkpoint mode, with a log and a cache that suit segments of up to four pages.
EngineSettings SmallSettings();

// A pg_control that verifies, with these fields in it: the state, the checkpoint, its redo
// location, minRecoveryPoint, and the next and the oldest XID.
Bytes ControlImage(const ControlFile& fields);
// Empty if the native pg_control does not verify.
std::optional<ControlFile> NativeControlFile(const DiskImage& image);

// A cleanly stopped cluster with empty SLRU directories.
DiskImage EmptyCluster();

// Tells one state from the next, because each adoption makes a new marker file. kNoInode while the
// state is void.
InodeNumber StateMarker(const DiskImage& image);

// Opens the state on this disk without changing it.
void LookAtCopy(const DiskImage& image, const std::function<void(SecondCopy&)>& look);
// What the state records. Empty if there is no valid state.
SegmentIndex RecordedSegments(const DiskImage& image);
// Whether an entry of the trash has these bytes at this offset.
bool TrashHolds(const DiskImage& image, uint64_t offset, ByteView bytes);

// Paths start at the data directory.
class Cluster {
 public:
  struct Remains {
    DiskImage image;
    std::array<char, sizeof(Handover)> handover;
  };

  explicit Cluster(DiskImage image = EmptyCluster(), uint64_t seed = 0);

  SimDisk& disk() { return disk_; }
  DiskImage& image() { return disk_.image(); }
  SimClock& clock() { return clock_; }
  SimServers& servers() { return servers_; }
  SimKernelCache& kernel_cache() { return kernel_cache_; }
  SimNativeWatch& watch() { return *watch_; }
  // What a replay from the last checkpoint would find.
  WalOutcomes& wal() { return wal_; }
  // The real start gate's, unless UseInspector has set another for the next mount.
  const Inspector& inspector() const { return inspector_; }
  void UseInspector(Inspector inspector) { inspector_ = std::move(inspector); }
  const Handover& handover() const { return *handover_; }
  pid_t backend() const { return servers_.backend(); }

  Engine& Mount(const EngineSettings& settings = SmallSettings());
  void Unmount();
  // The daemon dies. The disk's cache lives on.
  void KillDaemon() { engine_.reset(); }
  // Only the worker dies, and a new one starts from its handover.
  Engine& TakeOver(const EngineSettings& settings = SmallSettings());
  Remains WhatOutlivesTheWorker();
  // As if the worker had died when these were taken.
  void GoBackTo(Remains remains);
  bool Mounted() const { return engine_ != nullptr; }
  Engine& engine() { return *engine_; }
  SlruDirectory& xact() { return engine_->directory(Slru::kXact); }
  // Runs maintenance until the scrubber has finished a pass. False if it does not get there.
  bool Scrub();

  // The server reads pg_control through the gate, and then writes it.
  void StartServer();
  // Only the first half. Throws if the server is turned away.
  ControlFile LaunchServer();
  // With a last checkpoint. StopServer is a crash.
  void ShutDownServer();
  void StopServer() { servers_.Stop(); }
  void Checkpoint();
  // The server writes pg_control through the gate, and fsyncs it.
  void WriteControl(const ControlFile& fields);

  // These work beneath the mounts, and are durable at once.
  void PutFile(const std::string& path, ByteView content);
  void Remove(const std::string& path);
  void Overwrite(const std::string& path, uint64_t offset, ByteView bytes);
  // Flips the bits of one byte.
  void Damage(const std::string& path, uint64_t offset);
  // Flips a byte in the catalog's image of every page.
  void DamageCatalog();

 private:
  SimDisk disk_;
  SimClock clock_{[this] { return image().serial(); }};
  SimServers servers_;
  SimKernelCache kernel_cache_;
  WalOutcomes wal_{.readable = true};
  Inspector inspector_;
  std::optional<SimNativeWatch> watch_;
  std::optional<Handover> handover_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace clogfs::sim
