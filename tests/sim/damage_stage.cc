#include "tests/sim/damage_stage.h"

#include "clogengine/base/encoding.h"
#include "tests/sim/ledger.h"
#include "tests/sim/native_check.h"

namespace clogfs::sim {
namespace {

constexpr FileIndex kSegments = kOtherFile;

// With these counters every entry is older than the checkpoint and pg_control needs no page, so
// only the copy can tell of damage.
constexpr Xid kNextXid = 3 * kPagesPerSegment * EntriesPerPage(Slru::kXact);

// The real one, but that it takes every file for needed, as it would in a real cluster.
Inspector StrictInspector(Cluster& cluster) {
  return [real = cluster.inspector(), &cluster](const Inspection& inspection) {
    std::vector<Damage> damage = real(inspection);
    for (FileIndex file = 0; file < kSegments; ++file) {
      const SegmentId segment = kFiles[file].Segment().value();
      const bool recorded =
          FindRecorded(inspection.copy, segment) && !inspection.copy->MayBeOld(segment);
      if (recorded || cluster.image().ReadFile(kFiles[file].Path())) continue;
      damage.push_back({segment, 1, Damage::Kind::kHarmful, "a file is missing"});
    }
    return damage;
  };
}

// Whether any readable part of the state has this page, or its checksum.
bool StateHolds(const DiskImage& image, ByteView page) {
  Bytes crc;
  Put(crc, Crc32c(page));
  const auto holds = [&](ByteView bytes) {
    return bytes == page || bytes.find(crc) != Bytes::npos;
  };
  if (const InodeNumber catalog =
          image.Find(std::string("global/") + PathOf(StatePart::kCatalog))) {
    for (const auto& [key, value] : image.At(catalog).rows) {
      if (value && holds(*value)) return true;
    }
  }
  const InodeNumber log = image.Find(kLogPath);
  if (log == kNoInode) return false;
  SimDisk disk(image, 0);
  return std::ranges::any_of(IntentLog::Salvage(*disk.OpenFile(kLogPath), 0, 0), [&](auto& entry) {
    Bytes payload;
    Encode(entry.second.record, payload);
    return holds(payload);
  });
}

}  // namespace

DamageStage::DamageStage(Situation situation, uint64_t seed, Random& random)
    : situation_(situation), random_(random), cluster_(EmptyCluster(), seed) {
  settings_.mode = random_.OneIn(4) ? Mode::kStrict : Mode::kCheckpoint;
  settings_.log_bytes += 128 * kKiB + random_.Below(128 * kKiB);
  settings_.cache_bytes = (4 + random_.Below(40)) * kPageBytes;
  cluster_.clock().WhileAsleep([this] { cluster_.engine().Maintain(); });
  cluster_.UseInspector(StrictInspector(cluster_));
  Protect();
  Live();
  ReachSituation();
}

std::vector<PageAt> DamageStage::AllPages() const {
  std::vector<PageAt> pages;
  for (FileIndex file = 0; file < kSegments; ++file) {
    for (PageNumber page = 0; page < PagesIn(truth_[file].size()); ++page) {
      pages.push_back({file, page});
    }
  }
  return pages;
}

Bytes DamageStage::NewPage(PageAt at) {
  return Grown(IdOf(at), Bytes(Right(at)), random_, cluster_.wal());
}

void DamageStage::Checkpoint() {
  cluster_.Checkpoint();
  cluster_.wal() = {.readable = true};
}

void DamageStage::Protect() {
  for (FileIndex file = 0; file < kSegments; ++file) {
    for (PageNumber page = 0, pages = 1 + random_.Below(3); page < pages; ++page) {
      truth_[file] += NewPage({file, page});
    }
    cluster_.PutFile(kFiles[file].Path(), truth_[file]);
  }
  adopted_ = truth_;
  cluster_.wal() = {.readable = true};
  cluster_.PutFile(kControlFilePath, ControlImage({.state = ClusterState::kShutDown,
                                                   .next_xid = kNextXid,
                                                   .oldest_xid = kNextXid}));
  Mount();
  cluster_.Scrub();
  cluster_.StartServer();
  marker_ = StateMarker(cluster_.image());
  past_.push_back(cluster_.image());
}

void DamageStage::Write(PageAt at) {
  // What is left out of the copy is not protected.
  if (cluster_.engine().CatalogIsBehind()) cluster_.engine().Maintain();
  const Bytes page = NewPage(at);
  const pid_t caller = cluster_.servers().Running() ? cluster_.backend() : kToolPid;
  DirectoryOf(at.file).Write(caller, kFiles[at.file].name, at.page * kPageBytes, page);
  for (Bytes* content : {&truth_[at.file], &found_[at.file]}) {
    content->resize(std::max(content->size(), (at.page + 1) * kPageBytes));
    content->replace(at.page * kPageBytes, kPageBytes, page);
  }
  unsynced_.insert(at);
}

void DamageStage::WriteSome(uint64_t most) {
  for (uint64_t writes = random_.Below(most + 1); writes > 0; --writes) {
    Write({random_.Below(kSegments), static_cast<PageNumber>(random_.Below(kPagesPerFile))});
  }
}

// Leaves pages in the catalog, the log and the cache, and before and after the last checkpoint.
void DamageStage::Live() {
  for (uint64_t rounds = 1 + random_.Below(5); rounds > 0; --rounds) {
    WriteSome(6);
    random_.OneIn(2) ? Checkpoint() : cluster_.engine().Barrier();
    past_.push_back(cluster_.image());
    if (random_.OneIn(2)) cluster_.Scrub();
  }
}

void DamageStage::ReachSituation() {
  // Of a barrier since the last checkpoint, a power cut may leave no sign but the log itself.
  if (situation_ == Situation::kPowerCut) {
    Checkpoint();
    cluster_.engine().Maintain();
  }
  cluster_.engine().Barrier();
  if (situation_ != Situation::kUnderServer) {
    crashed_ = situation_ == Situation::kPowerCut || random_.OneIn(2);
    crashed_ ? cluster_.StopServer() : cluster_.ShutDownServer();
  }
  if (situation_ == Situation::kResting) cluster_.engine().Maintain();
  if (situation_ == Situation::kNoServer ||
      (situation_ == Situation::kUnmounted && random_.OneIn(2))) {
    cluster_.Unmount();
    Mount();
    if (!crashed_) WriteSome(3);  // As an administrator's tool does.
    cluster_.engine().Barrier();
  }
  unsynced_.clear();
  if (situation_ == Situation::kUnmounted) cluster_.Unmount();
  if (situation_ <= Situation::kPowerCut) cluster_.KillDaemon();
  if (situation_ == Situation::kPowerCut) {
    cluster_.image() = cluster_.image().AfterPowerCut(random_);
  }
  if (situation_ == Situation::kUnderServer) WriteSome(3);
}

bool DamageStage::Inflict(const DamageKind& kind) {
  const std::vector<PageAt> pages = AllPages();
  const DamageSite site{random_.Among(pages), random_.Among(pages), random_.Among(past_)};
  harm_.victim = kFiles[site.page.file].Segment().value();
  const DiskImage before = cluster_.image();
  harm_.before = truth_;
  if (crashed_) harm_.to_replay = cluster_.wal();
  sim::Inflict(kind, site, cluster_, random_);
  found_ = harm_.after = NativeContents(cluster_.image());
  for (const PageAt at : AllPages()) {
    if (Found(at) != Right(at) && !StateHolds(cluster_.image(), Right(at)))
      harm_.traceless.insert(at);
  }
  if (kind.copy && Found(site.page) != Right(site.page)) harm_.may_be_lost = site.page;
  return (!kind.native || found_ != truth_) && (!kind.copy || StateDiffersFrom(before));
}

bool DamageStage::StateDiffersFrom(const DiskImage& before) {
  const DiskImage& now = cluster_.image();
  const InodeNumber catalog = now.Find(std::string("global/") + PathOf(StatePart::kCatalog));
  return catalog == kNoInode || now.At(catalog).rows != before.At(catalog).rows ||
         now.ReadFile(kLogPath) != before.ReadFile(kLogPath);
}

}  // namespace clogfs::sim
