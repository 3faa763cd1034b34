#include "tests/sim/cluster.h"

#include <spdlog/cfg/env.h>
#include <spdlog/spdlog.h>

#include "clogengine/audit/report/gate.h"

namespace clogfs::sim {
namespace {

constexpr int kMostStepsInAScrub = 50;

template <typename Integer>
void PutAt(Bytes& image, size_t offset, Integer value) {
  std::memcpy(&image[offset], &value, sizeof value);
}

NameEdit Naming(const DiskImage& image, const std::string& path, InodeNumber target) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return {kRootInode, path, target};
  return {image.Find(path.substr(0, slash)), path.substr(slash + 1), target};
}

void NameDurably(DiskImage& image, const std::string& path, InodeNumber target) {
  const NameEdit edit = Naming(image, path, target);
  image.ChangeNames({edit});
  image.Sync(edit.directory, image.serial());
}

void PutDurably(DiskImage& image, const std::string& path, ByteView content) {
  if (image.Find(path) == kNoInode) NameDurably(image, path, image.NewInode(S_IFREG | 0600));
  CachedFile& file = image.Edit(image.Find(path)).file;
  file.Truncate(image.serial(), 0);
  file.Write(image.serial(), 0, content);
  file.Sync(image.serial());
}

}  // namespace

EngineSettings SmallSettings() {
  return {.mode = Mode::kCheckpoint,
          .log_bytes = 160 * kKiB,
          .cache_bytes = 16 * kPageBytes,
          .log_full_timeout = std::chrono::milliseconds(200)};
}

Bytes ControlImage(const ControlFile& fields) {
  constexpr size_t kCrcOffset = 288;
  Bytes image(kControlFileBytes, '\0');
  PutAt(image, 8, KnownControlVersion(kSimVersion));
  PutAt(image, 16, fields.state);
  PutAt(image, 32, fields.checkpoint);
  PutAt(image, 40, fields.redo);
  PutAt(image, 64, fields.next_xid);
  PutAt(image, 84, fields.oldest_xid);
  PutAt(image, 136, fields.min_recovery_point);
  PutAt<uint32_t>(image, 216, kPageBytes);
  PutAt(image, kCrcOffset, Crc32c({image.data(), kCrcOffset}));
  return image;
}

std::optional<ControlFile> NativeControlFile(const DiskImage& image) {
  return ParseControlFile(image.ReadFile(kControlFilePath).value_or(""), kSimVersion);
}

DiskImage EmptyCluster() {
  DiskImage image;
  const auto add_folder = [&](const std::string& path) {
    NameDurably(image, path, image.NewInode(S_IFDIR | 0700));
  };
  add_folder("global");
  add_folder("pg_multixact");
  for (const Slru slru : SlrusOf(kSimVersion)) add_folder(SlruPath(slru, kSimVersion));
  PutDurably(image, kControlFilePath, ControlImage({.state = ClusterState::kShutDown}));
  return image;
}

InodeNumber StateMarker(const DiskImage& image) {
  const InodeNumber marker = image.Find("global/pgsql_tmp.clogfs/pgsql_tmp/valid");
  const bool spoilt =
      marker != kNoInode && image.At(marker).file.cached().Whole() == Bytes(8, '\xFF');
  return spoilt ? kNoInode : marker;
}

void LookAtCopy(const DiskImage& image, const std::function<void(SecondCopy&)>& look) {
  const Uninterrupted uninterrupted;
  SimDisk disk(image, 0);
  const EngineSettings settings = SmallSettings();
  look(*StateFolder(disk.OpenDirectory("global"), disk, disk.Stores(), settings)
            .Open(StoreAccess::kRead));
}

SegmentIndex RecordedSegments(const DiskImage& image) {
  SegmentIndex index;
  if (StateMarker(image) == kNoInode) return index;
  LookAtCopy(image, [&](SecondCopy& copy) {
    for (const SegmentId segment : copy.Segments()) index[segment] = copy.Summary(segment).value();
  });
  return index;
}

bool TrashHolds(const DiskImage& image, uint64_t offset, ByteView bytes) {
  const InodeNumber trash = image.Find(std::string("global/") + PathOf(StatePart::kTrash));
  if (trash == kNoInode) return false;
  const Entries& entries = image.At(trash).entries;
  return std::any_of(entries.begin(), entries.end(), [&](const auto& entry) {
    return image.At(entry.second).file.cached().Read(offset, bytes.size()) == bytes;
  });
}

