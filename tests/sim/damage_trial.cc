#include "tests/sim/damage_trial.h"

#include <fmt/core.h>

#include <set>

#include "tests/sim/damage.h"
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

class DamageTrial {
 public:
  DamageTrial(const DamageKind& kind, Situation situation, uint64_t seed)
      : kind_(kind), situation_(situation), random_(seed), cluster_(EmptyCluster(), seed) {
    settings_.mode = random_.OneIn(4) ? Mode::kStrict : Mode::kCheckpoint;
    settings_.log_bytes += 128 * kKiB + random_.Below(128 * kKiB);
    settings_.cache_bytes = (4 + random_.Below(40)) * kPageBytes;
    cluster_.clock().WhileAsleep([this] { cluster_.engine().Maintain(); });
  }

  // Empty if the damage happened to change nothing.
  std::optional<Verdict> Run() {
    Protect();
    Live();
    ReachSituation();
    if (!Damage()) return std::nullopt;
    Encounter();
    Settle();
    CheckNativeFiles();
    if (Adopted() && kind_.native) {
      return NativeContents(cluster_.image()) == truth_ ? Verdict::kHealed : Verdict::kUnprotected;
    }
    const Verdict verdict = Adopted()           ? Verdict::kAdopted
                            : !refused_.empty() ? Verdict::kRefused
                            : kind_.native      ? Verdict::kHealed
                                                : Verdict::kMended;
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

  Bytes NewPage() {
    PageStamps stamps;
    for (Stamp& stamp : stamps) stamp = ++last_stamp_;
    return SectorsWith(stamps);
  }

  void Protect() {
    for (FileIndex file = 0; file < kSegments; ++file) {
      for (uint64_t pages = 1 + random_.Below(3); pages > 0; --pages) truth_[file] += NewPage();
      cluster_.PutFile(kFiles[file].Path(), truth_[file]);
    }
    cluster_.Mount(settings_);
    cluster_.Scrub();
    cluster_.StartServer();
    marker_ = StateMarker(cluster_.image());
    past_.push_back(cluster_.image());
  }

  void Write(PageAt at) {
    const Bytes page = NewPage();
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
      random_.OneIn(2) ? cluster_.Checkpoint() : cluster_.engine().Barrier();
      past_.push_back(cluster_.image());
      if (random_.OneIn(2)) cluster_.Scrub();
    }
  }

  void ReachSituation() {
    // Of a barrier since the last checkpoint, a power cut may leave no sign but the log itself.
    if (situation_ == Situation::kPowerCut) cluster_.Checkpoint();
    cluster_.engine().Barrier();
    if (situation_ != Situation::kUnderServer) cluster_.StopServer();
    if (situation_ == Situation::kResting) cluster_.engine().Maintain();
    if (situation_ == Situation::kNoServer ||
        (situation_ == Situation::kUnmounted && random_.OneIn(2))) {
      cluster_.Unmount();
      cluster_.Mount(settings_);
      WriteSome(3);  // As an administrator's tool does. No WAL has these.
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
    Inflict(kind_, site, cluster_, random_);
    found_ = damaged_ = NativeContents(cluster_.image());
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
  // damage.
  void Encounter() {
    if (cluster_.Mounted() && random_.OneIn(4)) cluster_.watch().NoteWritten(victim_);
    if (!cluster_.Mounted()) cluster_.Mount(settings_);
    if (random_.OneIn(4)) cluster_.engine().Maintain();
    if (cluster_.engine().Resting() && random_.OneIn(2)) ReadEverything();
    if (!cluster_.servers().Running() && (cluster_.engine().Resting() || random_.OneIn(2))) {
      cluster_.StartServer();
    }
    // Without a state, a missing segment is simply missing, and writing it fails.
    if (random_.OneIn(2) && !(kind_.native && kind_.MayRuinState())) WriteSome(4);
    if (random_.OneIn(2)) Barrier();
    if (random_.OneIn(2)) ReadEverything();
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
      if (!kind_.TakesAName() || PageOf(durable[at.file], at.page) == Right(at)) continue;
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
    if (cluster_.engine().Status().damage.pages_lost != refused_.size()) {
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
        const bool excused = at == may_be_lost_ || cluster_.engine().Resting();
        if (!excused || error.code() != std::errc::io_error) throw;
        refused_.insert(at);
        continue;
      }
      if (served == Right(at) || (Adopted() && served == Found(at))) continue;
      throw Violation(Found(at) == Right(at) ? Promise::kDoNoHarm : Promise::kNeverWrongData,
                      fmt::format("{} was served as {}, and is {}", NameOfPage(at),
                                  Describe(StampsOf(served)), Describe(StampsOf(Right(at)))));
    }
  }

  void CheckNativeFiles() {
    const DiskImage durable = cluster_.image().OnlyDurable();
    const FileContents contents = NativeContents(barriers_fail_ ? cluster_.image() : durable);
    for (const PageAt at : AllPages()) {
      const ByteView page = PageOf(contents[at.file], at.page);
      // A file is not extended past a page that is lost.
      if (!refused_.empty() && at.file == may_be_lost_->file && at.page >= may_be_lost_->page)
        continue;
      if (Adopted() && page == Found(at)) continue;
      if (page != Right(at)) {
        throw Violation(Promise::kKeepsWorking, NameOfPage(at) + " was scrubbed but not healed");
      }
      const ByteView damaged = PageOf(damaged_[at.file], at.page);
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

  Stamp last_stamp_ = kZeros;
  FileContents truth_;
  FileContents damaged_;  // The native files straight after the damage.
  FileContents found_;    // The same, with the writes since then.
  std::set<PageAt> unsynced_;
  bool barriers_fail_ = false;
  SegmentId victim_;
  std::optional<PageAt> may_be_lost_;
  std::set<PageAt> refused_;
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
