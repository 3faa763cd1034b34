// Walks the WAL that is this cluster's own past, wherever its files are.
//
// A file's name and system ID prove little: after a restore, two histories can share both. So the
// walk starts from the checkpoint record that pg_control describes, and takes an earlier segment
// only if its records run unbroken into those already taken. After the checkpoint it reads only
// the cluster's own folder, and only as far as recovery is sure to.

#pragma once

#include "clogengine/audit/cluster/survey.h"
#include "clogengine/audit/evidence/coverage.h"
#include "clogengine/pg/wal/wal_reader.h"

namespace clogfs {

struct NamedArchive {
  std::string name;
  std::shared_ptr<WalArchive> archive;
  bool is_folder = true;
};

struct WalChain {
  bool Anchored() const { return start != 0; }

  WalLocation start = 0;  // Of its first record. 0 if the checkpoint's record was not found.
  WalLocation end = 0;
  bool has_own_end = false;    // Nothing that recovery will replay lies beyond it.
  bool stopped_early = false;  // The listener had enough.
  std::string gap;             // The segment at which it breaks off. Empty if it does not.
  bool more_beyond_gap = false;
};

class WalListener {
 public:
  static constexpr size_t kBeyondGap = SIZE_MAX;

  virtual ~WalListener() = default;

  // Segments come newest first, and the records of each in order. `archive` is the place that had
  // it, or kBeyondGap. Only the records that may tell of the SLRUs are passed on.
  virtual void Take(const WalRecord& record, size_t archive) = 0;
  // The transaction wrote some record of the chain.
  virtual void TakeActive(Xid xid, size_t archive) = 0;
  // The chain now begins here. `at_hand` says that the segment before is in a folder.
  virtual bool WantsEarlier(WalLocation start, size_t archive, bool at_hand) = 0;
};

class WalHistory {
 public:
  // The first archive is the cluster's own.
  WalHistory(const ClusterView& view, std::vector<NamedArchive> archives,
             PassedOverList& passed_over, Meter meter);

  WalChain Walk(WalListener& listener);
  // Goes on with the segments before a gap, which nothing ties to this cluster's history.
  void WalkBeyondGap(WalListener& listener);

  uint32_t TimelineAt(WalLocation location) const { return reader_.TimelineAt(location); }

 private:
  struct Run;

  bool IsAnchor(const WalRecord& record) const;
  void ReadForward(WalListener& listener);
  std::optional<size_t> LinkSegment(WalLocation segment, WalListener& listener);
  std::optional<size_t> LinkEndOfSegment(WalLocation segment, WalListener& listener);
  bool Link(WalLocation from, size_t archive, WalListener& listener);
  bool ReadRun(WalLocation from, const std::function<void(const WalRecord&)>& take);
  void Pass(const WalRecord& record, size_t archive, WalListener& listener);
  void Complain(const WalFileId& file, const std::string& matter);
  void Count(uint64_t bytes);
  bool IsInAFolder(WalLocation segment) const;
  bool HasAnyBefore(WalLocation segment) const;
  WalLocation PageAfter(WalLocation from) const;
  WalLocation LinkTarget() const;

  const ClusterView& view_;
  const std::vector<NamedArchive> archives_;
  PassedOverList& passed_over_;
  const Meter meter_;
  WalReader reader_;
  WalChain chain_;
  WalLocation link_ = 0;  // What the chain's first record names as the one before.
  WalLocation gap_segment_ = 0;
  uint64_t bytes_read_ = 0;
};

// Whether a checkpoint's record is the one that a pg_control names.
bool IsCheckpointOf(const ControlFile& record, const ControlFile& control);

}  // namespace clogfs
