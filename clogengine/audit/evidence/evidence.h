// All that is known of the SLRUs' entries from outside their own files: the WAL, the rows, backups
// and clogfs's own copies. The judge's rules see it only through this interface.

#pragma once

#include "clogengine/audit/evidence/claim.h"
#include "clogengine/audit/evidence/own_copies.h"
#include "clogengine/audit/evidence/row_evidence.h"

namespace clogfs {

// A segment of a backup that is of this cluster's past, or may be.
struct BackupSegment {
  SourceId source = 0;
  bool proves = false;
  Bytes content;
  std::optional<Xid> unused_from;  // No XID from here on can have committed in it.
  // Whether the entry was final in the history that both share. It has been handed out here.
  std::function<bool(WideEntry)> covers;
};

class Evidence {
 public:
  virtual ~Evidence() = default;

  // These read what they need to, for as long as the budget lasts.
  virtual const RecentWal& Recent() = 0;
  // Those of the pages on which the file must have had an entry by the last checkpoint. Each comes
  // with whether it is there, though blank. An abort does not count, since zeros say as much.
  virtual std::set<PageId> WhichWereUsed(const std::map<PageId, bool>& pages) = 0;
  // As OwnCopies has them.
  virtual std::optional<CopiedPage> CopyOf(PageId page, bool truncated) = 0;
  virtual std::optional<CopiedPage> FullerCopyOf(PageId page, ByteView native) = 0;

  // These go by what has been read so far, which the coverage tells.
  virtual Claim ClaimFor(Slru slru, WideEntry entry) const = 0;
  virtual uint8_t UseOf(Xid xid) const = 0;
  virtual std::vector<BackupSegment> BackupsOf(SegmentId segment) = 0;
  virtual bool IsPrepared(Xid xid) const = 0;
  // No XID from here on has committed in this cluster. Empty if that cannot be told.
  virtual std::optional<Xid> UnusedFrom() const = 0;
  virtual const Coverage& coverage() const = 0;
};

}  // namespace clogfs
