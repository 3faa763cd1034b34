#include "clogengine/audit/evidence/wal_evidence.h"

namespace clogfs {
namespace {

// Further than any counter has ever gone, and near enough that sums of places cannot overflow.
constexpr int64_t kFurthestPlace = int64_t{1} << 60;

size_t CounterOf(Slru slru) { return IsOffsets(slru) ? 1 : IsMembers(slru) ? 2 : 0; }

int64_t BoundedDistance(Slru slru, WideEntry from, WideEntry to) {
  return std::clamp(Distance(slru, from, to), -kFurthestPlace, kFurthestPlace);
}

void KeepStronger(Claim& held, Claim claim) {
  if (claim.strength > held.strength) held = claim;
}

}  // namespace

int64_t WalEvidence::Counter::Place(WideEntry entry) {
  cursor = std::clamp(cursor + BoundedDistance(slru, next + cursor, entry), -kFurthestPlace,
                      kFurthestPlace);
  return cursor;
}

WalEvidence::WalEvidence(const Bounds& bounds, const std::vector<Backup>& backups, Detail detail,
                         Scratch& scratch)
    : bounds_(bounds),
      backups_(backups),
      detail_(detail),
      traces_(backups.size()),
      xids_(scratch),
      parents_(scratch),
      times_(scratch),
      offsets_(scratch),
      members_(scratch) {
  for (const Slru slru : {Slru::kXact, OffsetsSlru(version_), MembersSlru(version_)}) {
    counters_[CounterOf(slru)] = {slru, NextEntry(bounds.start.control, slru)};
  }
}

void WalEvidence::Take(const WalRecord& record, WalOrigin origin) {
  const bool is_tied = origin.tie != WalOrigin::kBeyondGap;
  if (is_tied && origin.tie != WalOrigin::kEarlier) {
    recent_.Take(record, origin);
    if (detail_ != Detail::kPages) {
      ForEachFileChange(record, version_, [this](const FileChange& change) {
        FileChanges& of = changes_[uint64_t{change.database} << 32 | change.file];
        of.whole |= !change.block;
        if (!change.block) return;
        if (*change.block >= of.blocks.size()) of.blocks.resize(size_t{*change.block} + 1);
        of.blocks[*change.block] = true;
      });
    }
    // What precedes the checkpoint comes again, once it is known to lead there.
    if (origin.tie != WalOrigin::kSureToReplay) return;
  }
  if (is_tied && record.xid != 0) TakeActive(record.xid, origin.archive);
  if (!MayTellOfSlrus(record)) return;

  const SourceId source = is_tied ? SourceOfArchive(origin.archive) : kWalBeyondGap;
  const Strength strength = !is_tied                            ? Strength::kUnproven
                            : record.start < bounds_.start.redo ? Strength::kBinding
                                                                : Strength::kRecent;
  if (const std::optional<TransactionEnd> end = DecodeTransactionEnd(record, version_)) {
    return TakeEnd(record, *end, source, strength);
  }
  if (const std::optional<NewMultixact> made = DecodeNewMultixact(record, version_)) {
    return TakeMultixact(*made, source, strength);
  }
  if (!is_tied) return;
  if (const std::optional<ControlFile> checkpoint = DecodeCheckpoint(record, version_)) {
    TakeCheckpoint(*checkpoint);
  } else if (const std::optional<Xid> first = DecodeNewXactPage(record)) {
    starts_.push_back({record.start, {counters_[0].Place(*first)}});
  } else if (SwitchesCommitTimesOff(record, version_)) {
    keeps_all_commit_times_ = false;
  }
  for (size_t i = 0; i < traces_.size(); ++i) {
    const bool is_closer =
        traces_[i].running_at < record.start && record.start < backups_[i].control.checkpoint;
    if (auto running = is_closer ? DecodeRunningTransactions(record) : std::nullopt) {
      traces_[i].running = std::move(running);
      traces_[i].running_at = record.start;
    }
  }
}

// Whether the entry is of the turn that the files hold.
bool WalEvidence::Admits(Slru slru, WideEntry entry) {
  Counter& counter = counters_[CounterOf(slru)];
  const int64_t place = counter.Place(entry);
  counter.highest = std::max(counter.highest, place + 1);
  if (slru == Slru::kWideMembers) return true;
  return counter.highest - place <= int64_t{1} << (slru == Slru::kMembers ? 32 : 31);
}

void WalEvidence::NoteWritten(Slru slru, WideEntry entry) {
  const PageId page = PageHolding(slru, entry);
  if (std::exchange(counters_[CounterOf(slru)].last_written, page) != page) written_.insert(page);
}

void WalEvidence::TakeActive(Xid xid, size_t archive) {
  if (!Admits(Slru::kXact, xid) || detail_ == Detail::kPages) return;
  XidNote& note = xids_.At(xid);
  if ((note.marks & ~kPrepared) == 0)
    note = {static_cast<uint8_t>(note.marks | kActive), SourceOfArchive(archive)};
}

void WalEvidence::TakeEnd(const WalRecord& record, const TransactionEnd& end, SourceId source,
                          Strength strength) {
  const auto marks = static_cast<uint8_t>((end.committed ? kCommittedValue : kAbortedValue).main |
                                          (strength == Strength::kRecent ? kRecent : 0));
  ForEachXid(record, end, [&](Xid xid) {
    if (xid < kFirstNormalXid || !Admits(Slru::kXact, xid)) return;
    if (end.committed && strength == Strength::kBinding) NoteWritten(Slru::kXact, xid);
    if (detail_ == Detail::kPages) return;
    XidNote& note = xids_.At(xid);
    if (strength == Strength::kUnproven && (note.marks != 0 || Covering(Slru::kXact, xid))) return;
    note = {marks, source};
    if (detail_ == Detail::kParents && xid != end.xid) parents_.At(xid) = end.xid;
    if (!end.committed || !bounds_.control.tracks_commit_ts) return;
    // The server can miss a last subtransaction that is alone on its page.
    const bool may_be_left_out = xid != end.xid || end.replay_omits_time;
    times_.At(xid) = {end.commit_time, source,
                      may_be_left_out ? std::min(strength, Strength::kOptional) : strength};
  });
}

void WalEvidence::TakeMultixact(const NewMultixact& made, SourceId source, Strength strength) {
  const Slru members = MembersSlru(version_);
  const WideEntry end = Wrapped(members, made.first_member + made.members);
  const bool admitted = Admits(OffsetsSlru(version_), made.multixact);
  if (!Admits(members, made.first_member) || !admitted) return;
  Admits(members, end - 1);
  if (strength == Strength::kBinding) {
    NoteWritten(OffsetsSlru(version_), made.multixact);
    NoteWritten(members, end - 1);
  }
  if (detail_ == Detail::kPages) return;
  KeepStronger(offsets_.At(made.multixact), {{made.first_member}, source, strength});
  for (uint32_t i = 0; i < made.members; ++i) {
    KeepStronger(members_.At(Wrapped(members, made.first_member + i)),
                 {made.Member(i), source, strength});
  }
  // The server tells where a multixact ends by where the next begins. Both counters skip 0.
  const Entry following = MultixactAfter(made.multixact);
  if (following == bounds_.control.next_multixact && version_ < kPostgres14) return;
  KeepStronger(offsets_.At(following),
               {{std::max<WideEntry>(end, 1)}, source, std::min(strength, Strength::kRecent)});
}

// Its counters were read after its redo point was fixed.
void WalEvidence::TakeCheckpoint(const ControlFile& checkpoint) {
  Start& start = starts_.emplace_back(Start{checkpoint.redo});
  for (size_t i = 0; i < counters_.size(); ++i) {
    start.places[i] = counters_[i].Place(NextEntry(checkpoint, counters_[i].slru));
  }
  for (size_t i = 0; i < traces_.size(); ++i) {
    if (IsCheckpointOf(checkpoint, backups_[i].control)) traces_[i].checkpoint = checkpoint;
  }
}

void WalEvidence::ChainBeginsAt(WalLocation start, size_t archive) {
  std::erase_if(starts_, [&, source = SourceOfArchive(archive)](const Start& one) {
    if (one.location < start) return false;
    for (size_t i = 0; i < counters_.size(); ++i) {
      auto& covered = counters_[i].covered;
      if (!one.places[i] || (!covered.empty() && covered.back().first <= one.places[i])) continue;
      if (!covered.empty() && covered.back().second == source) covered.pop_back();
      covered.emplace_back(*one.places[i], source);
    }
    return true;
  });
}

// Members that wrap can take up nearly the whole circle, and the others only half of it.
std::optional<SourceId> WalEvidence::Covering(Slru slru, WideEntry entry) const {
  const Counter& counter = counters_[CounterOf(slru)];
  const int64_t place = slru == Slru::kMembers
                            ? -static_cast<int64_t>(Steps(slru, entry, counter.next))
                            : BoundedDistance(slru, counter.next, entry);
  for (const auto& [from, source] : counter.covered) {
    if (from <= place) return source;
  }
  return std::nullopt;
}

Claim WalEvidence::OfXid(Xid xid) const {
  const XidNote note = xids_.Get(xid);
  if ((note.marks & kStatus) != 0) {
    return {{uint64_t{note.marks} & kStatus},
            note.source,
            note.source == kWalBeyondGap  ? Strength::kUnproven
            : (note.marks & kRecent) != 0 ? Strength::kRecent
                                          : Strength::kBinding};
  }
  const std::optional<SourceId> source =
      (note.marks & kActive) != 0 ? note.source : Covering(Slru::kXact, xid);
  if (source)
    return {
        {}, *source, bounds_.IsSettled(Slru::kXact, xid) ? Strength::kBinding : Strength::kOpen};
  return (note.marks & kPrepared) != 0 ? Claim({}, kOwnWal, Strength::kOpen) : Claim();
}

const WideColumn<Claim>& WalEvidence::ClaimsOf(Slru slru) const {
  return slru == Slru::kCommitTs ? times_ : IsOffsets(slru) ? offsets_ : members_;
}

Claim WalEvidence::Of(Slru slru, WideEntry entry) const {
  if (slru == Slru::kXact) return OfXid(entry);
  Claim claim = ClaimsOf(slru).Get(entry);
  if (slru == Slru::kCommitTs && !keeps_all_commit_times_) {
    claim.strength = std::min(claim.strength, Strength::kExpected);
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
  return slru == Slru::kXact ? xids_.MayHave(entries) || Covering(slru, entries.last)
                             : ClaimsOf(slru).MayHave(entries);
}

bool WalEvidence::Changes(const FileChange& place) const {
  const uint64_t database = uint64_t{place.database} << 32;
  const auto found = changes_.find(database | place.file);
  if (found == changes_.end()) return changes_.contains(database);
  const auto& [whole, blocks] = found->second;
  return whole || !place.block || (*place.block < blocks.size() && blocks[*place.block]);
}

WideEntry WalEvidence::Next(Slru slru) const {
  const Counter& counter = counters_[CounterOf(slru)];
  return Wrapped(slru, counter.next + counter.highest);
}

}  // namespace clogfs
