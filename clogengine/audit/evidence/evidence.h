// All that is known of the SLRUs' entries from outside their own files.
//
// A backup's files count only if its last checkpoint is in this cluster's chain of WAL, and only
// for what had ended by then. It may have gone its own way since, as an old primary does.

#pragma once

#include "clogengine/audit/evidence/row_evidence.h"
#include "clogengine/audit/evidence/wal_evidence.h"

namespace clogfs {

struct EvidenceWishes {
  WalWishes wal;
  bool read_rows = true;
  bool use_unproven = false;
};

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
  Evidence(const ClusterView& view, const Outside& outside, const EvidenceWishes& wishes,
           const Meter& meter);

  const ClusterView& view() const { return view_; }
  const WalEvidence& wal() const { return wal_; }
  RowEvidence& rows() { return rows_; }
  const RowEvidence& rows() const { return rows_; }
  std::vector<BackupSegment> BackupsOf(SegmentId segment) const;
  // No XID from here on has committed in this cluster. Empty if that cannot be told.
  std::optional<Xid> UnusedFrom() const;

  const std::vector<EvidenceSource>& sources() const { return sources_; }
  SourceId rows_source() const { return wal_.beyond_gap() + 1; }
  bool uses_unproven() const { return use_unproven_; }
  PassedOverList& passed_over() { return passed_over_; }
  Scratch& scratch() { return scratch_; }
  const Meter& meter() const { return meter_; }

 private:
  void ListWalSources();
  EvidenceSource Assess(size_t index) const;
  std::function<bool(Xid)> EndedIn(size_t backup) const;

  const ClusterView& view_;
  const Outside& outside_;
  const Meter meter_;
  const bool use_unproven_;
  Scratch scratch_;
  PassedOverList passed_over_;
  WalEvidence wal_;
  RowEvidence rows_;
  std::vector<EvidenceSource>
      sources_;  // The archives, the WAL beyond a gap, the rows, the backups.
};

}  // namespace clogfs
