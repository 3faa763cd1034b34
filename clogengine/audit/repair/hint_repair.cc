#include "clogengine/audit/repair/hint_repair.h"

#include "clogengine/base/encoding.h"
#include "clogengine/pg/heap/page_checksum.h"

namespace clogfs {
namespace {

// PostgreSQL takes the first for aborted, and the second for committed long ago.
constexpr Xid kNoXid = 0;
constexpr Xid kFrozenXid = 2;
constexpr RowPlace kInAnotherPartition = {UINT32_MAX, 0xFFFD};

template <typename Number>
void Poke(Bytes& page, size_t at, Number value) {
  page.replace(at, sizeof value, reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

HintRepair::HintRepair(Judge& judge, const PageEditor& earlier)
    : view_(judge.view()),
      wal_(judge.evidence().wal()),
      needs_(judge.needs()),
      tables_(judge.evidence().tables()),
      notes_(judge.evidence().scratch()) {
  bool any = false;
  needs_.fates().ForEach([&](Xid xid, uint8_t fate) {
    if ((fate & kWronglyHinted) != 0) any = notes_.At(wal_.TopOf(xid)).misjudged = true;
  });
  earlier.ForEachInterruptedEdit([&](const PageEdit& edit) { any |= HoldBegun(edit); });
  for (const Table& table : tables_.all()) {
    if (any && FollowChains(table)) touched_.push_back(table);
  }
  Settle();
}

// The rows that showed why may be gone by now, and the rest must not come back without them.
bool HintRepair::HoldBegun(const PageEdit& edit) {
  const uint64_t before = held_;
  const auto hold = [this](Xid xid) {
    notes_.At(wal_.TopOf(xid)).misjudged = true;
    Hold({.top = wal_.TopOf(xid)}, HoldReason::kBegun);
  };
  HeapPage(edit.before).ForEachRow([&](const HeapRow& row) {
    const HeapRow after = HeapPage(edit.after).Row(row.item).value_or(row);
    if (after.xmin != row.xmin) hold(row.xmin);
    if (after.xmax != row.xmax) hold(row.Multixact() ? needs_.Of(row.xmax).updater : row.xmax);
  });
  return held_ != before;
}

// Holding one transaction back changes which rows are live, and so can endanger another.
void HintRepair::Settle() {
  for (uint64_t before = ~held_; before != held_;) {
    before = held_;
    for (const Table& table : touched_) HoldDependents(table);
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
  Party party{mention.entry, wal_.TopOf(mention.entry), mention.hint};
  const uint8_t fate = needs_.fates().Get(party.xid);
  const bool is_known = (fate & (kCommitted | kNotCommitted)) != 0;
  party.committed = is_known ? (fate & kCommitted) != 0 : if_unknown;
  party.misjudged = is_known && notes_.Get(party.top).misjudged;
  return party;
}

bool HintRepair::IsHeld(const Party& party, Holding holding) const {
  if (holding != Holding::kAsDecided) return party.misjudged && holding == Holding::kAll;
  const TransactionNote note = notes_.Get(party.top);
  return party.misjudged && (note.reason != HoldReason::kNone || note.unlinked != 0);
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

// Returns whether any row of the table is to change.
bool HintRepair::FollowChains(const Table& table) {
  bool touched = false;
  std::pair<uint32_t, Bytes> other{0, tables_.files().ReadPage(table.file, 0)};
  ForEachRow(table, [&](RowPlace place, const HeapRow& row, const Parties& parties) {
    const auto& [inserter, deleter] = parties;
    if (inserter && inserter->Changes()) {
      touched = true;
      if ((row.flags & HeapRow::kMadeByUpdate) != 0) ++notes_.At(inserter->top).unlinked;
      // Another transaction has built on a row that never was.
      if (!inserter->committed && deleter && deleter->committed)
        Hold(*inserter, HoldReason::kForked);
    }
    if (!deleter || !deleter->misjudged) return;
    touched |= deleter->Changes();
    const RowPlace next = row.Successor();
    if (next == place || next == kInAnotherPartition) return;
    if (other.first != next.block)
      other = {next.block, tables_.files().ReadPage(table.file, next.block)};
    const std::optional<HeapRow> newer = HeapPage(other.second).Row(next.item);
    if (!newer || newer->xmin != deleter->xid || (newer->flags & HeapRow::kMadeByUpdate) == 0) {
      if (deleter->Changes()) Hold(*deleter, HoldReason::kVersionGone);
    } else if (const auto its = PartiesOf(*newer).inserter; its && its->Changes()) {
      --notes_.At(deleter->top).unlinked;
    } else if (!its && !deleter->committed) {
      Hold(*deleter, HoldReason::kForked);  // The new version has been frozen, and so stays.
    }
  });
  return touched;
}

// An update takes effect only if the one that made the row does.
void HintRepair::HoldDependents(const Table& table) {
  ForEachRow(table, [&](RowPlace, const HeapRow&, const Parties& parties) {
    const auto& [inserter, deleter] = parties;
    if (inserter && deleter && inserter->top != deleter->top && deleter->misjudged &&
        inserter->Changes() && IsHeld(*inserter)) {
      Hold(*deleter, HoldReason::kBuildsOnHeld);
    }
  });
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
  ForEachRow(table, [&](RowPlace place, const HeapRow&, const Parties& parties) {
    if (IsLive(parties, Holding::kNone) && !IsLive(parties, Holding::kAsDecided))
      rows.push_back(place);
  });
  return rows;
}

HintedRelation HintRepair::Describe(const Table& table) {
  HintedRelation described{table};
  tables_.ForEachPage(table, [&](uint32_t block, ByteView image) {
    const HeapPage page(image);
    for (uint16_t item = 1; item <= page.items(); ++item)
      described.has_pruned |= page.IsPruned(item);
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
                          !wal_.Of(Slru::kXact, party->xid).Value().Empty()});
      }
      if (cleared) described.cleared.Add({block, row.item});
      if (held) described.held.Add({block, row.item});
      described.is_edited |= cleared || held;
    });
  });
  return described;
}

std::optional<Bytes> HintRepair::Edited(ByteView page, Holding holding) const {
  constexpr uint16_t kXminHints = HeapRow::kXminCommitted | HeapRow::kXminInvalid;
  constexpr uint16_t kXmaxHints = HeapRow::kXmaxCommitted | HeapRow::kXmaxInvalid;
  constexpr uint16_t kLocks =
      HeapRow::kXmaxIsMultixact | HeapRow::kXmaxSharesKey | HeapRow::kXmaxExcludes;
  std::optional<Bytes> edited;
  HeapPage(page).ForEachRow([&](const HeapRow& row) {
    const auto [inserter, deleter] = PartiesOf(row);
    const bool mends_xmin = inserter && inserter->Changes();
    const bool mends_xmax = deleter && deleter->Changes();
    if (!mends_xmin && !mends_xmax) return;
    if (!edited) edited = Bytes(page);
    const size_t at = row.header.data() - page.data();
    uint16_t flags = row.flags & ~(mends_xmin ? kXminHints : 0) & ~(mends_xmax ? kXmaxHints : 0);
    if (mends_xmin && IsHeld(*inserter, holding)) {
      Poke(*edited, at, inserter->committed ? kNoXid : kFrozenXid);
      flags |= inserter->committed ? uint16_t{HeapRow::kXminInvalid} : kXminHints;
    }
    if (mends_xmax && IsHeld(*deleter, holding)) {
      Poke(*edited, at + HeapRow::kXmaxAt, deleter->committed ? kNoXid : kFrozenXid);
      flags = (flags & ~kLocks) |
              (deleter->committed ? HeapRow::kXmaxInvalid : HeapRow::kXmaxCommitted);
      const auto chain = GetAt<uint16_t>(row.header, HeapRow::kChainFlagsAt);
      Poke<uint16_t>(*edited, at + HeapRow::kChainFlagsAt,
                     deleter->committed ? chain & ~HeapRow::kKeysOrHotUpdated : chain);
    }
    Poke(*edited, at + HeapRow::kFlagsAt, flags);
  });
  if (!edited || *edited == page) return std::nullopt;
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
