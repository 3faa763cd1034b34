// The evidence of a real cluster. Nothing is read until it is asked for, and all under one budget.
//
// A backup's files count only if its last checkpoint is in this cluster's chain of WAL, and only
// for what had ended by then. It may have gone its own way since, as an old primary does.

#pragma once

#include "clogengine/audit/evidence/evidence.h"
#include "clogengine/audit/evidence/wal_evidence.h"

namespace clogfs {

struct EvidenceOptions {
  bool IsQuick() const { return time && !wants_rows; }

  // With this, only what a doubt about a page calls for is read, for that long in all.
  std::optional<std::chrono::milliseconds> time;
  SourceOptions sources;
  bool allow_stale = false;  // Sources that nothing ties to this cluster's history count too.
  bool with_parents = false;
  Meter meter;
  bool wants_rows = false;  // The time goes to the rows too, whether or not a page is in doubt.
};

class ClusterEvidence final : public Evidence {
 public:
  // Throws a Problem for a source that is none.
  ClusterEvidence(const ClusterView& view, const Bounds& bounds, const EvidenceOptions& options);

  const RecentWal& Recent() override;
  std::set<PageId> WhichWereUsed(const std::map<PageId, bool>& pages) override;
  std::optional<CopiedPage> CopyOf(PageId page, bool truncated) override {
    return Copies().Find(page, truncated);
  }
  std::optional<CopiedPage> FullerCopyOf(PageId page, ByteView native) override {
    return Copies().FindFuller(page, native);
  }
  Claim ClaimFor(Slru slru, WideEntry entry) const override { return wal_.Of(slru, entry); }
  uint8_t UseOf(Xid xid) const override { return rows_.OfXid(xid); }
  std::vector<BackupSegment> BackupsOf(SegmentId segment) override;
  bool IsPrepared(Xid xid) const override;
  std::optional<Xid> UnusedFrom() const override;
  const Coverage& coverage() const override { return coverage_; }

  // Reads the WAL from before the entry was handed out, or as far back as it goes.
  void ReadWalFor(Slru slru, WideEntry entry);
  bool RereadWal(WalLocation from, const std::function<void(const WalRecord&)>& take) {
    return walker_.Reread(from, take);
  }
  void ReadRows();
  // No row can rightly name an entry from here on. `is_recent` is for a row that a running server
  // has changed since the WAL was read.
  Entry FutureFrom(Slru slru, bool is_recent = false) const;
  // Once all is read. Tries the sources that gave nothing, and completes the coverage.
  std::vector<EvidenceSource> Conclude();

  const WalEvidence& wal() const { return wal_; }
  const WalChain& chain() const { return walker_.chain(); }
  const std::vector<Backup>& backups() const { return sources_.backups; }
  RowEvidence& rows() { return rows_; }
  Tables& tables();
  Coverage& coverage() { return coverage_; }
  Scratch& scratch() { return scratch_; }

 private:
  void StartClock();
  void ReadPrepared();
  void Walk(const std::function<void()>& walk);
  void Complain(const WalFileId& file, const std::string& matter, bool io_error);
  OwnCopies& Copies();
  bool AMultixactBeginsOn(PageId page) const;
  std::optional<bool> OutcomeOf(Mention mention);
  EvidenceSource Assess(size_t index) const;
  std::function<bool(Xid)> EndedIn(size_t backup) const;

  const ClusterView& view_;
  const Bounds& bounds_;
  const EvidenceOptions options_;
  const NamedSources sources_;
  Budget budget_;
  Coverage coverage_;
  Scratch scratch_;

  WalEvidence wal_;
  WalWalker walker_;
  bool has_replayed_ = false;
  RowEvidence rows_;
  std::optional<Tables> tables_;
  std::optional<OwnCopies> copies_;
  std::map<SegmentId, Bytes> statuses_;  // Segments of pg_xact, for the catalogs' rows.
};

}  // namespace clogfs
