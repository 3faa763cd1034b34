#include "clogengine/audit/evidence/wal_evidence.h"

#include "clogengine/audit/cluster/bounds.h"
#include "clogengine/audit/wal_scan.h"
#include "clogengine/base/encoding.h"
#include "clogengine/pg/wal/recent_wal.h"

namespace clogfs {
namespace {

// Further than any counter has ever gone, and near enough that sums of places cannot overflow.
constexpr int64_t kFurthestPlace = int64_t{1} << 60;

int64_t BoundedDistance(Slru slru, WideEntry from, WideEntry to) {
  return std::clamp(Distance(slru, from, to), -kFurthestPlace, kFurthestPlace);
}

// Members that wrap can take up nearly the whole circle, and the others only half of it.
int64_t PlaceBefore(WideEntry next, Slru slru, WideEntry entry) {
  return slru == Slru::kMembers ? -static_cast<int64_t>(Steps(slru, entry, next))
                                : BoundedDistance(slru, next, entry);
}

void KeepStronger(Claim& held, Claim claim) {
  if (claim.strength > held.strength) held = claim;
}

}  // namespace

WalDepth WalDepth::OfAllInUse(const ControlFile& control) {
  WalDepth depth;
  depth.Include(control, Slru::kXact, control.oldest_xid);
  depth.Include(control, Slru::kOffsets, control.oldest_multixact);
  return depth;
}

void WalDepth::Include(const ControlFile& control, Slru slru, WideEntry entry) {
  int64_t& entries = entries_[CounterOf(slru)];
  entries = std::max(entries, -PlaceBefore(NextEntry(control, slru), slru, entry));
}

void WalDepth::Include(const WalDepth& other) {
  for (size_t i = 0; i < entries_.size(); ++i) {
    entries_[i] = std::max(entries_[i], other.entries_[i]);
  }
}

int64_t WalEvidence::Counter::Place(WideEntry entry) {
  cursor = std::clamp(cursor + BoundedDistance(slru, next + cursor, entry), -kFurthestPlace,
                      kFurthestPlace);
  return cursor;
}

WalEvidence::WalEvidence(const ClusterView& view, const Outside& outside, const WalWishes& wishes,
                         Scratch& scratch, PassedOverList& passed_over, const Meter& meter)
    : view_(view),
      outside_(outside),
      wishes_(wishes),
      shut_down_(IsShutDown(view)),
      beyond_gap_(static_cast<SourceId>(outside.archives.size())),
      keeps_all_commit_times_(view.data.version >= kPostgres11),
      traces_(outside.backups.size()),
      xids_(scratch),
      parents_(scratch),
      times_(scratch),
      offsets_(scratch),
      members_(scratch) {
  const std::optional<BackupLabel> label =
      IsUnrecoveredBackup(view) ? ReadBackupLabel(*view.folder) : std::nullopt;
  redo_ = RedoPoint(view.control, label);
  files_checkpoint_at_ = label ? label->checkpoint : view.control.checkpoint;
  for (const Slru slru :
       {Slru::kXact, OffsetsSlru(view.data.version), MembersSlru(view.data.version)}) {
    counters_[WalDepth::CounterOf(slru)] = {slru, NextEntry(view.control, slru)};
  }
  WalHistory history(view, outside.archives, passed_over, meter);
  chain_ = history.Walk(*this);
  if (wishes.beyond_gaps) history.WalkBeyondGap(*this);
  for (size_t i = 0; i < traces_.size(); ++i) {
    const ControlFile& theirs = outside.backups[i].control;
    traces_[i].on_another_timeline = history.TimelineAt(theirs.checkpoint) != theirs.timeline;
  }
  Settle();
}

void WalEvidence::Take(const WalRecord& record, size_t archive) {
  const PostgresVersion version = view_.data.version;
  const bool linked = archive != kBeyondGap;
  const SourceId source = linked ? static_cast<SourceId>(archive) : beyond_gap_;
  const Strength strength = !linked                ? Strength::kUnproven
                            : record.start < redo_ ? Strength::kBinding
                                                   : Strength::kRecent;
  if (const std::optional<TransactionEnd> end = DecodeTransactionEnd(record, version)) {
    return TakeEnd(*end, source, strength);
  }
  if (const std::optional<NewMultixact> made = DecodeNewMultixact(record, version)) {
    return TakeMultixact(*made, source, strength);
  }
  if (!linked) return;
  if (const std::optional<ControlFile> checkpoint = DecodeCheckpoint(record, version)) {
    TakeCheckpoint(*checkpoint);
  } else if (const std::optional<Xid> first = DecodeNewXactPage(record)) {
    starts_.push_back({record.start, {counters_[0].Place(*first)}});
  } else if (SwitchesCommitTimesOff(record, version)) {
    keeps_all_commit_times_ = false;
  }
  for (size_t i = 0; i < traces_.size(); ++i) {
    const bool is_closer = traces_[i].running_at < record.start &&
                           record.start < outside_.backups[i].control.checkpoint;
    if (auto running = is_closer ? DecodeRunningTransactions(record) : std::nullopt) {
      traces_[i].running = std::move(running);
      traces_[i].running_at = record.start;
    }
  }
}

// Whether the entry is of the turn that the files hold.
bool WalEvidence::Admits(Slru slru, WideEntry entry) {
  Counter& counter = counters_[WalDepth::CounterOf(slru)];
  const int64_t place = counter.Place(entry);
  counter.highest = std::max(counter.highest, place + 1);
  if (slru == Slru::kWideMembers) return true;
  return counter.highest - place <= int64_t{1} << (slru == Slru::kMembers ? 32 : 31);
}

void WalEvidence::TakeActive(Xid xid, size_t archive) {
  if (!Admits(Slru::kXact, xid)) return;
  XidNote& note = xids_.At(xid);
  if (note.marks == 0) note = {kActive, static_cast<SourceId>(archive)};
}

void WalEvidence::TakeEnd(const TransactionEnd& end, SourceId source, Strength strength) {
  const auto marks = static_cast<uint8_t>((end.committed ? kCommittedValue : kAbortedValue).main |
                                          (strength == Strength::kRecent ? kRecent : 0));
  const auto take = [&](Xid xid) {
    if (xid < kFirstNormalXid || !Admits(Slru::kXact, xid)) return;
    XidNote& note = xids_.At(xid);
    if (strength == Strength::kUnproven && (note.marks != 0 || Covering(Slru::kXact, xid))) return;
    note = {marks, source};
    if (wishes_.with_parents && xid != end.xid) parents_.At(xid) = end.xid;
    if (!end.committed || !view_.control.tracks_commit_ts) return;
    // The server can miss a last subtransaction that is alone on its page.
    const bool may_be_left_out = xid != end.xid || end.replay_omits_time;
    times_.At(xid) = {end.commit_time, source,
                      may_be_left_out ? std::min(strength, Strength::kOptional) : strength};
  };
  take(end.xid);
  for (const Xid xid : end.subtransactions) take(xid);
}

void WalEvidence::TakeMultixact(const NewMultixact& made, SourceId source, Strength strength) {
  const Slru members = MembersSlru(view_.data.version);
  const bool admitted = Admits(OffsetsSlru(view_.data.version), made.multixact);
  if (!Admits(members, made.first_member) || !admitted) return;
  Admits(members, made.first_member + made.members - 1);
  KeepStronger(offsets_.At(made.multixact), {{made.first_member}, source, strength});
  for (uint32_t i = 0; i < made.members; ++i) {
    KeepStronger(members_.At(Wrapped(members, made.first_member + i)),
                 {made.Member(i), source, strength});
  }
  // The server tells where a multixact ends by where the next begins. Both counters skip 0.
  const Entry following = std::max<Entry>(made.multixact + 1, 1);
  const WideEntry its_offset =
      std::max<WideEntry>(Wrapped(members, made.first_member + made.members), 1);
  if (following == view_.control.next_multixact && view_.data.version < kPostgres14) return;
  KeepStronger(offsets_.At(following),
               {{its_offset}, source, std::min(strength, Strength::kRecent)});
}

// Its counters were read after its redo point was fixed.
void WalEvidence::TakeCheckpoint(const ControlFile& checkpoint) {
  Start& start = starts_.emplace_back(Start{checkpoint.redo});
  for (size_t i = 0; i < counters_.size(); ++i) {
    start.places[i] = counters_[i].Place(NextEntry(checkpoint, counters_[i].slru));
  }
  if (checkpoint.checkpoint == files_checkpoint_at_) files_checkpoint_ = checkpoint;
  for (size_t i = 0; i < traces_.size(); ++i) {
    if (IsCheckpointOf(checkpoint, outside_.backups[i].control)) traces_[i].checkpoint = checkpoint;
  }
}

bool WalEvidence::WantsEarlier(WalLocation start, size_t archive, bool at_hand) {
  std::erase_if(starts_, [&](const Start& one) {
    if (one.location < start) return false;
    for (size_t i = 0; i < counters_.size(); ++i) {
      auto& covered = counters_[i].covered;
      if (!one.places[i] || (!covered.empty() && covered.back().first <= one.places[i])) continue;
      if (!covered.empty() && covered.back().second == archive) covered.pop_back();
      covered.emplace_back(*one.places[i], archive);
    }
    return true;
  });
  const WalDepth& depth = at_hand ? wishes_.at_hand : wishes_.fetched;
  return start > redo_ || std::ranges::any_of(counters_, [&](const Counter& counter) {
           return counter.covered.empty() || counter.covered.back().first > -depth.Of(counter.slru);
         });
}

void WalEvidence::Settle() {
  const ControlFile& control = view_.control;
  // Without its record, there is no telling a shutdown's checkpoint from another.
  if (!files_checkpoint_ && files_checkpoint_at_ == control.checkpoint) {
    files_checkpoint_ = control;
    files_checkpoint_->state = ClusterState::kInProduction;
  }
  if (files_checkpoint_ && files_checkpoint_->state == ClusterState::kShutDown) {
    settled_before_ = files_checkpoint_->next_xid;
  } else if (files_checkpoint_ && files_checkpoint_->oldest_active_xid != 0) {
    settled_before_ = files_checkpoint_->oldest_active_xid;
  }
  TakePrepared();
}

void WalEvidence::TakePrepared() {
  for (const auto& [top, name] : PreparedOnDisk(*view_.folder)) {
    if (settled_before_ && Precedes(top, *settled_before_)) settled_before_ = top;
    std::vector<Xid> xids = {top};
    try {
      xids = DecodeTwoPhaseFile(ReadIfPossible(*view_.folder, "pg_twophase/" + name, 0, 16 * kMiB),
                                view_.data.version);
    } catch (const Malformed&) {
      // Its subtransactions then stay unknown, unless the chain covers them.
    }
    for (const Xid xid : xids) xids_.At(xid).marks |= kPrepared;
  }
}

std::optional<SourceId> WalEvidence::Covering(Slru slru, WideEntry entry) const {
  const Counter& counter = counters_[WalDepth::CounterOf(slru)];
  const int64_t place = PlaceBefore(counter.next, slru, entry);
  for (const auto& [from, source] : counter.covered) {
    if (from <= place) return source;
  }
  return std::nullopt;
}

bool WalEvidence::IsSettled(Slru slru, WideEntry entry) const {
  if (shut_down_) return true;
  if (slru == Slru::kXact || slru == Slru::kCommitTs) {
    return settled_before_ && Precedes(entry, *settled_before_);
  }
  // A multixact is recorded a moment after it is handed out.
  constexpr Entry kMostUnderWay = 2048;
  const WideEntry next = NextEntry(view_.control, slru);
  return files_checkpoint_ &&
         Steps(slru, entry, next) >
             Steps(slru, NextEntry(*files_checkpoint_, slru), next) + kMostUnderWay;
}

Claim WalEvidence::OfXid(Xid xid) const {
  const XidNote note = xids_.Get(xid);
  if ((note.marks & kStatus) != 0) {
    return {{uint64_t{note.marks} & kStatus},
            note.source,
            note.source == beyond_gap_    ? Strength::kUnproven
            : (note.marks & kRecent) != 0 ? Strength::kRecent
                                          : Strength::kBinding};
  }
  const std::optional<SourceId> source =
      (note.marks & kActive) != 0 ? note.source : Covering(Slru::kXact, xid);
  if (source)
    return {{}, *source, IsSettled(Slru::kXact, xid) ? Strength::kBinding : Strength::kOpen};
  return (note.marks & kPrepared) != 0 ? Claim({}, 0, Strength::kOpen) : Claim();
}

const WideColumn<Claim>& WalEvidence::ClaimsOf(Slru slru) const {
  return slru == Slru::kCommitTs ? times_ : IsOffsets(slru) ? offsets_ : members_;
}

Claim WalEvidence::Of(Slru slru, WideEntry entry) const {
  if (slru == Slru::kXact) return OfXid(entry);
  Claim claim = ClaimsOf(slru).Get(entry);
  if (slru == Slru::kCommitTs && !keeps_all_commit_times_) {
    claim.strength = std::min(claim.strength, Strength::kOptional);
  }
  if (claim.Proves()) return claim;
  if (slru == Slru::kCommitTs) {
    const Claim outcome = OfXid(entry);
    const bool has_no_time = outcome.Proves() && outcome.Value() != kCommittedValue;
    return has_no_time ? Claim({}, outcome.source, Strength::kOpen) : claim;
  }
  // A multixact's pages may be written before its record is, so they can have more.
  const std::optional<SourceId> source = Covering(slru, entry);
  return source ? Claim({}, *source, Strength::kOpen) : claim;
}

bool WalEvidence::MayKnow(Slru slru, EntryRange entries) const {
  return slru == Slru::kXact ? xids_.MayHave(entries) : ClaimsOf(slru).MayHave(entries);
}

Xid WalEvidence::TopOf(Xid xid) const {
  const Xid parent = parents_.Get(xid);
  return parent != 0 ? parent : xid;
}

WideEntry WalEvidence::Next(Slru slru) const {
  const Counter& counter = counters_[WalDepth::CounterOf(slru)];
  return Wrapped(slru, counter.next + counter.highest);
}

}  // namespace clogfs
