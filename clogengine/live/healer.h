// Verifying recorded pages, and carrying out what the healing rule says.
//
// Invariants:
// - A page leaves here only if it has its recorded CRC.
// - The copy is preferred to native bytes only after lineage has been confirmed, and with no server
//   running, only once the WAL has confirmed the copy too.
// - Native bytes are overwritten only once they are durably in the trash, and never in a file of
//   which any page is disputed.
// - A file is never extended past a page that is lost, since the hole would read as zeros.
//
// Callers hold the segment's lock.

#pragma once

#include "clogengine/base/counters.h"
#include "clogengine/live/damage_history.h"
#include "clogengine/live/lineage.h"
#include "clogengine/live/native_directory.h"
#include "clogengine/rules/diagnosis.h"
#include "clogengine/state/trash.h"

namespace clogfs {

// When a difference is found. The first and the last come while a restore may be half done.
enum class Occasion {
  kMount,        // Heals, but writes no commit that only the WAL vouches for.
  kServerStart,  // The files are final now.
  kServerRuns,
  kIdle,  // Heals only a file that no process has written.
};

struct Treatment {
  Occasion occasion = Occasion::kIdle;
  const Witness* witness = nullptr;  // Null under a running server.
  // To be written again even if they read right, in case an error in syncing them died with the
  // last daemon.
  PageSet unsettled;
  bool unsettled_are_in_flight = false;  // No other process can have had a say in them.
};

// The pages that still differ afterwards.
struct Remainder {
  PageSet disputed;
  PageSet wrong;
  PageSet passable;  // The native page will do.
};

class Healer {
 public:
  Healer(NativeDirectories& natives, Lineage& lineage, Protection& protection,
         const ServerTracker& servers, KernelCache& kernel_cache, Trash& trash,
         DamageHistory& history, Counters& counters)
      : natives_(natives),
        lineage_(lineage),
        protection_(protection),
        servers_(servers),
        kernel_cache_(kernel_cache),
        trash_(trash),
        history_(history),
        counters_(counters) {}

  // The page's recorded bytes. Null if the native file is to be served as it is. Throws EIO if
  // neither side has them.
  SharedBytes VerifiedPage(Recorded& recorded, PageNumber page);

  // Changes nothing.
  NativeSegment Examine(const Recorded& recorded);

  // Checks the whole segment, and heals what it may. A failure to heal is only logged, because the
  // copy still serves. Returns false if the native file is to be served as it is: lineage is lost,
  // or no server runs and the file could be right.
  bool Heal(Recorded& recorded);

  // For a caller that has confirmed lineage. Throws on failure.
  Remainder Treat(Recorded& recorded, const NativeSegment& native, const Treatment& treatment);

 private:
  std::string PathOf(SegmentId segment) const;
  std::shared_ptr<TrackedFile> OpenByName(SegmentId segment);
  PageSet RecordNativePages(Recorded& recorded, const Diagnosis& diagnosis, Occasion occasion);
  void WritePages(SegmentId segment, const NativeSegment& native,
                  const std::map<PageNumber, SharedBytes>& images);

  NativeDirectories& natives_;
  Lineage& lineage_;
  Protection& protection_;
  const ServerTracker& servers_;
  KernelCache& kernel_cache_;
  Trash& trash_;
  DamageHistory& history_;
  Counters& counters_;
};

}  // namespace clogfs
