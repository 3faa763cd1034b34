#include "tests/sim/damage_trial.h"

#include <fmt/core.h>

#include <set>

#include "clogengine/audit/inspector.h"
#include "clogengine/base/problem.h"
#include "clogengine/pg/page_content.h"
#include "tests/sim/damage.h"
#include "tests/sim/ledger.h"
#include "tests/sim/native_check.h"
#include "tests/sim/violation.h"

namespace clogfs::sim {
namespace {

enum class Situation { kUnmounted, kDaemonKilled, kPowerCut, kNoServer, kResting, kUnderServer };
constexpr std::array kSituationNames = {"after an unmount",    "after the daemon's death",
                                        "after a power cut",   "mounted, before a server",
                                        "mounted and resting", "under a running server"};
constexpr size_t kSituationsWithNoDaemon = 3;
constexpr FileIndex kSegments = kOtherFile;

std::string NameOfPage(PageAt at) {
  return fmt::format("page {} of {}", at.page, kFiles[at.file].Path());
}

PageId IdOf(PageAt at) { return {kFiles[at.file].Segment().value(), at.page}; }

// With these counters every entry is older than the checkpoint and pg_control needs no page, so
// only the copy can tell of damage.
constexpr Xid kNextXid = 3 * kPagesPerSegment * EntriesPerPage(Slru::kXact);

// The real one, but that it takes every file for needed, as it would in a real cluster.
Inspector StrictInspector(Cluster& cluster) {
  return [real = MakeInspector({"/data", kSimVersion}, cluster.disk().Stores()),
          &cluster](const Inspection& inspection) {
    std::vector<Damage> damage = real(inspection);
    for (FileIndex file = 0; file < kSegments; ++file) {
      const SegmentId segment = kFiles[file].Segment().value();
      const bool recorded =
          FindRecorded(inspection.copy, segment) && !inspection.copy->MayBeOld(segment);
      if (recorded || cluster.image().ReadFile(kFiles[file].Path())) continue;
      damage.push_back({segment, 1, true, "a file is missing"});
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
  if (const InodeNumber catalog = image.Find(std::string("global/") + kCatalogFolder)) {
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

class DamageTrial {
 public:
  DamageTrial(const DamageKind& kind, Situation situation, uint64_t seed)
      : kind_(kind), situation_(situation), random_(seed), cluster_(EmptyCluster(), seed) {
    settings_.mode = random_.OneIn(4) ? Mode::kStrict : Mode::kCheckpoint;
    settings_.log_bytes += 128 * kKiB + random_.Below(128 * kKiB);
    settings_.cache_bytes = (4 + random_.Below(40)) * kPageBytes;
    cluster_.clock().WhileAsleep([this] { cluster_.engine().Maintain(); });
    cluster_.UseInspector(StrictInspector(cluster_));
  }

  // Empty if the damage happened to change nothing.
  std::optional<Verdict> Run() {
    Protect();
    Live();
    ReachSituation();
    if (!Damage()) return std::nullopt;
    if (!Encounter()) return TurnedAway();
    Settle();
    CheckNativeFiles();
    if (!named_.empty()) return NamedUnderAServer();
    if (excuse_) return excuse_;
    const Verdict verdict = !refused_.empty() ? Verdict::kRefused
                            : kind_.native    ? Verdict::kHealed
                            : Adopted()       ? Verdict::kAdopted
                                              : Verdict::kMended;
    if (Adopted() && !refused_.empty()) return verdict;
    CheckCopy();
    return verdict;
  }

 private:
  SlruDirectory& DirectoryOf(FileIndex file) {
    return cluster_.engine().directory(kFiles[file].slru);
  }
  bool Adopted() { return StateMarker(cluster_.image()) != marker_; }
  ByteView Right(PageAt at) const { return PageOf(truth_[at.file], at.page); }
  ByteView Found(PageAt at) const { return PageOf(found_[at.file], at.page); }

  std::vector<PageAt> AllPages() const {
    std::vector<PageAt> pages;
    for (FileIndex file = 0; file < kSegments; ++file) {
      for (PageNumber page = 0; page < PagesIn(truth_[file].size()); ++page) {
        pages.push_back({file, page});
      }
    }
    return pages;
  }

  Bytes NewPage(PageAt at) { return Grown(IdOf(at), Bytes(Right(at)), random_, cluster_.wal()); }

  void Checkpoint() {
    cluster_.Checkpoint();
    cluster_.wal() = {.readable = true};
  }

  void Protect() {
    for (FileIndex file = 0; file < kSegments; ++file) {
      for (PageNumber page = 0, pages = 1 + random_.Below(3); page < pages; ++page) {
        truth_[file] += NewPage({file, page});
      }
      cluster_.PutFile(kFiles[file].Path(), truth_[file]);
    }
    cluster_.wal() = {.readable = true};
    cluster_.PutFile(kControlFilePath, ControlImage({.state = ClusterState::kShutDown,
                                                     .next_xid = kNextXid,
                                                     .oldest_xid = kNextXid}));
    cluster_.Mount(settings_);
    cluster_.Scrub();
    cluster_.StartServer();
    marker_ = StateMarker(cluster_.image());
    past_.push_back(cluster_.image());
  }

  void Write(PageAt at) {
    const Bytes page = NewPage(at);
    const pid_t caller = cluster_.servers().Running() ? cluster_.backend() : kToolPid;
    DirectoryOf(at.file).Write(caller, kFiles[at.file].name, at.page * kPageBytes, page);
    for (Bytes* content : {&truth_[at.file], &found_[at.file]}) {
      content->resize(std::max(content->size(), (at.page + 1) * kPageBytes));
      content->replace(at.page * kPageBytes, kPageBytes, page);
    }
    unsynced_.insert(at);
  }

  void WriteSome(uint64_t most) {
    for (uint64_t writes = random_.Below(most + 1); writes > 0; --writes) {
      Write({random_.Below(kSegments), static_cast<PageNumber>(random_.Below(kPagesPerFile))});
    }
  }

  // Leaves pages in the catalog, the log and the cache, and before and after the last checkpoint.
  void Live() {
    for (uint64_t rounds = 1 + random_.Below(5); rounds > 0; --rounds) {
      WriteSome(6);
      random_.OneIn(2) ? Checkpoint() : cluster_.engine().Barrier();
      past_.push_back(cluster_.image());
      if (random_.OneIn(2)) cluster_.Scrub();
    }
  }

  void ReachSituation() {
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
      cluster_.Mount(settings_);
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

  bool Damage() {
    const std::vector<PageAt> pages = AllPages();
    const DamageSite site{random_.Among(pages), random_.Among(pages), random_.Among(past_)};
    victim_ = kFiles[site.page.file].Segment().value();
    const DiskImage before = cluster_.image();
    before_damage_ = truth_;
    Inflict(kind_, site, cluster_, random_);
    found_ = damaged_ = NativeContents(cluster_.image());
    for (const PageAt at : AllPages()) {
      if (Found(at) != Right(at) && !StateHolds(cluster_.image(), Right(at))) traceless_.insert(at);
    }
    if (kind_.copy && Found(site.page) != Right(site.page)) may_be_lost_ = site.page;
    return (!kind_.native || found_ != truth_) && (!kind_.copy || StateDiffersFrom(before));
  }

  bool StateDiffersFrom(const DiskImage& before) {
    const DiskImage& now = cluster_.image();
    const InodeNumber catalog = now.Find(std::string("global/") + kCatalogFolder);
    return catalog == kNoInode || now.At(catalog).rows != before.At(catalog).rows ||
           now.ReadFile(kLogPath) != before.ReadFile(kLogPath);
  }

  // A reader, a writer, a barrier, the watch or the scrubber may be the first to come across the
  // damage. Returns false if the mount or the server is refused.
  bool Encounter() {
    if (cluster_.Mounted() && random_.OneIn(4)) cluster_.watch().NoteWritten(victim_);
    try {
      if (!cluster_.Mounted()) cluster_.Mount(settings_);
      if (random_.OneIn(4)) cluster_.engine().Maintain();
      if (!cluster_.servers().Running()) cluster_.StartServer();
    } catch (const Problem&) {
      return false;
    } catch (const std::system_error& error) {
      if (error.code().value() != EUCLEAN) throw;
      return false;
    }
    // Without a state, a missing segment is simply missing, and writing it fails.
    if (random_.OneIn(2) && !(kind_.native && kind_.MayRuinState())) WriteSome(4);
    if (random_.OneIn(2)) Barrier();
    if (random_.OneIn(2)) ReadEverything();
    return true;
  }

  // Only damage justifies that, and only such as cannot be healed.
  Verdict TurnedAway() {
    if (!kind_.native)
      throw Violation(Promise::kKeepsWorking, "a start on sound files was refused");
    RequireNoProvableDamage();
    const FileContents now = NativeContents(cluster_.image());
    for (const PageAt at : AllPages()) {
      const ByteView page = PageOf(now[at.file], at.page);
      if (page == Found(at) || CouldFollow(kFiles[at.file].slru, page, Right(at))) continue;
      throw Violation(Promise::kDoNoHarm, "a refusal has changed " + NameOfPage(at));
    }
    return Verdict::kNamed;
  }

  void RequireNoProvableDamage() const {
    const bool could_be_right = std::ranges::any_of(AllPages(), [this](PageAt at) {
      const ByteView page = PageOf(damaged_[at.file], at.page);
      return page != PageOf(before_damage_[at.file], at.page) && IsPossible(IdOf(at), page) &&
             !IsBlank(page);
    });
    if (!could_be_right && !kind_.copy) {
      throw Violation(Promise::kKeepsWorking, "damage that the copy proves was not healed");
    }
  }

  // The server ran on, and the next one must not.
  Verdict NamedUnderAServer() {
    RequireNoProvableDamage();
    cluster_.ShutDownServer();
    try {
      cluster_.StartServer();
    } catch (const std::system_error&) {
      return Verdict::kNamed;
    }
    throw Violation(Promise::kNeverWrongData, "a server started on a page that status names");
  }

  void Barrier() {
    try {
      cluster_.engine().Barrier();
    } catch (const std::system_error&) {
      if (!kind_.TakesAName() || !kind_.copy) throw;
      barriers_fail_ = true;
      return;
    }
    barriers_fail_ = false;
    const FileContents durable = NativeContents(cluster_.image().OnlyDurable());
    for (const PageAt at : std::exchange(unsynced_, {})) {
      if (!kind_.TakesAName() || IsNamed(at) || PageOf(durable[at.file], at.page) == Right(at))
        continue;
      throw Violation(
          Promise::kNoCheckpointPassesItsPages,
          "a barrier succeeded without " + NameOfPage(at) + ", whose file lost its name");
    }
  }

  // The first pass may have been under way since before the damage.
  void Settle() {
    Barrier();
    if (!cluster_.Scrub() || !cluster_.Scrub()) {
      throw Violation(Promise::kKeepsWorking, "the scrubber does not finish");
    }
    Barrier();
    if (Adopted() && !kind_.MayRuinState()) {
      throw Violation(Promise::kKeepsWorking, "the state was voided for no reason");
    }
    ReadEverything();
    const DamageReport damage = cluster_.engine().Status().damage;
    named_ = damage.damaged;
    if (damage.pages_lost != refused_.size()) {
      throw Violation(Promise::kKeepsWorking, "the status miscounts the pages that are lost");
    }
  }

  void ReadEverything() {
    refused_.clear();
    for (const PageAt at : AllPages()) {
      Bytes served;
      try {
        SlruDirectory& directory = DirectoryOf(at.file);
        const std::optional<FileStatus> status = directory.Stat(kFiles[at.file].name);
        if (status && status->st_size > off_t{at.page} * off_t{kPageBytes}) {
          served = directory.Read(kFiles[at.file].name, at.page * kPageBytes, kPageBytes);
        }
      } catch (const std::system_error& error) {
        const bool excused = at == may_be_lost_ || (kind_.native && kind_.MayRuinState());
        if (!excused || error.code() != std::errc::io_error) throw;
        refused_.insert(at);
        continue;
      }
      if (served == Right(at) || Excuse(at, served)) continue;
      throw Violation(Found(at) == Right(at) ? Promise::kDoNoHarm : Promise::kNeverWrongData,
                      NameOfPage(at) + " was served wrong");
    }
  }

  bool IsNamed(PageAt at) {
    const DamageReport damage = cluster_.engine().Status().damage;
    const auto named = damage.damaged.find(IdOf(at).segment);
    return named != damage.damaged.end();
  }

  // Whether clogfs could not have known better than to serve the damaged page.
  bool Excuse(PageAt at, ByteView served) {
    const bool as_found = served == Found(at);
    // A running server is never stopped. Once the state is gone, it gets what it would natively.
    if (as_found && Adopted() && situation_ == Situation::kUnderServer && IsNamed(at)) return true;
    if (as_found && Adopted() && traceless_.contains(at)) {
      excuse_ = Verdict::kUnprotected;
      return true;
    }
    const auto harmless = [&](const Difference& place) {
      // Replay brings back what the WAL has.
      const bool replayed = at.file < kCommitTsFile && crashed_ && place.OnlyInOne() &&
                            (cluster_.wal().committed.Contains(place.entry) ||
                             cluster_.wal().aborted.Contains(place.entry));
      return replayed || (as_found && place.one == Difference::Value::kOpen &&
                          (Adopted() || place.other != Difference::Value::kCommitted));
    };
    if (!(crashed_ || Adopted()) || served.size() != kPageBytes ||
        !std::ranges::all_of(Differences(IdOf(at), Right(at), served), harmless)) {
      return false;
    }
    excuse_ = excuse_.value_or(Verdict::kUndecidable);
    return true;
  }

  void CheckNativeFiles() {
    const DiskImage durable = cluster_.image().OnlyDurable();
    const FileContents contents = NativeContents(barriers_fail_ ? cluster_.image() : durable);
    for (const PageAt at : AllPages()) {
      const ByteView page = PageOf(contents[at.file], at.page);
      // A file is not extended past a page that is lost.
      if (std::ranges::any_of(refused_, [&](PageAt lost) {
            return lost.file == at.file && lost.page <= at.page;
          })) {
        continue;
      }
      // A write may have gone to a replaced file, as it can natively.
      const ByteView damaged = PageOf(damaged_[at.file], at.page);
      if (((page == Found(at) || page == damaged) && IsNamed(at)) ||
          (page != Right(at) && Excuse(at, page)))
        continue;
      if (page != Right(at)) {
        throw Violation(Promise::kKeepsWorking, NameOfPage(at) + " was scrubbed but not healed");
      }
      const bool displaced = Found(at) != page && !page.starts_with(damaged);
      if (displaced && !TrashHolds(durable, at.page * kPageBytes, damaged)) {
        throw Violation(Promise::kDoNoHarm, "the trash lacks what was in " + NameOfPage(at));
      }
    }
  }

  // By now the copy alone must be able to give every page that is not lost.
  void CheckCopy() {
    cluster_.StopServer();
    cluster_.Unmount();
    LookAtCopy(cluster_.image(), [&](SecondCopy& copy) {
      for (const PageAt at : AllPages()) {
        const SegmentId segment = kFiles[at.file].Segment().value();
        const std::optional<SegmentSummary> summary = copy.Summary(segment);
        const SharedBytes page = summary ? copy.GoodPage({segment, at.page}, *summary) : nullptr;
        if (refused_.contains(at) || (page && *page == Right(at))) continue;
        throw Violation(Promise::kKeepsWorking,
                        "the copy of " + NameOfPage(at) + " was not mended");
      }
    });
  }

  const DamageKind kind_;
  const Situation situation_;
  Random random_;
  EngineSettings settings_ = SmallSettings();
  Cluster cluster_;
  InodeNumber marker_ = kNoInode;
  std::vector<DiskImage> past_;

  bool crashed_ = false;
  FileContents truth_;
  FileContents before_damage_;
  FileContents damaged_;  // The native files straight after the damage.
  FileContents found_;    // The same, with the writes since then.
  std::set<PageAt> unsynced_;
  bool barriers_fail_ = false;
  SegmentId victim_;
  std::optional<PageAt> may_be_lost_;
  std::set<PageAt> refused_;
  std::set<PageAt> traceless_;
  std::map<SegmentId, PageSet> named_;
  std::optional<Verdict> excuse_;
};

}  // namespace

void RunDamageTrial(uint64_t seed, DamageTally& tally) {
  Random random(seed);
  const DamageKind kind = PickDamage(seed, random);
  const size_t situation =
      random.Below(kind.NeedsClosedStore() ? kSituationsWithNoDaemon : kSituationNames.size());
  const std::string context =
      fmt::format("with seed {} ({}, {})", seed, kind.name, kSituationNames.at(situation));
  std::optional<Verdict> verdict;
  try {
    while (!verdict) verdict = DamageTrial(kind, Situation(situation), random.Next()).Run();
  } catch (const Violation& violation) {
    throw violation.With(context);
  } catch (const std::runtime_error& error) {
    throw Violation(Promise::kKeepsWorking, error.what()).With(context);
  }
  ++tally.by_kind[kind.name].at(static_cast<size_t>(*verdict));
  ++tally.by_situation[kSituationNames.at(situation)].at(static_cast<size_t>(*verdict));
}

}  // namespace clogfs::sim
