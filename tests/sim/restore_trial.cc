#include "tests/sim/restore_trial.h"

#include <fmt/core.h>

#include <algorithm>

#include "tests/sim/cluster.h"
#include "tests/sim/ledger.h"
#include "tests/sim/violation.h"

namespace clogfs::sim {
namespace {

// The first file's transactions began before every checkpoint, and the second's after it.
constexpr std::array<SegmentId, 3> kRestored = {
    {{Slru::kXact, 0}, {Slru::kXact, 1}, {Slru::kCommitTs, 0}}};
constexpr Xid kFirstNewXid = kPagesPerSegment * EntriesPerPage(Slru::kXact);
constexpr PageNumber kMostPages = 3;

std::string PathTo(SegmentId segment) { return PathOf(segment, kSimVersion); }

struct Backup {
  DiskImage image;
  WalOutcomes wal;
};

class RestoreTrial {
 public:
  explicit RestoreTrial(uint64_t seed) : random_(seed), cluster_(EmptyCluster(), seed) {
    settings_.log_bytes = 512 * kKiB;
    settings_.cache_bytes = 64 * kPageBytes;
  }

  std::string_view Run() {
    Protect();
    Live();
    if (random_.OneIn(5)) return CutPower();
    const Backup backup = TakeBackup();
    const InodeNumber marker = StateMarker(cluster_.image());
    // Most often there is no checkpoint, so that pg_control gives nothing away.
    WriteSome(6);
    if (random_.OneIn(2)) cluster_.Scrub();
    if (random_.OneIn(6)) Live();
    random_.OneIn(6) ? cluster_.ShutDownServer() : cluster_.StopServer();

    const bool same_control = Control(cluster_.image()) == Control(backup.image);
    Restore(backup, same_control);
    Start();
    RequireAsNatively(backup);
    if (!same_control) return "restored with another pg_control";
    return StateMarker(cluster_.image()) == marker ? "restored, and the WAL bears the copy out"
                                                   : "restored, and the state was given up";
  }

 private:
  static std::optional<Bytes> Control(const DiskImage& image) {
    return image.ReadFile(kControlFilePath);
  }

  void Protect() {
    WalOutcomes before_the_checkpoint;
    for (const SegmentId segment : {kRestored[0], kRestored[2]}) {
      truth_[segment] = Grown({segment, 0}, {}, random_, before_the_checkpoint);
      cluster_.PutFile(PathTo(segment), truth_[segment]);
    }
    cluster_.PutFile(kControlFilePath, ControlImage({.state = ClusterState::kShutDown,
                                                     .next_xid = kFirstNewXid,
                                                     .oldest_xid = kFirstNewXid}));
    cluster_.Mount(settings_);
    cluster_.Scrub();
    cluster_.StartServer();
  }

  void Write(SegmentId segment) {
    SlruDirectory& directory = cluster_.engine().directory(segment.slru);
    if (!truth_.contains(segment)) directory.Create(SegmentName(segment), 0600);
    Bytes& content = truth_[segment];
    const PageNumber page = random_.Below(std::min(PagesIn(content.size()) + 1, kMostPages));
    const Bytes image =
        Grown({segment, page}, Bytes(PageOf(content, page)), random_, cluster_.wal());
    directory.Write(cluster_.backend(), SegmentName(segment), page * kPageBytes, image);
    content.replace(page * kPageBytes, kPageBytes, image);
  }

  void WriteSome(uint64_t most) {
    for (uint64_t writes = random_.Below(most + 1); writes > 0; --writes)
      Write(random_.Among(kRestored));
  }

  void Live() {
    // A page that is older than the checkpoint exists by then.
    for (PageNumber page = 0; page < 4 * kMostPages; ++page) Write(kRestored[page % 2 * 2]);
    cluster_.Scrub();
    cluster_.Checkpoint();
    // The second file's commits stay in the WAL, since pg_control goes on calling them new.
    WalOutcomes since{.readable = true};
    for (const Xid xid : CommitsIn(kRestored[1], truth_)) since.committed.Add(xid);
    cluster_.wal() = since;
    WriteSome(4);
  }

  static std::set<Xid> CommitsIn(SegmentId segment, const std::map<SegmentId, Bytes>& files) {
    std::set<Xid> commits;
    const ByteView content = files.contains(segment) ? files.at(segment) : ByteView();
    for (PageNumber page = 0; page < PagesIn(content.size()); ++page) {
      for (const Difference& place : Differences({segment, page}, PageOf(content, page), {})) {
        if (place.one == Difference::Value::kCommitted) commits.insert(place.entry);
      }
    }
    return commits;
  }

  Backup TakeBackup() {
    if (!random_.OneIn(6)) return {cluster_.image(), cluster_.wal()};
    cluster_.ShutDownServer();
    Backup backup{cluster_.image(), cluster_.wal()};
    cluster_.StartServer();
    return backup;
  }

  std::string_view CutPower() {
    if (random_.OneIn(2)) cluster_.engine().Barrier();
    WriteSome(4);
    const InodeNumber marker = StateMarker(cluster_.image());
    cluster_.StopServer();
    cluster_.KillDaemon();
    cluster_.image() = cluster_.image().AfterPowerCut(random_);
    const std::map<SegmentId, Bytes> native = NativeFilesOf(cluster_.image());
    Start();
    if (StateMarker(cluster_.image()) != marker) {
      throw Violation(Promise::kKeepsWorking, "a power cut was taken for a restore");
    }
    RequireBetween(native, truth_);
    return "the power was cut, and the state was kept";
  }

