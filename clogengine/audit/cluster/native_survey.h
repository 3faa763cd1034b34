// The survey of a data directory that no daemon serves.

#pragma once

#include "clogengine/audit/cluster/survey.h"
#include "clogengine/rules/witness.h"

namespace clogfs {

// The state, opened for reading only.
struct StoredCopy {
  std::shared_ptr<SecondCopy> copy;  // Null if there is none, or it cannot be read.
  std::string doubt;                 // Empty if lineage is certain.
  std::optional<Witness> witness;
};

// Goes by the same rules as a mount.
StoredCopy OpenStoredCopy(const ClusterView& view);

// An SLRU's directory, even if its name is a link to it.
std::unique_ptr<Directory> OpenSlruFolder(Directory& data, Slru slru, PostgresVersion version);

// Throws a Problem unless pg_control can be read and verifies.
Bytes ReadControlImage(const DataDirectory& data, Directory& folder);

// With an `image`, that stands in for pg_control.
ClusterView ViewNativeFiles(const DataDirectory& data, std::shared_ptr<Directory> folder,
                            const StoreOpener& open_store, bool server_runs, Bytes image = {});

}  // namespace clogfs
