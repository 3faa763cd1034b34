// The one place where a cluster's WAL is walked. What it means is for the listeners to say.
//
// A file's name and system ID prove little: after a restore, two histories can share both. So the
// chain starts from the checkpoint record that pg_control describes, and takes an earlier segment
// only if its records run unbroken into those already taken. After the checkpoint it goes only
// through the cluster's own folder, and only as far as recovery is sure to.

#pragma once

#include "clogengine/base/budget.h"
#include "clogengine/pg/wal/wal_records.h"

namespace clogfs {

// Where the next recovery begins. The files have all that came before.
struct RecoveryStart {
  PostgresVersion version;
  ControlFile control;
  WalLocation redo = control.redo;
  WalLocation checkpoint = control.checkpoint;  // A backup's is older than its pg_control's.
  uint32_t timeline = TimelineOf(control);
  bool may_stop_early = false;   // At a target, anywhere from minRecoveryPoint on.
  WalLocation backup_start = 0;  // Of one whose files are of different moments until its end.
  bool backup_of_standby = false;
};

// How a record is tied to the cluster.
struct WalOrigin {
  enum Tie {
    kBeforeCheckpoint,  // From the redo point on. It counts only if the walk reaches the
                        // checkpoint.
    kSureToReplay,
    kMayReplay,  // Past a possible target, or on a timeline that pg_control does not name yet.
    kEarlier,    // It leads into the chain.
    kBeyondGap,  // Nothing ties it.
  };
  Tie tie = kSureToReplay;
  size_t archive = 0;
};

class WalListener {
 public:
  virtual ~WalListener() = default;

  // Going back, segments come newest first, and only with the records that may tell of the SLRUs.
  virtual void Take(const WalRecord& record, WalOrigin origin) = 0;
  // The transaction wrote one of the others.
  virtual void TakeActive(Xid /*xid*/, size_t /*archive*/) {}
  virtual void ChainBeginsAt(WalLocation /*start*/, size_t /*archive*/) {}
};

struct WalChain {
  bool Anchored() const { return start != 0; }
  bool CouldBeLonger() const { return Anchored() && link != 0 && gap.empty(); }

  WalLocation start = 0;  // Of its first record. 0 if the checkpoint's record was not found.
  WalLocation link = 0;   // What that record names as the one before.
  WalLocation end = 0;
  bool has_redo = false;  // The own folder has it from the redo point to the checkpoint.
  // That folder also goes as far as the other files do. If not, what it lacks proves nothing.
  bool has_all_recent = false;
  bool has_own_end = false;  // Nothing that recovery will replay lies beyond it.
  std::string gap;           // The segment at which it breaks off. Empty if it does not.
  bool more_beyond_gap = false;
  bool out_of_time = false;
};

// Each walk throws a Problem for a sound record that its listener cannot understand.
class WalWalker {
 public:
  // The first archive is the cluster's own.
  WalWalker(const RecoveryStart& start, const WalArchives& archives, const Budget& budget,
            WalReader::Complaint complain = {});

  // Once, from the redo point on.
  void Replay(WalListener& listener, bool only_what_is_sure = false);
  // Lengthens the chain, a segment at a time.
  void WalkBack(WalListener& listener, const std::function<bool()>& wants_more);
  void WalkBeyondGap(WalListener& listener);
  // The chain once more, in order, from the end of one of its records. False if it stops early.
  bool Reread(WalLocation from, const std::function<void(const WalRecord&)>& take);
  const WalChain& chain() const { return chain_; }
  uint32_t TimelineAt(WalLocation location) const { return reader_.TimelineAt(location); }

  // These look in the own folder.
  std::optional<ControlFile> CheckpointAt(WalLocation location);
  // Whether something else is where that checkpoint was, so that a restore discarded it.
  bool Disowns(const ControlFile& earlier);
  // The counters that pg_resetwal or initdb set, while the WAL still begins with its checkpoint.
  std::optional<ControlFile> LastReset();

 private:
  struct Run;
  struct EarlyRun;

  WalReader OwnReader(uint32_t timeline) const;
  std::optional<ControlFile> CheckpointIn(const std::optional<WalRecord>& record) const;
  bool IsAnchor(const WalRecord& record) const;
  std::optional<WalRecord> Next(WalReader& reader);
  void Follow(uint32_t timeline, WalLocation from, WalListener& listener, bool only_what_is_sure);
  bool LinkSegment(WalLocation segment, WalListener& listener);
  void BreakOffAt(WalLocation segment, WalListener& listener);
  EarlyRun ReadEarly(WalReader reader, WalLocation segment) const;
  bool LinkEarly(EarlyRun early, WalLocation segment, WalListener& listener);
  void Join(Run& run, size_t archive, WalListener& listener);
  bool Link(WalLocation from, size_t archive, WalListener& listener);
  bool MayJoin(const Run& run, size_t archive) const;
  bool ReadRun(WalLocation from, const std::function<void(const WalRecord&)>& take);
  WalLocation SegmentOf(WalLocation location) const;
  WalLocation PageAfter(WalLocation from) const;
  WalLocation LinkTarget() const;

  const RecoveryStart start_;
  const WalArchives archives_;
  const Budget& budget_;
  const WalReader::Complaint complain_;
  WalReader reader_;

  WalChain chain_;
  size_t first_archive_ = 0;  // The one that has its start.
  WalLocation gap_segment_ = 0;
  uint64_t bytes_read_ = 0;
};

// Whether a checkpoint's record is the one that a pg_control names.
bool IsCheckpointOf(const ControlFile& record, const ControlFile& control);

}  // namespace clogfs
