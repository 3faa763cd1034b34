#include "clogengine/audit/repair/hint_repair.h"

#include "clogengine/base/encoding.h"
#include "clogengine/pg/heap/page_checksum.h"

namespace clogfs {
namespace {

// PostgreSQL takes the first for aborted, and the second for committed long ago.
constexpr Xid kNoXid = 0;
constexpr Xid kFrozenXid = 2;
constexpr uint16_t kXminHints = HeapRow::kXminCommitted | HeapRow::kXminInvalid;
constexpr RowPlace kInAnotherPartition = {UINT32_MAX, 0xFFFD};

template <typename Number>
void Poke(Bytes& page, size_t at, Number value) {
  page.replace(at, sizeof value, reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

HintRepair::HintRepair(Judge& judge, const Misreading& misreading, const Aftermath& aftermath,
                       const PageEditor& earlier)
    : view_(judge.view()),
      wal_(judge.evidence().wal()),
      needs_(judge.needs()),
      tables_(judge.evidence().tables()),
      notes_(judge.evidence().scratch()) {
  const RowEvidence& rows = judge.evidence().rows();
  const bool was_begun = !earlier.Interrupted().empty();
  Pool(misreading, rows);
  needs_.fates().ForEach([&](Xid xid, uint8_t fate) {
    if ((fate & kWronglyHinted) == 0) return;
    TransactionNote& note = notes_.At(TopOf(xid));
    note.misjudged = true;
    note.goes_by_chains = !aftermath.is_complete || was_begun;
    knows_touched_ = false;
  });
  // A crash loses hints, and not what the server did by them.
  if (aftermath.has_made_rows || aftermath.has_ended_rows) {
    misreading.lost().ForEach([&](Xid xid) { notes_.At(TopOf(xid)).misjudged = true; });
    knows_touched_ = false;
  }
  for (const Xid xid : aftermath.forked) HoldUnnoticed(xid, HoldReason::kForked);
  for (const Xid xid : aftermath.without_a_version) HoldUnnoticed(xid, HoldReason::kVersionGone);
  earlier.ForEachInterruptedEdit([&](const PageEdit& edit) { HoldBegun(edit); });
  if (knows_touched_) return;
  for (size_t i = 0; i < tables_.all().size(); ++i) {
    const auto& [xids, multixacts, last_change] = rows.SpansOf(i);
    if (was_begun || multixacts.oldest <= multixacts.newest ||
        misreading.Meets({INT32_MIN, xids.newest}))
      candidates_.push_back(&tables_.all()[i]);
  }
  for (const Table* table : candidates_) HoldStrays(*table);
  for (const Table* table : candidates_) FollowChains(*table);
  Settle();
}

// A hint that is right shows that the server knew the outcome.
void HintRepair::Pool(const Misreading& misreading, const RowEvidence& rows) {
  needs_.fates().ForEach([&](Xid xid, uint8_t fate) {
    const bool committed = (fate & kCommitted) != 0;
    const bool was_known = (rows.OfXid(xid) & (committed ? kHintedCommitted : kHintedAborted)) != 0;
    if ((fate & (kCommitted | kNotCommitted)) == 0 || !misreading.lost().AnyOnPageOf(xid) ||
        !wal_.Of(Slru::kXact, xid).Value().Empty() ||
        ((fate & kWronglyHinted) == 0 && (was_known || misreading.IsSpared(xid))))
      return;
    notes_.At(xid).is_pooled = true;
    if (pools_.at(committed) == 0) pools_.at(committed) = xid;
  });
}

Xid HintRepair::TopOf(Xid xid) const {
  return notes_.Get(xid).is_pooled ? pools_.at((needs_.fates().Get(xid) & kCommitted) != 0)
                                   : wal_.TopOf(xid);
}

// No wrong hint need be left of it.
void HintRepair::HoldUnnoticed(Xid xid, HoldReason reason) {
  const Xid top = TopOf(xid);
  knows_touched_ &= std::exchange(notes_.At(top).misjudged, true);
  Hold({.top = top}, reason);
}

// The rows that showed why may be gone by now, and the rest must not come back without them.
void HintRepair::HoldBegun(const PageEdit& edit) {
  HeapPage(edit.before).ForEachRow([&](const HeapRow& row) {
    const HeapRow after = HeapPage(edit.after).Row(row.item).value_or(row);
    if (after.xmin != row.xmin) HoldUnnoticed(row.xmin, HoldReason::kBegun);
    if (after.xmax != row.xmax)
      HoldUnnoticed(row.Multixact() ? needs_.Of(row.xmax).updater : row.xmax, HoldReason::kBegun);
  });
}

// The heap-only rows that no chain reaches. A sound page has only aborted ones. Any other fails
// REINDEX, or sends VACUUM into an endless loop.
std::vector<uint16_t> HintRepair::StrayRows(ByteView image, bool minds_hints) const {
  const HeapPage page(image);
  const auto row_at = [&](uint16_t item) {
    return item >= 1 && item <= page.items() ? page.Row(item) : std::nullopt;
  };
  const auto successor = [&](const HeapRow& row) -> std::optional<HeapRow> {
    const bool is_cut = row.InsertIsKnownToHaveFailed() || (row.flags & HeapRow::kXmaxInvalid) != 0;
    if (!row.HasHeapOnlySuccessor() || (minds_hints && is_cut)) return std::nullopt;
    const std::optional<HeapRow> next = row_at(row.Successor().item);
    const Xid updater = row.Multixact() ? needs_.Of(row.xmax).updater : row.xmax;
    return next && (updater <= kFrozenXid || next->xmin == updater) ? next : std::nullopt;
  };
  std::vector<bool> reached(page.items() + 1);
  for (uint16_t item = 1; item <= page.items(); ++item) {
    std::optional<HeapRow> row = page.Row(item);
    if (row && row->IsHeapOnly()) continue;
    if (!row) row = row_at(page.RedirectOf(item));
    for (; row && !reached[row->item]; row = successor(*row)) reached[row->item] = true;
  }
  std::vector<uint16_t> strays;
  page.ForEachRow([&](const HeapRow& row) {
    if (!reached[row.item]) strays.push_back(row.item);
  });
  return strays;
}

// The server took the update for aborted, and has written over the version before it.
void HintRepair::HoldStrays(const Table& table) {
  tables_.ForEachPage(table, [&](uint32_t, ByteView page) {
    for (const uint16_t item : StrayRows(page, false)) {
      const std::optional<Mention> inserter = HeapPage(page).Row(item)->Inserter();
      if (inserter && inserter->hint != Hint::kCommitted &&
          (needs_.fates().Get(inserter->entry) & kCommitted) != 0)
        HoldUnnoticed(inserter->entry, HoldReason::kForked);
    }
    return true;
  });
}

bool HintRepair::IsTouched(const Table& table) {
  bool touched = false;
  const auto take = [&](uint32_t, ByteView page) {
    touched = touched || Edited(page, Holding::kAll);
    return true;
  };
  tables_.ForEachPage(table, take, [&] { return touched; });
  return touched;
}

// Holding one transaction back changes which rows are live, and so can endanger another.
void HintRepair::Settle() {
  HoldDependents();
  if (!std::exchange(knows_touched_, true)) {
    touched_.clear();
    for (const Table* table : candidates_) {
      if (IsTouched(*table)) touched_.push_back(*table);
    }
  }
  relations_.clear();
  for (const Table& table : touched_) relations_.push_back(Describe(table));
}

void HintRepair::ForEachRow(const Table& table, const RowTaker& take) {
  tables_.ForEachPage(table, [&](uint32_t block, ByteView page) {
    return HeapPage(page).ForEachRow([&](const HeapRow& row) {
      take({block, row.item}, row, PartiesOf(row));
    });
  });
}

// In doubt a row counts as live, so that its key does.
HintRepair::Parties HintRepair::PartiesOf(const HeapRow& row) const {
  Parties parties;
  if (const std::optional<Mention> inserter = row.Inserter()) {
    parties.inserter = PartyOf(*inserter, true);
  } else if (row.xmin == 0) {
    parties.inserter = Party{.hint = Hint::kAborted};  // An insert that was taken back at once.
  }
  if (const std::optional<Mention> deleter = row.Deleter()) {
    parties.deleter = PartyOf(*deleter, false);
  } else if (const std::optional<Mention> multixact = row.UpdatingMultixact()) {
    parties.deleter = PartyOf({needs_.Of(multixact->entry).updater, multixact->hint}, false);
  } else if (row.xmax == kFrozenXid && (row.flags & HeapRow::kXmaxCommitted) != 0) {
    parties.deleter = Party{.hint = Hint::kCommitted};
  }
  return parties;
}

std::optional<HintRepair::Party> HintRepair::PartyOf(Mention mention, bool if_unknown) const {
  if (mention.entry == 0) return std::nullopt;
  Party party{mention.entry, TopOf(mention.entry), mention.hint};
  const uint8_t fate = needs_.fates().Get(party.xid);
  const bool is_known = (fate & (kCommitted | kNotCommitted)) != 0;
  party.committed = is_known ? (fate & kCommitted) != 0 : if_unknown;
  party.misjudged = is_known && notes_.Get(party.top).misjudged;
  return party;
}

bool HintRepair::IsHeld(const Party& party, Holding holding) const {
  if (holding != Holding::kAsDecided) return party.misjudged && holding == Holding::kAll;
  const TransactionNote note = notes_.Get(party.top);
  return party.misjudged &&
         (note.reason != HoldReason::kNone || (note.goes_by_chains && note.unlinked != 0));
}

// Whether the server will count it as committed. With all held, that is as it did.
bool HintRepair::Stands(const Party& party, Holding holding) const {
  if (party.misjudged && !IsHeld(party, holding)) return party.committed;
  return party.hint != Hint::kNone ? party.hint == Hint::kCommitted
                                   : party.committed != party.misjudged;
}

bool HintRepair::IsLive(const Parties& parties, Holding holding) const {
  return (!parties.inserter || Stands(*parties.inserter, holding)) &&
         !(parties.deleter && Stands(*parties.deleter, holding));
}

void HintRepair::Hold(const Party& party, HoldReason reason) {
  TransactionNote& note = notes_.At(party.top);
  if (note.reason != HoldReason::kNone) return;
  note.reason = reason;
  ++held_;
}

void HintRepair::FollowChains(const Table& table) {
  // HoldStrays has seen to a committed version that is heap-only.
  const auto needs_link = [](const HeapRow& row, const Party& inserter) {
    return (row.flags & HeapRow::kMadeByUpdate) != 0 && !(row.IsHeapOnly() && inserter.committed);
  };
  std::pair<uint32_t, Bytes> other{0, tables_.files().ReadPage(table.file, 0)};
  ForEachRow(table, [&](RowPlace place, const HeapRow& row, const Parties& parties) {
    NoteDependent(parties);
    const auto& [inserter, deleter] = parties;
    if (inserter && inserter->Changes()) {
      if (needs_link(row, *inserter)) ++notes_.At(inserter->top).unlinked;
      // Another transaction has built on a row that never was.
      if (!inserter->committed && deleter && deleter->committed)
        Hold(*inserter, HoldReason::kForked);
    }
    if (!deleter || !deleter->misjudged) return;
    const RowPlace next = row.Successor();
    if (next == place || next == kInAnotherPartition) return;
    if (other.first != next.block)
      other = {next.block, tables_.files().ReadPage(table.file, next.block)};
    const std::optional<HeapRow> newer = HeapPage(other.second).Row(next.item);
    if (!newer || newer->xmin != deleter->xid || (newer->flags & HeapRow::kMadeByUpdate) == 0) {
      if (deleter->Changes() && notes_.Get(deleter->top).goes_by_chains)
        Hold(*deleter, HoldReason::kVersionGone);
    } else if (const auto its = PartiesOf(*newer).inserter; its && its->Changes()) {
      if (needs_link(*newer, *its)) --notes_.At(deleter->top).unlinked;
    } else if (!its && !deleter->committed) {
      Hold(*deleter, HoldReason::kForked);  // The new version has been frozen, and so stays.
    }
  });
}

// An update takes effect only if the one that made the row does.
void HintRepair::NoteDependent(const Parties& parties) {
  const auto& [inserter, deleter] = parties;
  if (!inserter || !deleter || inserter->xid == 0 || deleter->xid == 0 ||
      inserter->top == deleter->top || inserter->IsHintedRight())
    return;
  const bool is_unread = inserter->committed && deleter->committed && !deleter->IsHintedRight();
  if (!is_unread && !deleter->misjudged) return;
  std::vector<Xid>& all = dependents_[inserter->top];
  if (all.empty() || all.back() != deleter->xid) all.push_back(deleter->xid);
}

void HintRepair::HoldDependents() {
  const auto is_held = [this](Xid top) {
    return IsHeld({.top = top, .misjudged = notes_.Get(top).misjudged});
  };
  std::vector<Xid> held;
  for (const auto& [top, all] : dependents_) {
    if (is_held(top)) held.push_back(top);
  }
  while (!held.empty()) {
    const auto built_on = dependents_.extract(held.back());
    held.pop_back();
    for (const Xid xid : built_on ? built_on.mapped() : std::vector<Xid>()) {
      HoldUnnoticed(xid, HoldReason::kBuildsOnHeld);
      held.push_back(TopOf(xid));
    }
  }
}

bool HintRepair::HoldReturning(const Table& table, const std::vector<RowPlace>& rows,
                               HoldReason reason) {
  const uint64_t before = held_;
  for (const RowPlace place : rows) {
    const Bytes page = tables_.files().ReadPage(table.file, place.block);
    const std::optional<HeapRow> row = HeapPage(page).Row(place.item);
    const Parties parties = row ? PartiesOf(*row) : Parties();
    if (!IsLive(parties, Holding::kAsDecided) || IsLive(parties, Holding::kAll)) continue;
    const bool was_unborn = parties.inserter && !Stands(*parties.inserter, Holding::kAll);
    Hold(was_unborn ? *parties.inserter : *parties.deleter, reason);
  }
  return held_ != before;
}

bool HintRepair::HoldChanging(const Table& table, bool only_removals, HoldReason reason) {
  const uint64_t before = held_;
  ForEachRow(table, [&](RowPlace place, const HeapRow& row, const Parties& parties) {
    const bool is_removed = IsLive(parties, Holding::kAll) && !IsLive(parties, Holding::kAsDecided);
    const bool is_unborn = parties.inserter && !Stands(*parties.inserter, Holding::kAsDecided);
    const bool has_no_other =
        is_unborn ? (row.flags & HeapRow::kMadeByUpdate) == 0 : row.Successor() == place;
    if (only_removals && !(is_removed && has_no_other)) return;
    for (const std::optional<Party>& party : {parties.inserter, parties.deleter}) {
      if (party && party->Changes() && !IsHeld(*party)) Hold(*party, reason);
    }
  });
  return held_ != before;
}

std::vector<RowPlace> HintRepair::RowsLeftOut(const Table& table) {
  std::vector<RowPlace> rows;
  tables_.ForEachPage(table, [&](uint32_t block, ByteView page) {
    const std::optional<Bytes> edited = Edited(page, Holding::kAsDecided);
    return !edited || HeapPage(page).ForEachRow([&](const HeapRow& row) {
      if (IsLive(PartiesOf(row), Holding::kNone) &&
          !IsLive(PartiesOf(*HeapPage(*edited).Row(row.item)), Holding::kAsDecided))
        rows.push_back({block, row.item});
    });
  });
  return rows;
}

HintedRelation HintRepair::Describe(const Table& table) {
  HintedRelation described{table};
  tables_.ForEachPage(table, [&](uint32_t block, ByteView image) {
    const HeapPage page(image);
    described.is_edited = described.is_edited || Edited(image, Holding::kAsDecided);
    return page.ForEachRow([&](const HeapRow& row) {
      const Parties parties = PartiesOf(row);
      bool cleared = false;
      bool held = false;
      for (const std::optional<Party>& party : {parties.inserter, parties.deleter}) {
        if (!party || !party->Changes()) continue;
        cleared |= !IsHeld(*party) && party->hint != Hint::kNone;
        if (!IsHeld(*party)) continue;
        held = true;
        std::vector<HeldTransaction>& listed = described.held_for;
        if (listed.size() == RowSample::kShown ||
            std::ranges::count(listed, party->top, &HeldTransaction::xid)) {
          continue;
        }
        const HoldReason reason = notes_.Get(party->top).reason;
        listed.push_back({party->top, reason != HoldReason::kNone ? reason : HoldReason::kForked,
                          !notes_.Get(party->xid).is_pooled});
      }
      if (cleared) described.cleared.Add({block, row.item});
      if (held) described.held.Add({block, row.item});
    });
  });
  return described;
}

void HintRepair::EditRow(const HeapRow& row, size_t at, Holding holding, Bytes& page) const {
  constexpr uint16_t kXmaxHints = HeapRow::kXmaxCommitted | HeapRow::kXmaxInvalid;
  constexpr uint16_t kLocks =
      HeapRow::kXmaxIsMultixact | HeapRow::kXmaxSharesKey | HeapRow::kXmaxExcludes;
  const auto [inserter, deleter] = PartiesOf(row);
  const bool mends_xmin = inserter && inserter->Changes();
  const bool mends_xmax = deleter && deleter->Changes();
  uint16_t flags = row.flags & ~(mends_xmin ? kXminHints : 0) & ~(mends_xmax ? kXmaxHints : 0);
  if (mends_xmin && IsHeld(*inserter, holding)) {
    Poke(page, at, inserter->committed ? kNoXid : kFrozenXid);
    flags |= inserter->committed ? uint16_t{HeapRow::kXminInvalid} : kXminHints;
  }
  if (mends_xmax && IsHeld(*deleter, holding)) {
    Poke(page, at + HeapRow::kXmaxAt, deleter->committed ? kNoXid : kFrozenXid);
    flags =
        (flags & ~kLocks) | (deleter->committed ? HeapRow::kXmaxInvalid : HeapRow::kXmaxCommitted);
    const auto chain = GetAt<uint16_t>(row.header, HeapRow::kChainFlagsAt);
    Poke<uint16_t>(page, at + HeapRow::kChainFlagsAt,
                   deleter->committed ? chain & ~HeapRow::kKeysOrHotUpdated : chain);
  }
  Poke(page, at + HeapRow::kFlagsAt, flags);
}

std::optional<Bytes> HintRepair::Edited(ByteView page, Holding holding) const {
  std::optional<Bytes> edited(page);
  HeapPage(page).ForEachRow(
      [&](const HeapRow& row) { EditRow(row, row.header.data() - page.data(), holding, *edited); });
  // With nothing held, the rows are only to be read out.
  for (const uint16_t item : StrayRows(*edited, true)) {
    const HeapRow row = *HeapPage(*edited).Row(item);
    const std::optional<Party> inserter = PartiesOf(row).inserter;
    if (holding == Holding::kNone || (inserter && !Stands(*inserter, holding))) continue;
    const size_t at = row.header.data() - edited->data();
    Poke(*edited, at, kNoXid);
    Poke<uint16_t>(*edited, at + HeapRow::kFlagsAt,
                   (row.flags & ~kXminHints) | HeapRow::kXminInvalid);
  }
  if (*edited == page) return std::nullopt;
  // The server looks at no row of a page that is marked as visible to all.
  Poke<uint16_t>(*edited, HeapPage::kFlagsAt,
                 GetAt<uint16_t>(page, HeapPage::kFlagsAt) & ~HeapPage::kAllVisible);
  return edited;
}

void HintRepair::ForEachEdit(const EditTaker& take, Holding holding) {
  for (const Table& table : touched_) {
    EditMap(table, take, holding);
    tables_.ForEachPage(table, [&](uint32_t block, ByteView page) {
      if (std::optional<Bytes> edited = Edited(page, holding))
        Emit(table.file, block, page, std::move(*edited), take);
      return true;
    });
  }
}

// The map has a bit for each page that is visible to all, and from 9.6 another for "frozen".
void HintRepair::EditMap(const Table& table, const EditTaker& take, Holding holding) {
  const uint32_t bits = view_.data.version < kPostgres96 ? 1 : 2;
  const uint32_t per_page = (kPageBytes - HeapPage::kHeaderBytes) * 8 / bits;
  const std::string path = table.file + "_vm";
  std::optional<uint32_t> number;
  Bytes before;
  Bytes after;
  const auto finish = [&] {
    if (after != before) Emit(path, *number, before, after, take);
  };
  tables_.ForEachPage(table, [&](uint32_t block, ByteView page) {
    if (!Edited(page, holding)) return true;
    if (number != block / per_page) {
      finish();
      number = block / per_page;
      after = before = tables_.files().ReadPage(path, *number);
    }
    if (after.empty()) return true;  // The server takes such a page of the map for zeros.
    const uint32_t bit = block % per_page * bits;
    char& byte = after[HeapPage::kHeaderBytes + bit / 8];
    byte = static_cast<char>(byte & ~(((1U << bits) - 1) << bit % 8));
    return true;
  });
  finish();
}

void HintRepair::Emit(const std::string& path, uint32_t block, ByteView before, Bytes after,
                      const EditTaker& take) const {
  if (view_.control.has_data_checksums) {
    Poke<uint16_t>(after, kPageChecksumAt, PageChecksum(after, block));
  }
  const auto [file, offset] = tables_.files().PlaceOf(path, block);
  take({file, offset, Bytes(before), std::move(after)});
}

}  // namespace clogfs
