#include "tests/sim/damage_trial.h"

#include <fmt/core.h>

#include <set>

#include "clogengine/base/problem.h"
#include "clogengine/pg/page_content.h"
#include "tests/sim/damage_stage.h"
#include "tests/sim/native_check.h"
#include "tests/sim/violation.h"

namespace clogfs::sim {
namespace {

constexpr std::array kSituationNames = {"after an unmount",    "after the daemon's death",
                                        "after a power cut",   "mounted, before a server",
                                        "mounted and resting", "under a running server"};
constexpr size_t kSituationsWithNoDaemon = 3;

std::string NameOfPage(PageAt at) {
  return fmt::format("page {} of {}", at.page, kFiles[at.file].Path());
}

class DamageTrial {
 public:
  DamageTrial(const DamageKind& kind, Situation situation, uint64_t seed)
      : kind_(kind), situation_(situation), random_(seed), stage_(situation, seed, random_) {}

  // Empty if the damage happened to change nothing.
  std::optional<Verdict> Run() {
    if (!stage_.Inflict(kind_)) return std::nullopt;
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
  bool Adopted() { return stage_.Adopted(); }
  ByteView Right(PageAt at) const { return stage_.Right(at); }
  ByteView Found(PageAt at) const { return stage_.Found(at); }

  // A reader, a writer, a barrier, the watch or the scrubber may be the first to come across the
  // damage. Returns false if the mount or the server is refused.
  bool Encounter() {
    if (cluster_.Mounted() && random_.OneIn(4)) cluster_.watch().NoteWritten(harm_.victim);
    try {
      if (!cluster_.Mounted()) stage_.Mount();
      if (random_.OneIn(4)) cluster_.engine().Maintain();
      if (!cluster_.servers().Running()) cluster_.StartServer();
    } catch (const Problem&) {
      return false;
    } catch (const std::system_error& error) {
      if (error.code().value() != EUCLEAN) throw;
      return false;
    }
    // Without a state, a missing segment is simply missing, and writing it fails.
    if (random_.OneIn(2) && !(kind_.native && kind_.MayRuinState())) stage_.WriteSome(4);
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
    for (const PageAt at : stage_.AllPages()) {
      const ByteView page = PageOf(now[at.file], at.page);
      if (page == Found(at) || CouldFollow(kFiles[at.file].slru, page, Right(at))) continue;
      throw Violation(Promise::kDoNoHarm, "a refusal has changed " + NameOfPage(at));
    }
    return Verdict::kNamed;
  }

  void RequireNoProvableDamage() const {
    const bool could_be_right = std::ranges::any_of(stage_.AllPages(), [this](PageAt at) {
      const ByteView page = PageOf(harm_.after[at.file], at.page);
      return page != PageOf(harm_.before[at.file], at.page) && IsPossible(IdOf(at), page) &&
             !IsBlank(page);
    });
    if (!could_be_right && !kind_.copy) {
      throw Violation(Promise::kKeepsWorking, "damage that the copy proves was not healed");
    }
  }

  // The server ran on, and the next one must not, unless only commit times are lost.
  Verdict NamedUnderAServer() {
    RequireNoProvableDamage();
    cluster_.ShutDownServer();
    try {
      cluster_.StartServer();
    } catch (const std::system_error&) {
      return Verdict::kNamed;
    }
    const auto is_commit_times = [](const auto& one) { return one.first.slru == Slru::kCommitTs; };
    if (std::ranges::all_of(named_, is_commit_times)) return Verdict::kNamed;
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
    for (const PageAt at : stage_.TakeUnsynced()) {
      if (!kind_.TakesAName() || IsLeftAlone(at) || PageOf(durable[at.file], at.page) == Right(at))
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
    for (const PageAt at : stage_.AllPages()) {
      Bytes served;
      try {
        SlruDirectory& directory = stage_.DirectoryOf(at.file);
        const std::optional<FileStatus> status = directory.LookUp(kFiles[at.file].name);
        if (status && status->st_size > off_t{at.page} * off_t{kPageBytes}) {
          served = directory.Read(kFiles[at.file].name, at.page * kPageBytes, kPageBytes);
        }
      } catch (const std::system_error& error) {
        const bool excused = at == harm_.may_be_lost || (kind_.native && kind_.MayRuinState());
        if (!excused || error.code() != std::errc::io_error) throw;
        refused_.insert(at);
        continue;
      }
      if (served == Right(at) || Excuse(at, served)) continue;
      throw Violation(Found(at) == Right(at) ? Promise::kDoNoHarm : Promise::kNeverWrongData,
                      NameOfPage(at) + " was served wrong");
    }
  }

  PageSet NamedPagesOf(FileIndex file) {
    return cluster_.engine().Status().damage.damaged[kFiles[file].Segment().value()];
  }

  // A disputed page keeps its whole file from being healed, while the copy stands in for it.
  bool IsLeftAlone(PageAt at) {
    const PageSet named = NamedPagesOf(at.file);
    return Adopted() ? named[at.page] : named.any();
  }

  // Whether clogfs could not have known better than to serve a wrong page.
  bool Excuse(PageAt at, ByteView served) {
    if (Found(at) == Right(at)) return false;
    if (served == Found(at) && Adopted()) {
      // A running server is never stopped. Once the state is gone, it gets what it would natively.
      // Nor is one refused for commit times.
      const bool runs_anyway =
          situation_ == Situation::kUnderServer || IdOf(at).segment.slru == Slru::kCommitTs;
      if (runs_anyway && NamedPagesOf(at.file)[at.page]) return true;
      if (harm_.traceless.contains(at)) {
        excuse_ = Verdict::kUnprotected;
        return true;
      }
    }
    if (IsTakenAsBrought(at, served)) {
      excuse_ = excuse_.value_or(Verdict::kUndecidable);
      return true;
    }
    const auto is_excused = [&](const Difference& place) {
      return place.OnlyInOne() ? MayLack(at.file, place)
                               : served == Found(at) && MayHaveGained(at.file, place);
    };
    if (served.size() != kPageBytes ||
        !std::ranges::all_of(Differences(IdOf(at), Right(at), served), is_excused)) {
      return false;
    }
    excuse_ = excuse_.value_or(Verdict::kUndecidable);
    return true;
  }

  // A server gets a page that may be better than the adopted one, and status says so. It
  // must still have every entry that the server has written since.
  bool IsTakenAsBrought(PageAt at, ByteView served) {
    if (!cluster_.engine().Status().damage.replaced[IdOf(at).segment][at.page]) return false;
    // Commit times refuse no start, and which ones an earlier server wrote may be forgotten.
    const bool only_times = IdOf(at).segment.slru == Slru::kCommitTs;
    if (situation_ != Situation::kUnderServer && only_times && served == Found(at)) return true;
    Bytes expected(Found(at));
    for (const Difference& place : Differences(IdOf(at), stage_.AsAdopted(at), Right(at)))
      TakePlace(place, Right(at), expected);
    return served == expected;
  }

  // Only once the copy is gone, and only an outcome that replay brings back.
  bool MayLack(FileIndex file, const Difference& place) {
    return Adopted() && kFiles[file].slru == Slru::kXact &&
           (harm_.to_replay.committed.Contains(place.entry) ||
            harm_.to_replay.aborted.Contains(place.entry));
  }

  // Whether the server could have added this entry without the state knowing.
  bool MayHaveGained(FileIndex file, const Difference& place) {
    if (place.one != Difference::Value::kOpen) return false;
    if (Adopted() && kind_.MayLoseRecords()) return true;
    // An abort or a commit time. The stage's members are all from before the checkpoint.
    return stage_.crashed() && file != kMembersFile && place.other != Difference::Value::kCommitted;
  }

  // A lost page stays as it is, and its file is not extended past it.
  bool CannotBeHealed(PageAt at) const {
    return std::ranges::any_of(refused_, [&](PageAt lost) {
      const bool is_cut = PageOf(harm_.after[lost.file], lost.page).size() < kPageBytes;
      return lost == at || (is_cut && lost.file == at.file && lost.page < at.page);
    });
  }

  void CheckNativeFiles() {
    if (barriers_fail_ && refused_.empty()) {
      throw Violation(Promise::kKeepsWorking, "barriers fail, though no page is lost");
    }
    const DiskImage durable = cluster_.image().OnlyDurable();
    const FileContents contents = NativeContents(barriers_fail_ ? cluster_.image() : durable);
    for (const PageAt at : stage_.AllPages()) {
      const ByteView page = PageOf(contents[at.file], at.page);
      // A write may have gone to a replaced file, as it can natively.
      const ByteView damaged = PageOf(harm_.after[at.file], at.page);
      const bool is_unchanged = page == Found(at) || page == damaged;
      if (is_unchanged && (IsLeftAlone(at) || CannotBeHealed(at))) continue;
      if (page != Right(at) && Excuse(at, page)) continue;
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
      for (const PageAt at : stage_.AllPages()) {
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
  DamageStage stage_;
  Cluster& cluster_ = stage_.cluster();
  const DamageStage::Harm& harm_ = stage_.harm();

  bool barriers_fail_ = false;
  std::set<PageAt> refused_;
  PagesBySegment named_;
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
