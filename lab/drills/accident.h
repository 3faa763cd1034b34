// A cluster at work, and then something that calls for a rescue.

#pragma once

#include "lab/drills/books.h"

namespace clogfs::lab::drills {

struct Accident {
  enum class Page { kSound, kZeroed, kOld, kRemoved, kMadeUp };
  enum class Service { kNone, kReads, kLoad, kLoadAndVacuum };  // On the damaged page.
  enum class Loss { kNone, kWal, kControl, kBoth, kBlindReset };
  enum class Standby { kNone, kStoppedBefore, kFollowing, kOnlyProof, kVictim };

  static Accident Draw(Dice& dice);
  std::string Text() const;

  Page page = Page::kSound;
  Service service = Service::kNone;
  Loss loss = Loss::kNone;
  Standby standby = Standby::kNone;
  bool crashes = false;
  bool has_archive = false;
};

// The clusters are stopped.
struct Scene {
  const Cluster& victim() const { return is_of_the_standby ? *standby : *primary; }

  std::unique_ptr<Cluster> primary;
  std::unique_ptr<Cluster> standby;  // May be null.
  bool is_of_the_standby = false;
  Path archive;
  std::string sources;          // As words for a shell.
  size_t before_damage = 0;     // Entries of the ledger.
  bool lacks_evidence = false;  // So that to give up is a right answer.
};

// `base` is stopped, and has the books.
Scene Enact(const Accident& accident, const Cluster& base, const Path& folder, Books& books,
            Dice& dice);

}  // namespace clogfs::lab::drills
