#include "clogengine/audit/evidence/row_evidence.h"

#include "clogengine/pg/wal/recent_wal.h"

namespace clogfs {

Lookups::Lookups(const HeapRow& row, bool locks_last) {
  if (row.InsertIsKnownToHaveFailed()) return;
  const auto unhinted = [](std::optional<Mention> mention) {
    return mention && mention->hint == Hint::kNone ? std::optional(mention->entry) : std::nullopt;
  };
  inserter = unhinted(row.Inserter());
  if (row.xmax == 0 || (row.flags & HeapRow::kXmaxInvalid) != 0) return;
  deleter = unhinted(row.Deleter());
  multixact = locks_last ? row.Multixact() : unhinted(row.UpdatingMultixact());
}

bool LocksLast(const ClusterView& view) {
  return view.server_runs || !PreparedOnDisk(*view.folder).empty();
}

void RowEvidence::Read(const ClusterView& view, TableScan& scan) {
  const auto mark_of = [](Hint hint) { return static_cast<uint8_t>(1 << static_cast<int>(hint)); };
  const bool locks_last = LocksLast(view);
  const auto take = [&](const HeapRow& row) {
    if (const auto inserter = row.Inserter()) MarkXid(inserter->entry, mark_of(inserter->hint));
    if (row.xmax == 0) return;
    // The server does not look beyond a failed insert.
    const uint8_t wanted = row.InsertIsKnownToHaveFailed() ? ~kLookedUp : ~0;
    if (const auto deleter = row.Deleter()) {
      MarkXid(deleter->entry, mark_of(deleter->hint) & wanted);
    } else if (const auto updating = row.UpdatingMultixact()) {
      multixacts_.At(updating->entry) |= mark_of(updating->hint) & wanted;
    } else if (locks_last && Lookups(row, true).multixact) {
      multixacts_.At(row.xmax) |= kLookedUp;
    }
  };
  for (const Relation& relation : scan.relations()) {
    scan.ForEachPage(relation, [&](uint32_t, ByteView page) { HeapPage(page).ForEachRow(take); });
  }
  complete_ = scan.complete();
}

}  // namespace clogfs
