// How old an XID or a multixact the rows of each database and table may have, as pg_database and
// pg_class say on disk. VACUUM truncates by these, and pg_control follows only at a checkpoint, or
// never if a crash comes first. Reading them takes nothing from the SLRUs.

#pragma once

#include "clogengine/pg/control_file.h"
#include "clogengine/pg/heap/table_files.h"

namespace clogfs {

struct Horizon {
  std::string name;
  std::string folder;  // The database's.
  Xid xid = 0;         // datfrozenxid or relfrozenxid.
  Entry multixact = 0;
};

// One for each database that VACUUM goes by, the oldest XID first. None if they cannot be read.
std::vector<Horizon> DatabaseHorizons(Directory& data, PostgresVersion version,
                                      const ControlFile& control);

// One for each table that is sure to exist.
std::vector<Horizon> TableHorizons(Directory& data, PostgresVersion version,
                                   const Horizon& database);

// pg_control as it should be: where pg_resetwal or pg_upgrade made up an oldest XID, that of the
// oldest database takes its place.
ControlFile WithTrueOldestXid(ControlFile control, Directory& data, PostgresVersion version);

}  // namespace clogfs
