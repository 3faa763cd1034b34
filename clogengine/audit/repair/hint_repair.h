// Clears the hint bits that contradict a proven outcome.
//
// A server that misjudged a transaction may have done more than set hints: it may have pruned a
// row's new version, updated the old one again, or let another row take its key. Putting the hints
// right would then kill a row's only version, or double a key. So a transaction, with all its
// subtransactions, is put right whole or held back whole. The rows of one that is held back stay as
// the server saw them, and those that it had not yet read get the same hints, since the rebuilt
// page would otherwise bring back half of it.

#pragma once

#include "clogengine/audit/judge/judge.h"
#include "clogengine/audit/repair/page_edits.h"

namespace clogfs {

enum class HoldReason : uint8_t { kNone, kVersionGone, kForked, kKeyTaken, kBuildsOnHeld };

struct HeldTransaction {
  Xid xid = 0;
  HoldReason reason = HoldReason::kNone;
};

struct HintedRelation {
  Table table;
  RowSample cleared;
  RowSample held;
  std::vector<HeldTransaction> held_for;  // The first few.
  uint64_t pruned = 0;                    // Rows of any transaction that are gone for good.
  bool is_edited = false;
};

class HintRepair {
 public:
  // The judge has kept outcomes, and its evidence parents. The server has shut down.
  explicit HintRepair(Judge& judge);

  const std::vector<HintedRelation>& relations() const { return relations_; }
  // A visibility map comes before the pages that it tells of.
  void ForEachEdit(const EditTaker& take);

 private:
  // One of a row's two transactions.
  struct Party {
    Xid xid = 0;
    Xid top = 0;
    Hint hint = Hint::kNone;
    bool committed = false;
    bool misjudged =
        false;  // Some row has a wrong hint for its top transaction, or any part of it.

    bool IsHintedRight() const { return hint == (committed ? Hint::kCommitted : Hint::kAborted); }
    bool Changes() const { return misjudged && !IsHintedRight(); }
  };

  struct Parties {
    std::optional<Party> inserter;
    std::optional<Party> deleter;
  };

  struct TransactionNote {
    int32_t unlinked = 0;  // New versions of rows, less the old ones that lead to them.
    HoldReason reason = HoldReason::kNone;
    bool misjudged = false;
  };

  using RowTaker = std::function<void(RowPlace, const HeapRow&, const Parties&)>;

  void ForEachRow(const Table& table, const RowTaker& take);
  Parties PartiesOf(const HeapRow& row) const;
  std::optional<Party> PartyOf(Mention mention, bool if_unknown) const;
  bool IsHeld(const Party& party) const;
  bool Stands(const Party& party, bool afterwards) const;
  bool IsLive(const Parties& parties, bool afterwards) const;
  void Hold(const Party& party, HoldReason reason);

  bool FollowChains(const Table& table);
  void HoldDependents(const Table& table);
  void HoldDoubledKeys(const Table& table);
  HintedRelation Describe(const Table& table);
  uint16_t FlagsAfterwards(const HeapRow& row, const Parties& parties) const;
  std::optional<Bytes> Edited(ByteView page) const;
  void EditMap(const Table& table, const EditTaker& take);
  void Emit(const std::string& path, uint32_t block, ByteView before, Bytes after,
            const EditTaker& take) const;

  const ClusterView& view_;
  const WalEvidence& wal_;
  const RowNeeds& needs_;
  Tables& tables_;
  Column<TransactionNote> notes_;  // By top transaction.
  uint64_t held_ = 0;
  std::vector<Table> touched_;
  std::vector<HintedRelation> relations_;
};

}  // namespace clogfs
