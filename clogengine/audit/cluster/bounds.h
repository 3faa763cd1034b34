// Which entries are in use, which pages must exist for them, and which are settled. Every command
// goes by these, and they are worked out only here.
//
// A checkpoint writes out the page of every entry that was handed out before it. The page of the
// next entry is made only when that is handed out.

#pragma once

#include "clogengine/audit/cluster/survey.h"
#include "clogengine/pg/heap/catalogs.h"
#include "clogengine/pg/wal/wal_walker.h"

namespace clogfs {

struct NeededSegment {
  SegmentNumber number = 0;
  PageSet pages;
};

struct SlruBounds {
  PageSet NeededOf(SegmentId segment) const;

  WideEntry oldest = 0;  // By pg_control, which follows a truncation only at a later checkpoint.
  WideEntry oldest_in_use = 0;  // The later of that and what the databases say.
  WideEntry next = 0;
  std::vector<NeededSegment> needed;  // Oldest first, which after a wraparound is not by number.
  bool last_page_is_open = false;     // The server reads it when it starts, or at its next entry.
};

// pg_control does not name the oldest member. It is the offset of the oldest multixact, or else 0.
SlruBounds BoundsOf(const ControlFile& control, Slru slru, WideEntry oldest_member = 0);

struct GivenXid {
  Xid xid = 0;
  std::optional<uint32_t> epoch;  // Without it, the XID is the one nearest to the next.
};

struct Bounds {
  const SlruBounds& Of(Slru slru) const { return slrus.at(slru); }
  // Whether the files must have the entry's outcome, so that no replay can change it.
  bool IsSettled(Slru slru, WideEntry entry) const;
  // Only a running server or a prepared transaction holds row locks.
  bool LocksLast() const { return server_runs || !prepared.empty(); }
  // No server has checkpointed since pg_resetwal.
  bool IsFreshFromAReset() const {
    return last_reset && last_reset->checkpoint == control.checkpoint;
  }
  uint64_t FullXid(GivenXid given) const;
  // Whether its place in the files is its own, and not another epoch's.
  bool HasPlace(GivenXid given) const;

  RecoveryStart start;
  ControlFile control;  // With the true oldest XID, and the next XID of its checkpoint.
  // The last that all the files have reached. Empty in a backup whose WAL is not at hand.
  std::optional<ControlFile> checkpoint;
  std::optional<ControlFile> last_reset;  // initdb counts too.
  bool server_runs = false;
  bool shut_down = false;          // So the files have all that there is to know.
  bool is_backup = false;          // Its files are of different moments until recovery has run.
  bool control_is_ahead = false;   // A backup copies pg_control last.
  bool oldest_is_a_guess = false;  // Older releases of pg_resetwal and pg_upgrade made one up.
  // Replay may then have switched commit timestamps off and on. That removes all their files, and
  // pg_control can go on claiming them, even after a promotion.
  bool was_in_recovery = false;
  bool wal_has_checkpoint = false;
  std::vector<Database> databases;  // The oldest XID first. None unless all could be read.
  std::map<Xid, std::string> prepared;
  std::optional<Xid> oldest_prepared;  // Any later XID may be a subtransaction of it.
  std::map<Slru, SlruBounds> slrus;
};

Bounds FindBounds(const ClusterView& view);

// Where pg_resetwal or pg_upgrade made up an oldest XID, the oldest database's takes its place.
ControlFile WithTrueOldestXid(const ControlFile& control, Directory& data, PostgresVersion version);

}  // namespace clogfs
