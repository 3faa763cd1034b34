// The clusters that every sequence starts from a copy of. They are as small as a server allows,
// their catalogs are frozen, and their next XID is just before the end of a page of pg_xact.
//
// Tables:
//   ledger (id)  The rows that are compared. The first kSeats are frozen, and the nth is at (0,n).
//   relics (id)  A batch of unread rows from each of several old pages of pg_xact. To read one of
//                each pushes every page but the newest out of the server's buffers.
//   burnt        For inserts that only use up XIDs.

#pragma once

#include "lab/mishaps/truth.h"
#include "lab/rig.h"

namespace clogfs::lab::mishaps {

inline constexpr int kSeats = 200;
inline constexpr int kFirstNewRow = 1000;
inline constexpr int kXidsPerPage = 32'768;
inline constexpr int kXidsBeforePageEnd = 400;

struct Origins {
  // Runs initdb once, and makes both beneath `home`.
  static Origins Make(const Installation& postgres, const Path& home);

  // What the ledger holds.
  static Rows FirstRows();
  static int Relics(PostgresVersion version);
  // A query that reads relics which no other `turn` does.
  std::string EvictingQuery(int turn) const;

  Installation postgres;
  Path near_page_end;
  Path near_segment_end;
};

// From the next start on. The tables are old enough for it to freeze them at once, unasked.
void ForceAutovacuum(const Cluster& cluster, bool forced);
inline constexpr int kForcedFreezeAge = 100'000;  // The least that PostgreSQL allows.

}  // namespace clogfs::lab::mishaps
