// Sets up a damage trial: a protected cluster with a random past, in some situation, and then the
// damage. It knows what each page should hold, and judges nothing.

#pragma once

#include <set>
#include <utility>

#include "tests/sim/damage.h"

namespace clogfs::sim {

enum class Situation { kUnmounted, kDaemonKilled, kPowerCut, kNoServer, kResting, kUnderServer };

inline PageId IdOf(PageAt at) { return {kFiles[at.file].Segment().value(), at.page}; }

class DamageStage {
 public:
  struct Harm {
    SegmentId victim;
    FileContents before;
    FileContents after;                 // The native files straight after the damage.
    std::optional<PageAt> may_be_lost;  // Damaged on both sides.
    std::set<PageAt> traceless;  // Damaged, and the state has neither the page nor its checksum.
    WalOutcomes to_replay;       // Empty unless the server has crashed.
  };

  DamageStage(Situation situation, uint64_t seed, Random& random);

  // False if the damage happened to change nothing.
  bool Inflict(const DamageKind& kind);
  void Mount() { cluster_.Mount(settings_); }
  // Up to so many pages, through the mounts.
  void WriteSome(uint64_t most);
  // The pages that were written since the last call, or since the situation's last barrier.
  std::set<PageAt> TakeUnsynced() { return std::exchange(unsynced_, {}); }

  Cluster& cluster() { return cluster_; }
  SlruDirectory& DirectoryOf(FileIndex file) {
    return cluster_.engine().directory(kFiles[file].slru);
  }
  const Harm& harm() const { return harm_; }
  // Whether the server stopped without a last checkpoint.
  bool crashed() const { return crashed_; }
  bool Adopted() { return StateMarker(cluster_.image()) != marker_; }
  std::vector<PageAt> AllPages() const;
  ByteView AsAdopted(PageAt at) const { return PageOf(adopted_[at.file], at.page); }
  ByteView Right(PageAt at) const { return PageOf(truth_[at.file], at.page); }
  // As the damage left it, or as it was written since.
  ByteView Found(PageAt at) const { return PageOf(found_[at.file], at.page); }

 private:
  Bytes NewPage(PageAt at);
  void Checkpoint();
  void Write(PageAt at);
  void Protect();
  void Live();
  void ReachSituation();
  bool StateDiffersFrom(const DiskImage& before);

  const Situation situation_;
  Random& random_;
  EngineSettings settings_ = SmallSettings();
  Cluster cluster_;
  InodeNumber marker_ = kNoInode;
  std::vector<DiskImage> past_;
  bool crashed_ = false;
  FileContents adopted_;
  FileContents truth_;
  FileContents found_;
  std::set<PageAt> unsynced_;
  Harm harm_;
};

}  // namespace clogfs::sim
