// Uses each table, index and sequence of one database, as an application soon would.

#pragma once

#include <set>

#include "clogengine/pg/version.h"
#include "rig/connection.h"

namespace clogfs::crash {

// An index that does not find what its table holds.
class Disagreement : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Only those whose file's number is `touched`. Throws a Disagreement, or an SqlError that shows
// damage.
void TryRelations(rig::Connection& session, PostgresVersion version,
                  const std::set<uint32_t>& touched, bool logged_tables_were_read);

}  // namespace clogfs::crash
