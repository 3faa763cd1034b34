// What the WAL adds to the files' account of one transaction, and the account of one multixact.

#pragma once

#include "clogengine/audit/evidence/named_sources.h"
#include "clogengine/audit/report/explain.h"
#include "clogengine/pg/entries.h"

namespace clogfs {

// Fills in `sources`. Where the WAL and the file differ, the WAL is right.
void ConsultWal(const ClusterView& view, const OutsideWishes& wishes, const Meter& meter,
                Explanation& answer);

// Takes a decimal number. Throws a Problem.
Entry ParseMultixact(std::string_view text);

struct MultixactMember {
  std::string_view mode;  // As pg_get_multixact_members has it.
  Explanation transaction;
};

struct MultixactExplanation {
  Entry multixact = 0;
  std::string_view status;  // "known", "too old", "future", "invalid" or "unknown".
  PageId page;
  std::optional<WideEntry> offset;
  std::vector<MultixactMember> members;
  std::vector<std::string> sources;
  bool damaged = false;
  std::vector<std::string> notes;
};

MultixactExplanation ExplainMultixact(const ClusterView& view, const StoreOpener& open_store,
                                      const OutsideWishes& wishes, const Meter& meter,
                                      Entry multixact);

}  // namespace clogfs