Cluster::Cluster(DiskImage image, uint64_t seed)
    : disk_(std::move(image), seed),
      inspector_(MakeInspector({"/data", kSimVersion}, disk_.Stores())) {
  spdlog::default_logger_raw()->set_level(spdlog::level::off);
  spdlog::cfg::load_env_levels();  // SPDLOG_LEVEL=info shows what the engine has to say.
}

Engine& Cluster::Mount(const EngineSettings& settings) {
  engine_.reset();
  handover_.emplace();
  return TakeOver(settings);
}

Engine& Cluster::TakeOver(const EngineSettings& settings) {
  engine_.reset();
  watch_.emplace(image(), kSimVersion);
  // The trash names its entries by the time, which must not repeat on one disk.
  clock_.Advance(std::chrono::microseconds(1'000'003) * image().serial());
  NativeFiles files{disk_.OpenDirectory("."), disk_.OpenDirectory("global"),
                    disk_.OpenFile(kControlFilePath)};
  for (const Slru slru : SlrusOf(kSimVersion)) {
    files.slrus[slru] = disk_.OpenDirectory(SlruPath(slru, kSimVersion));
  }
  engine_ =
      std::make_unique<Engine>(EngineWorld{kSimVersion, std::move(files), disk_, disk_.Stores(),
                                           clock_, servers_, kernel_cache_, *watch_, *handover_,
                                           [this](const ControlFile&) { return wal_; }, inspector_},
                               settings);
  return *engine_;
}

Cluster::Remains Cluster::WhatOutlivesTheWorker() {
  Remains remains{image()};
  std::memcpy(remains.handover.data(), &*handover_, sizeof(Handover));
  return remains;
}

void Cluster::GoBackTo(Remains remains) {
  engine_.reset();
  image() = std::move(remains.image);
  std::memcpy(static_cast<void*>(&*handover_), remains.handover.data(), sizeof(Handover));
}

void Cluster::Unmount() {
  engine_->PrepareUnmount();
  engine_.reset();
}

bool Cluster::Scrub() {
  const uint64_t passes = engine_->Status().scrub.passes;
  if (passes > 0) clock_.Advance(EngineSettings().scrub_interval);
  for (int step = 0; step < kMostStepsInAScrub; ++step) {
    clock_.Advance(engine_->Maintain().usual);
    if (engine_->Status().scrub.passes > passes) return true;
  }
  return false;
}

ControlFile Cluster::LaunchServer() {
  servers_.Start();
  try {
    const Bytes image = engine_->gate().Read(servers_.postmaster(), 0, kControlFileBytes);
    return ParseControlFile(image, kSimVersion).value();
  } catch (const std::system_error&) {
    servers_.Stop();
    throw;
  }
}

void Cluster::ShutDownServer() {
  ControlFile fields = NativeControlFile(image()).value();
  fields.redo = ++fields.checkpoint;
  fields.state = ClusterState::kShutDown;
  WriteControl(fields);
  StopServer();
}

void Cluster::StartServer() {
  ControlFile fields = LaunchServer();
  fields.state = ClusterState::kInProduction;
  WriteControl(fields);
}

void Cluster::Checkpoint() {
  ControlFile fields = NativeControlFile(image()).value();
  fields.redo = ++fields.checkpoint;
  WriteControl(fields);
}

void Cluster::WriteControl(const ControlFile& fields) {
  engine_->gate().Write(backend(), 0, ControlImage(fields));
  engine_->gate().Fsync();
}

void Cluster::PutFile(const std::string& path, ByteView content) {
  PutDurably(image(), path, content);
}

void Cluster::Remove(const std::string& path) { NameDurably(image(), path, kNoInode); }

void Cluster::Overwrite(const std::string& path, uint64_t offset, ByteView bytes) {
  Bytes content = image().ReadFile(path).value();
  PutFile(path, content.replace(offset, bytes.size(), bytes));
}

void Cluster::Damage(const std::string& path, uint64_t offset) {
  CachedFile& file = image().Edit(image().Find(path)).file;
  file.Decay(offset, Bytes(1, static_cast<char>(~file.cached().Read(offset, 1).at(0))));
}

void Cluster::DamageCatalog() {
  for (auto& [key, value] :
       image().Edit(image().Find(std::string("global/") + PathOf(StatePart::kCatalog))).rows) {
    if (value->size() != kPageBytes) continue;
    Bytes page = *value;
    page.front() = static_cast<char>(~page.front());
    value = Share(std::move(page));
  }
}

}  // namespace clogfs::sim
