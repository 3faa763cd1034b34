// The WAL as witness for the copy. A page of pg_xact is written only once the commits on it are
// flushed, so after a true crash the WAL has every commit that the copy learned since the
// checkpoint. After a restored snapshot it lacks some, though pg_control is the same.

#pragma once

#include <optional>

#include "clogengine/pg/page_order.h"
#include "clogengine/pg/wal/recent_wal.h"
#include "clogengine/state/second_copy.h"

namespace clogfs {

using WalSource = std::function<WalOutcomes(const ControlFile&)>;

// Where the next server will start from.
struct Witness {
  // Reads the WAL only if the server did not shut down.
  static Witness Of(const ControlFile& control, const WalSource& read_wal);

  // Whether the entry was handed out after the checkpoint began.
  bool IsNew(Slru slru, WideEntry entry) const;

  // Whether the entry was filled in since the checkpoint, so that only the WAL vouches for it.
  bool IsRecent(Slru slru, WideEntry entry, const Provenance& provenance) const;

  // The page without the recent outcomes. That much is true whichever WAL is replayed on it.
  Bytes AsOfCheckpoint(PageId page, Bytes image, const Provenance& provenance) const;

  ControlFile control;
  std::optional<WalOutcomes> wal;  // Empty if there is nothing to replay.
};

inline constexpr const char* kRestoredFiles =
    "the files seem to have been restored: the WAL does not bear out the copy";

struct CopyCheck {
  bool confirmed = true;
  // If it does not: records that take the discarded future out of the copy, for repair's sake.
  std::vector<PagesRecord> corrections;
  // The WAL is of another time than pg_control, as in a restore that is half done.
  bool lacks_checkpoint = false;

  bool AllowsHealing() const { return confirmed && !lacks_checkpoint; }
};

// Holds the whole copy against the WAL. Changes nothing.
CopyCheck CheckCopy(const Witness& witness, SecondCopy& copy);

// For a write by the server: `provenance`, with the outcomes that `after` adds to `before` for
// transactions that began before the checkpoint.
void NoteLateXids(const ControlFile& control, PageId page, ByteView before, ByteView after,
                  Provenance& provenance);

// For a page of pg_xact.
bool WasFoundFullOfCommits(const SegmentSummary& summary, PageNumber page);

}  // namespace clogfs
