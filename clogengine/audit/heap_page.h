// The rows on a page of a table. Their headers need no schema, and are the same in every version.

#pragma once

#include <optional>
#include <vector>

#include "clogengine/pg/entries.h"

namespace clogfs {

struct HeapRow {
  Xid xmin = 0;
  Xid xmax = 0;
  uint16_t flags = 0;  // t_infomask.
  uint32_t oid = 0;    // Up to 11, a catalog's rows have it in their headers.
  ByteView columns;

  // These go by hint bits alone, so they say nothing of a row that nobody has read.
  bool InsertIsKnownToStand() const;
  bool InsertIsKnownToHaveFailed() const;
  // A frozen row's xmin may be of any epoch, and does not count.
  std::optional<Xid> CommittedInserter() const;
  std::optional<Xid> CommittedDeleter() const;

  bool MayBeDeleted() const;
  std::optional<Entry> Multixact() const;
};

// None for a page that is new, an index's, or damaged. The rows point into `page`.
std::vector<HeapRow> RowsOf(ByteView page);

}  // namespace clogfs
