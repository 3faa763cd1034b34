// What this cluster's WAL proves of each entry, and of each backup.
//
// A record proves what it says. The lack of one proves that a transaction never committed, if the
// chain runs unbroken from before its XID was handed out, or from a record that it wrote.

#pragma once

#include <array>
#include <set>

#include "clogengine/audit/evidence/claim.h"
#include "clogengine/audit/evidence/named_sources.h"
#include "clogengine/audit/evidence/scratch.h"
#include "clogengine/pg/wal/wal_records.h"

namespace clogfs {

// How far back the WAL is wanted: for each counter, how many entries before pg_control's next.
class WalDepth {
 public:
  // All that a row may refer to.
  static WalDepth OfAllInUse(const ControlFile& control);

  void Include(const ControlFile& control, Slru slru, WideEntry entry);
  void Include(const WalDepth& other);
  int64_t Of(Slru slru) const { return entries_[CounterOf(slru)]; }

  // pg_xact and pg_commit_ts share one.
  static size_t CounterOf(Slru slru) { return IsOffsets(slru) ? 1 : IsMembers(slru) ? 2 : 0; }

 private:
  std::array<int64_t, 3> entries_{};
};

struct WalWishes {
  WalDepth at_hand;  // In folders, which are quick to read.
  WalDepth fetched;  // By a restore command.
  bool beyond_gaps = false;
  bool with_parents = false;
};

// What the chain has of a backup's last checkpoint.
struct BackupTrace {
  std::optional<ControlFile> checkpoint;       // Empty if the chain does not have it.
  std::optional<RunningTransactions> running;  // The last such record before it.
  WalLocation running_at = 0;
  bool on_another_timeline = false;
};

class WalEvidence final : private WalListener {
 public:
  // A claim's source is the place of its archive. One more stands for the WAL beyond a gap.
  WalEvidence(const ClusterView& view, const Outside& outside, const WalWishes& wishes,
              Scratch& scratch, PassedOverList& passed_over, const Meter& meter);

  Claim Of(Slru slru, WideEntry entry) const;
  // False if no record tells of these.
  bool MayKnow(Slru slru, EntryRange entries) const;

  // Whether the files must have an entry that some other source proves.
  bool IsSettled(Slru slru, WideEntry entry) const;
  // False where replay may have left commit times out.
  bool KeepsAllCommitTimes() const { return keeps_all_commit_times_; }
  bool IsPrepared(Xid xid) const { return (xids_.Get(xid).marks & kPrepared) != 0; }
  // The transaction whose record ended this one. It needs `with_parents`.
  Xid TopOf(Xid xid) const;
  // After every entry that pg_control or a record names.
  WideEntry Next(Slru slru) const;

  const WalChain& chain() const { return chain_; }
  const BackupTrace& TraceOf(size_t backup) const { return traces_.at(backup); }
  SourceId beyond_gap() const { return beyond_gap_; }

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
  };

  // Counters that hold from a place in the WAL on.
  struct Start {
    WalLocation location = 0;
    std::array<std::optional<int64_t>, 3> places;
  };

  void Take(const WalRecord& record, size_t archive) override;
  void TakeActive(Xid xid, size_t archive) override;
  bool WantsEarlier(WalLocation start, size_t archive, bool at_hand) override;

  void TakeEnd(const TransactionEnd& end, SourceId source, Strength strength);
  void TakeMultixact(const NewMultixact& made, SourceId source, Strength strength);
  void TakeCheckpoint(const ControlFile& checkpoint);
  void TakePrepared();
  void Settle();
  bool Admits(Slru slru, WideEntry entry);
  std::optional<SourceId> Covering(Slru slru, WideEntry entry) const;
  Claim OfXid(Xid xid) const;
  const WideColumn<Claim>& ClaimsOf(Slru slru) const;

  const ClusterView& view_;
  const Outside& outside_;
  const WalWishes wishes_;
  const bool shut_down_;
  const SourceId beyond_gap_;
  WalLocation redo_ = 0;
  WalLocation files_checkpoint_at_ = 0;
  std::optional<ControlFile> files_checkpoint_;  // The last that all the files have reached.
  std::optional<Xid> settled_before_;
  bool keeps_all_commit_times_;
  std::array<Counter, 3> counters_;
  std::vector<Start> starts_;  // Those that the chain has yet to reach.
  std::vector<BackupTrace> traces_;
  Column<XidNote> xids_;
  Column<Xid> parents_;
  WideColumn<Claim> times_;
  WideColumn<Claim> offsets_;
  WideColumn<Claim> members_;
  WalChain chain_;
};

}  // namespace clogfs