  void Restore(const Backup& backup, bool same_control) {
    cluster_.engine().Maintain();  // No restore begins before the daemon has come to rest.
    if (random_.OneIn(2)) cluster_.Unmount();
    if (!cluster_.Mounted() && random_.OneIn(2)) cluster_.Mount(settings_);

    std::vector<std::function<void()>> steps = {
        [&] { cluster_.wal() = backup.wal; },
        [&] { cluster_.PutFile(kControlFilePath, Control(backup.image).value()); }};
    for (const SegmentId segment : kRestored) {
      steps.emplace_back([&, segment] { RestoreFile(backup, segment); });
    }
    if (random_.OneIn(4)) {
      steps.emplace_back([&] { RemoveTree(*cluster_.disk().OpenDirectory("."), kStatePath); });
    }
    // A mount heals an old file. So it may come amid a restore only if that changes no checkpoint.
    bool may_mount = same_control && !cluster_.Mounted();
    while (!steps.empty()) {
      std::swap(steps[random_.Below(steps.size())], steps.back());
      steps.back()();
      steps.pop_back();
      if (may_mount && random_.OneIn(4)) {
        may_mount = false;
        cluster_.Mount(settings_);
      }
      if (cluster_.Mounted()) Meanwhile();
    }
  }

  void RestoreFile(const Backup& backup, SegmentId segment) {
    const std::string path = PathTo(segment);
    const std::optional<Bytes> content = backup.image.ReadFile(path);
    if (cluster_.image().ReadFile(path) && (!content || random_.OneIn(2))) cluster_.Remove(path);
    if (cluster_.Mounted() && random_.OneIn(2)) Meanwhile();
    if (content) cluster_.PutFile(path, *content);
    if (cluster_.Mounted()) cluster_.watch().NoteWritten(segment);
  }

  void Meanwhile() {
    const std::map<SegmentId, Bytes> before = NativeFilesOf(cluster_.image());
    if (random_.OneIn(8)) cluster_.TakeOver(settings_);
    if (random_.OneIn(2)) Served();
    cluster_.clock().Advance(random_.OneIn(4) ? settings_.scrub_interval : std::chrono::seconds(6));
    for (uint64_t steps = random_.Below(4); steps > 0; --steps) cluster_.engine().Maintain();
    if (random_.OneIn(4)) cluster_.engine().Barrier();
    if (NativeFilesOf(cluster_.image()) != before) {
      throw Violation(Promise::kDoNoHarm, "a file was changed while no server ran");
    }
  }

  void Start() {
    if (!cluster_.Mounted()) cluster_.Mount(settings_);
    cluster_.StartServer();
    cluster_.Scrub();
  }

  static std::map<SegmentId, Bytes> NativeFilesOf(const DiskImage& image) {
    std::map<SegmentId, Bytes> files;
    for (const SegmentId segment : kRestored) {
      if (std::optional<Bytes> content = image.ReadFile(PathTo(segment))) files[segment] = *content;
    }
    return files;
  }

  std::map<SegmentId, Bytes> Served() {
    std::map<SegmentId, Bytes> files;
    for (const SegmentId segment : kRestored) {
      SlruDirectory& directory = cluster_.engine().directory(segment.slru);
      if (const std::optional<FileStatus> status = directory.LookUp(SegmentName(segment))) {
        files[segment] = directory.Read(SegmentName(segment), 0, status->st_size);
      }
    }
    return files;
  }

  void RequireAsNatively(const Backup& backup) {
    const std::map<SegmentId, Bytes> restored = NativeFilesOf(backup.image);
    RequireBetween(restored, restored);
  }

  // Both to the server and without clogfs, no commit of `least` is gone and none is beyond `most`.
  void RequireBetween(const std::map<SegmentId, Bytes>& least,
                      const std::map<SegmentId, Bytes>& most) {
    for (const auto& files : {Served(), NativeFilesOf(cluster_.image())}) {
      for (const SegmentId segment : {kRestored[0], kRestored[1]}) {
        const std::set<Xid> commits = CommitsIn(segment, files);
        if (!std::ranges::includes(commits, CommitsIn(segment, least))) {
          throw Violation(Promise::kNeverWorseThanNative, PathTo(segment) + " has lost a commit");
        }
        if (!std::ranges::includes(CommitsIn(segment, most), commits)) {
          throw Violation(Promise::kNeverWorseThanNative,
                          PathTo(segment) + " has a commit that the restore discarded");
        }
      }
    }
  }

  Random random_;
  EngineSettings settings_ = SmallSettings();
  Cluster cluster_;
  std::map<SegmentId, Bytes> truth_;
};

}  // namespace

void RunRestoreTrial(uint64_t seed, RestoreTally& tally) {
  const std::string context = fmt::format("in the restore with seed {}", seed);
  try {
    ++tally[RestoreTrial(seed).Run()];
  } catch (const Violation& violation) {
    throw violation.With(context);
  } catch (const std::runtime_error& error) {
    throw Violation(Promise::kKeepsWorking, error.what()).With(context);
  }
}

}  // namespace clogfs::sim
