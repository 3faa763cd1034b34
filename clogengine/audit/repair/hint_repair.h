// Clears the hint bits that contradict a proven outcome.
//
// A server that misjudged a transaction may have done more than set hints: it may have pruned a
// row's new version, updated the old one again, or let another row take its key. Putting the hints
// right would then kill a row's only version, or double a key. So a transaction, with all its
// subtransactions, is put right whole or held back whole. This finds what the rows' chains show,
// and a rehearsal the rest.
//
// Only the WAL tells which XIDs are parts of one transaction. Without it, all that the server may
// have misjudged count as one.
//
// The rows of one that is held back stay as the server saw them, read or not. They lose its XID for
// one whose outcome is fixed, since VACUUM fails for ever where a row and pg_xact disagree.

#pragma once

#include "clogengine/audit/repair/aftermath.h"
#include "clogengine/audit/repair/page_edits.h"

namespace clogfs {

enum class HoldReason : uint8_t {
  kNone,
  kVersionGone,
  kForked,
  kKeyTaken,
  kBuildsOnHeld,
  kValueGone,
  kBreaksARule,
  kBegun,
};

struct HeldTransaction {
  Xid xid = 0;
  HoldReason reason = HoldReason::kNone;
  bool has_known_parts = true;
};

struct HintedRelation {
  Table table;
  RowSample cleared;
  RowSample held;
  std::vector<HeldTransaction> held_for;  // The first few.
  bool is_edited = false;
};

class HintRepair {
 public:
  // Which of the misjudged transactions are held back.
  enum class Holding { kAsDecided, kAll, kNone };

  // The judge has kept outcomes, and its evidence parents. The server has shut down.
  HintRepair(Judge& judge, const Misreading& misreading, const Aftermath& aftermath,
             const PageEditor& earlier);

  const std::vector<HintedRelation>& relations() const { return relations_; }
  // A visibility map comes before the pages that it tells of.
  void ForEachEdit(const EditTaker& take, Holding holding = Holding::kAsDecided);
  // Those that would be live if nothing were held back, and are not.
  std::vector<RowPlace> RowsLeftOut(const Table& table);

  // Each returns whether it has held any more. Settle must follow.
  bool HoldReturning(const Table& table, const std::vector<RowPlace>& rows, HoldReason reason);
  // With `only_removals`, just those that take a row away and leave no other version of it.
  bool HoldChanging(const Table& table, bool only_removals, HoldReason reason);
  void Settle();

 private:
  // One of a row's two transactions.
  struct Party {
    Xid xid = 0;
    Xid top = 0;
    Hint hint = Hint::kNone;
    bool committed = false;
    // The server has, or may have, misjudged its top transaction or any part of it.
    bool misjudged = false;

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
    // It has wrong hints, and the WAL does not tell what became of its rows. A chain that is
    // broken then counts against it, though the server may have had every right to prune there.
    bool goes_by_chains = false;
    bool is_pooled = false;  // This one is by XID: nothing tells its top transaction.
  };

  using RowTaker = std::function<void(RowPlace, const HeapRow&, const Parties&)>;

  void ForEachRow(const Table& table, const RowTaker& take);
  Xid TopOf(Xid xid) const;
  void Pool(const Misreading& misreading, const RowEvidence& rows);
  Parties PartiesOf(const HeapRow& row) const;
  std::optional<Party> PartyOf(Mention mention, bool if_unknown) const;
  bool IsHeld(const Party& party, Holding holding = Holding::kAsDecided) const;
  bool Stands(const Party& party, Holding holding) const;
  bool IsLive(const Parties& parties, Holding holding) const;
  void Hold(const Party& party, HoldReason reason);

  void HoldUnnoticed(Xid xid, HoldReason reason);
  void HoldBegun(const PageEdit& edit);
  std::vector<uint16_t> StrayRows(ByteView image, bool minds_hints) const;
  void HoldStrays(const Table& table);
  void FollowChains(const Table& table);
  bool IsTouched(const Table& table);
  void NoteDependent(const Parties& parties);
  void HoldDependents();
  HintedRelation Describe(const Table& table);
  std::optional<Bytes> Edited(ByteView page, Holding holding) const;
  void EditRow(const HeapRow& row, size_t at, Holding holding, Bytes& page) const;
  void EditMap(const Table& table, const EditTaker& take, Holding holding);
  void Emit(const std::string& path, uint32_t block, ByteView before, Bytes after,
            const EditTaker& take) const;

  const ClusterView& view_;
  const WalEvidence& wal_;
  const RowNeeds& needs_;
  Tables& tables_;
  Column<TransactionNote> notes_;  // By top transaction.
  std::array<Xid, 2> pools_{};     // What stands for the top of those that aborted, and committed.
  std::map<Xid, std::vector<Xid>> dependents_;  // By the top transaction that they build on.
  std::vector<const Table*> candidates_;        // The tables that have rows of that time or later.
  uint64_t held_ = 0;
  bool knows_touched_ = true;  // False once more transactions count as misjudged.
  std::vector<Table> touched_;
  std::vector<HintedRelation> relations_;
};

}  // namespace clogfs
