#include "clogengine/audit/repair/hint_repair.h"

#include <unordered_map>

#include "clogengine/audit/repair/unique_keys.h"
#include "clogengine/base/encoding.h"
#include "clogengine/pg/heap/page_checksum.h"

namespace clogfs {
namespace {

// A table with more keys to look out for is read several times over.
constexpr uint64_t kMostKeysAtOnce = 1 << 20;

void Store16(Bytes& page, size_t at, uint16_t value) {
  page.replace(at, sizeof value, reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

HintRepair::HintRepair(Judge& judge)
    : view_(judge.view()),
      wal_(judge.evidence().wal()),
      needs_(judge.needs()),
      tables_(judge.evidence().tables()),
      notes_(judge.evidence().scratch()) {
  bool any = false;
  needs_.fates().ForEach([&](Xid xid, uint8_t fate) {
    if ((fate & kWronglyHinted) != 0) any = notes_.At(wal_.TopOf(xid)).misjudged = true;
  });
  for (const Table& table : tables_.all()) {
    if (any && FollowChains(table)) touched_.push_back(table);
  }
  // Holding one transaction back changes which rows are live, and so can endanger another.
  for (uint64_t before = ~held_; before != held_;) {
    before = held_;
    for (const Table& table : touched_) {
      HoldDependents(table);
      HoldDoubledKeys(table);
    }
  }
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

bool HintRepair::IsHeld(const Party& party) const {
  const TransactionNote note = notes_.Get(party.top);
  return party.misjudged && (note.reason != HoldReason::kNone || note.unlinked != 0);
}

// Whether the server counts it as committed: as it did, or as it will after the repair.
bool HintRepair::Stands(const Party& party, bool afterwards) const {
  if (afterwards && party.misjudged && !IsHeld(party)) return party.committed;
  return party.hint != Hint::kNone ? party.hint == Hint::kCommitted
                                   : party.committed != party.misjudged;
}

bool HintRepair::IsLive(const Parties& parties, bool afterwards) const {
  return (!parties.inserter || Stands(*parties.inserter, afterwards)) &&
         !(parties.deleter && Stands(*parties.deleter, afterwards));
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
    if (next == place) return;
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

void HintRepair::HoldDoubledKeys(const Table& table) {
  const UniqueKeys keys(tables_.catalogs(), table,
                        [this](const HeapRow& row) { return IsLive(PartiesOf(row), true); });
  if (keys.size() == 0) return;
  const auto returns = [this](const Parties& parties) {
    return IsLive(parties, true) && !IsLive(parties, false);
  };
  uint64_t returning = 0;
  ForEachRow(table,
             [&](RowPlace, const HeapRow&, const Parties& its) { returning += returns(its); });

  struct Holders {
    uint32_t live = 0;
    Xid newest = 0;  // Of those that were live all along.
  };
  const uint64_t shares = (returning * keys.size() + kMostKeysAtOnce - 1) / kMostKeysAtOnce;
  for (uint64_t share = 0; share < shares; ++share) {
    std::unordered_map<uint64_t, Holders> holders;
    const auto for_each_key = [&](bool only_returning, const auto& take) {
      ForEachRow(table, [&](RowPlace, const HeapRow& row, const Parties& parties) {
        if (!(only_returning ? returns(parties) : IsLive(parties, true))) return;
        for (size_t key = 0; key < keys.size(); ++key) {
          const std::optional<uint64_t> digest = keys.DigestOf(key, row);
          if (digest && *digest % shares == share) take(key, *digest, parties);
        }
      });
    };
    for_each_key(true, [&](size_t, uint64_t digest, const Parties&) { holders[digest]; });
    for_each_key(false, [&](size_t, uint64_t digest, const Parties& parties) {
      const auto found = holders.find(digest);
      if (found == holders.end()) return;
      Holders& of = found->second;
      of.live = std::min(of.live + 1, 2U);
      if (!parties.inserter || returns(parties)) return;
      if (of.newest == 0 || Follows(parties.inserter->xid, of.newest))
        of.newest = parties.inserter->xid;
    });
    // Where keys cannot be told apart, only a row that was written later can have taken one.
    for_each_key(true, [&](size_t key, uint64_t digest, const Parties& parties) {
      const Holders of = holders[digest];
      const bool was_unborn = parties.inserter && !Stands(*parties.inserter, false);
      const Party& cause = was_unborn ? *parties.inserter : *parties.deleter;
      if (keys.IsExact(key) ? of.live > 1 : of.newest != 0 && Follows(of.newest, cause.xid)) {
        Hold(cause, HoldReason::kKeyTaken);
      }
    });
  }
}

HintedRelation HintRepair::Describe(const Table& table) {
  HintedRelation described{table};
  tables_.ForEachPage(table, [&](uint32_t block, ByteView image) {
    const HeapPage page(image);
    for (uint16_t item = 1; item <= page.items(); ++item) described.pruned += page.IsPruned(item);
    return page.ForEachRow([&](const HeapRow& row) {
      const Parties parties = PartiesOf(row);
      described.is_edited |= FlagsAfterwards(row, parties) != row.flags;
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
        listed.push_back({party->top, reason != HoldReason::kNone ? reason : HoldReason::kForked});
      }
      if (cleared) described.cleared.Add({block, row.item});
      if (held) described.held.Add({block, row.item});
    });
  });
  return described;
}

uint16_t HintRepair::FlagsAfterwards(const HeapRow& row, const Parties& parties) const {
  uint16_t flags = row.flags;
  const auto mend = [&](const std::optional<Party>& party, uint16_t committed, uint16_t aborted) {
    if (!party || !party->Changes()) return;
    if (!IsHeld(*party)) {
      flags &= ~(committed | aborted);
    } else if (party->hint == Hint::kNone) {
      flags |= party->committed ? aborted : committed;
    }
  };
  mend(parties.inserter, HeapRow::kXminCommitted, HeapRow::kXminInvalid);
  mend(parties.deleter, row.Multixact() ? 0 : HeapRow::kXmaxCommitted, HeapRow::kXmaxInvalid);
  return flags;
}

std::optional<Bytes> HintRepair::Edited(ByteView page) const {
  std::optional<Bytes> edited;
  HeapPage(page).ForEachRow([&](const HeapRow& row) {
    const uint16_t flags = FlagsAfterwards(row, PartiesOf(row));
    if (flags == row.flags) return;
    if (!edited) edited = Bytes(page);
    Store16(*edited, row.header.data() - page.data() + HeapRow::kFlagsAt, flags);
  });
  if (!edited) return std::nullopt;
  // The server looks at no row of a page that is marked as visible to all.
  Store16(*edited, HeapPage::kFlagsAt,
          GetAt<uint16_t>(page, HeapPage::kFlagsAt) & ~HeapPage::kAllVisible);
  return edited;
}

void HintRepair::ForEachEdit(const EditTaker& take) {
  for (const Table& table : touched_) {
    EditMap(table, take);
    tables_.ForEachPage(table, [&](uint32_t block, ByteView page) {
      if (std::optional<Bytes> edited = Edited(page))
        Emit(table.file, block, page, std::move(*edited), take);
      return true;
    });
  }
}

// The map has a bit for each page that is visible to all, and from 9.6 another for "frozen".
void HintRepair::EditMap(const Table& table, const EditTaker& take) {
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
    if (!Edited(page)) return true;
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
    Store16(after, kPageChecksumAt, PageChecksum(after, block));
  }
  const auto [file, offset] = tables_.files().PlaceOf(path, block);
  take({file, offset, Bytes(before), std::move(after)});
}

}  // namespace clogfs
