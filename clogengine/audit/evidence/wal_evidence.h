// What this cluster's WAL proves of each entry, and of each backup.
//
// A record proves what it says. The lack of one proves that a transaction never committed, if the
// chain runs unbroken from before its XID was handed out, or from a record that it wrote.

#pragma once

#include <unordered_map>

#include "clogengine/audit/cluster/bounds.h"
#include "clogengine/audit/evidence/claim.h"
#include "clogengine/audit/evidence/named_sources.h"
#include "clogengine/audit/evidence/scratch.h"
#include "clogengine/pg/wal/recent_wal.h"

namespace clogfs {

// What the chain has of a backup's last checkpoint.
struct BackupTrace {
  std::optional<ControlFile> checkpoint;       // Empty if the chain does not have it.
  std::optional<RunningTransactions> running;  // The last such record before it.
  WalLocation running_at = 0;
};

class WalEvidence final : public WalListener {
 public:
  // Notes on single entries can take gigabytes, which a quick look does without.
  enum class Detail { kPages, kEntries, kParents };

  WalEvidence(const Bounds& bounds, const std::vector<Backup>& backups, Detail detail,
              Scratch& scratch);

  void Take(const WalRecord& record, WalOrigin origin) override;
  void TakeActive(Xid xid, size_t archive) override;
  void ChainBeginsAt(WalLocation start, size_t archive) override;
  void TakePrepared(Xid xid) { xids_.At(xid).marks |= kPrepared; }

  RecentWal& recent() { return recent_; }
  const RecentWal& recent() const { return recent_; }
  // Whether a commit or a multixact from before the redo point went there.
  bool HasWritten(PageId page) const { return written_.contains(page); }
  // The source of the chain, if the entry was handed out within it.
  std::optional<SourceId> Covering(Slru slru, WideEntry entry) const;
  // After every entry that pg_control or a record of the chain names.
  WideEntry Next(Slru slru) const;
  const BackupTrace& TraceOf(size_t backup) const { return traces_.at(backup); }

  // The rest needs more detail than pages.
  Claim Of(Slru slru, WideEntry entry) const;
  // False if no record tells of these.
  bool MayKnow(Slru slru, EntryRange entries) const;
  bool IsPrepared(Xid xid) const { return (xids_.Get(xid).marks & kPrepared) != 0; }
  // The transaction whose record ended this one.
  Xid TopOf(Xid xid) const { return parents_.Get(xid) != 0 ? parents_.Get(xid) : xid; }
  // Whether replay may write there. Without a block, anywhere in the file.
  bool Changes(const FileChange& place) const;

 private:
  enum Mark : uint8_t { kStatus = 3, kRecent = 4, kActive = 8, kPrepared = 16 };
  struct XidNote {
    uint8_t marks = 0;
    SourceId source = 0;
  };
  // Numbers come round again. Going by the last one seen, this tells the turns apart.
  struct Counter {
    // How far it lies after pg_control's next entry.
    int64_t Place(WideEntry entry);

    Slru slru = Slru::kXact;
    WideEntry next = 0;
    int64_t cursor = 0;
    int64_t highest = 0;
    // Each entry from such a place on was handed out within the chain. The places go down.
    std::vector<std::pair<int64_t, SourceId>> covered;
    std::optional<PageId> last_written;
  };
  // Counters that hold from a place in the WAL on.
  struct Start {
    WalLocation location = 0;
    std::array<std::optional<int64_t>, 3> places;
  };
  struct FileChanges {
    bool whole = false;
    std::vector<bool> blocks;
  };

  void TakeEnd(const WalRecord& record, const TransactionEnd& end, SourceId source,
               Strength strength);
  void TakeMultixact(const NewMultixact& made, SourceId source, Strength strength);
  void TakeCheckpoint(const ControlFile& checkpoint);
  void NoteWritten(Slru slru, WideEntry entry);
  bool Admits(Slru slru, WideEntry entry);
  Claim OfXid(Xid xid) const;
  const WideColumn<Claim>& ClaimsOf(Slru slru) const;

  const Bounds& bounds_;
  const std::vector<Backup>& backups_;
  const Detail detail_;
  const PostgresVersion version_ = bounds_.start.version;
  bool keeps_all_commit_times_ = version_ >= kPostgres11;  // Replay before that left some out.

  RecentWal recent_{version_, bounds_.start.control.next_xid};
  std::set<PageId> written_;
  std::unordered_map<uint64_t, FileChanges> changes_;  // By database and file.
  std::array<Counter, 3> counters_;                    // pg_xact and pg_commit_ts share one.
  std::vector<Start> starts_;                          // Those that the chain has yet to reach.
  std::vector<BackupTrace> traces_;

  Column<XidNote> xids_;
  Column<Xid> parents_;
  WideColumn<Claim> times_;
  WideColumn<Claim> offsets_;
  WideColumn<Claim> members_;
};

}  // namespace clogfs
