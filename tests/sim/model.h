// What the callers have asked for and been told: every version of every page, and the syncs that
// were acknowledged. It knows nothing of logs, caches or catalogs. A copy goes with each crash
// point.
//
// Time is a counter. A change takes effect at some tick between its call and its return, so a
// version may be the current one from when its change began until the next change was done.

#pragma once

#include <vector>

#include "tests/sim/disk_image.h"
#include "tests/sim/stamps.h"

namespace clogfs::sim {

using Tick = uint64_t;
inline constexpr Tick kNever = ~Tick{0};

// Damage that no state has a good copy for.
inline constexpr InodeNumber kNoGoodCopy = ~InodeNumber{0};

struct Version {
  PageStamps content{};
  Tick begun = 0;
  Tick done = 0;
  Tick superseded = kNever;
  // The disk failed during the change. Until it is done, the page may hold any part of it.
  bool interrupted = false;
  // If set, the native page may hold anything, and only the state with this marker knows better.
  InodeNumber damaged_under = kNoInode;

  bool Damaged() const { return damaged_under != kNoInode; }
};

struct FileModel {
  std::array<std::vector<Version>, kPagesPerFile> pages;  // Oldest first.
  Tick last_renamed = 0;
  bool is_being_removed = false;
  // The markers of the state that logged a write to the file, and of the one that has it durably.
  InodeNumber logged_under = kNoInode;
  InodeNumber recorded_under = kNoInode;
};

struct Model {
  Model();

  Tick NextTick() { return ++now; }
  // Gives these sectors of `content` stamps that were never used.
  void Restamp(PageStamps& content, size_t first_sector, size_t sectors);

  const Version& Newest(FileIndex file, PageNumber page) const;
  bool Changing(FileIndex file, PageNumber page) const;
  bool Changing(FileIndex file) const;
  // A page has one change under way at most.
  void Begin(FileIndex file, PageNumber page, const PageStamps& content,
             InodeNumber damaged_under = kNoInode);
  void Finish(FileIndex file, PageNumber page);
  // Starts the page's history afresh.
  void Reset(FileIndex file, PageNumber page, const PageStamps& content, InodeNumber damaged_under);

  void NoteDamage(FileIndex file, PageNumber page, InodeNumber marker);
  void NoteFault();
  void NotePowerCut();
  // The state with this marker is durable and complete, so a crash must not lose it.
  void NoteSteady(InodeNumber marker);

  // Whether the state with this marker could rightly serve `found` as the page's first `sectors` at
  // some tick from `from` to `to`.
  bool MayServe(FileIndex file, PageNumber page, const PageStamps& found, size_t sectors, Tick from,
                Tick to, InodeNumber marker) const;

  std::array<FileModel, kFiles.size()> files;
  Tick now = 0;
  Stamp last_stamp = kZeros;

  // When the last acknowledged sync began: of a directory, and of a file where it cannot be
  // deferred.
  Tick directory_synced = 0;
  Tick file_synced = 0;
  // The same for the server's own fsync of a segment in strict mode. It binds only the native files
  // as a crash leaves them: a recovery may go back to the last barrier, since the WAL has the rest.
  Tick data_synced = 0;
  // Each pg_control has the tick of its write as minRecoveryPoint. This is the last one fsynced.
  Tick control_synced = 0;
  // A pg_control that needs no barrier is being written. A crash may then cost certainty.
  bool control_outruns_log = false;

  InodeNumber steady_marker = kNoInode;
  InodeNumber bypassed_marker = kNoInode;  // Of a state behind whose back a server has run.
  bool faulted = false;                    // Since the last power cut.
  bool lost_power = false;                 // Since the pages' histories began.
};

}  // namespace clogfs::sim
