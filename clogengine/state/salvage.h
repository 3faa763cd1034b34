// Gathers what survives of a damaged state, so that the damage costs only what it hit.
//
// The danger is a record that was lost, since the one before it then looks current. So a record
// counts as current only if the log runs without a break from it to the last synced position.

#pragma once

#include <set>

#include "clogengine/state/catalog.h"

namespace clogfs {

struct Remains {
  Catalog catalog;  // It has no rows if the real one does not open.
  SegmentIndex index;
  std::set<SegmentId> may_be_old;
  ControlRecord control;
  bool control_may_be_old = true;
  std::map<PageId, SharedBytes> images;  // From the log. Each has the checksum in `index`.
};

// `log` may be null. `synced` is how far it is known to have reached.
Remains GatherRemains(const std::function<std::unique_ptr<Store>(StoreAccess)>& open_catalog,
                      File* log, LogPosition synced);

// Whether they are of the cluster that has this pg_control, or of its recent past.
bool BelongTo(const Remains& remains, ByteView control_image, PostgresVersion version);

}  // namespace clogfs
