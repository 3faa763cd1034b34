#include "crash/postgres/digest.h"

#include <fmt/core.h>

#include "clogengine/base/numbers.h"

namespace clogfs::crash {

const char* const kIsLocked =
    "c.oid in (select relation from pg_locks where mode = 'AccessExclusiveLock' and relation is "
    "not null and database in (0, (select oid from pg_database where datname = "
    "current_database())))";

// An interrupted DROP DATABASE leaves a limit of -2.
std::vector<Database> DatabasesOf(rig::Connection& session) {
  std::vector<Database> databases;
  for (const rig::Row& row : session.Query(
           "select oid, datname from pg_database where datallowconn and datconnlimit <> -2"))
    databases.push_back({row[0], row[1]});
  return databases;
}

void TakeDigest(rig::Connection& session, const std::string& database_oid, Digest& digest,
                const CatalogFilter& wants_catalog) {
  // Statistics are autovacuum's to change, at any time.
  const std::vector<rig::Row> tables = session.Query(fmt::format(
      "select c.oid::regclass, c.oid < 16384, relisshared, {} from pg_class c where relkind in "
      "('r', 'm') and relispopulated and relpersistence = 'p' and (c.oid >= 16384 or "
      "(relnamespace = 11 and relname not like 'pg\\_statistic%'))",
      kIsLocked));
  Items& own = digest[database_oid] = {{"the database", "is there"}};
  Items& shared = digest[kShared] = {
      {"the list of databases",
       session.Value("select 'is ' || string_agg(datname, ', ' order by oid) from pg_database")},
      {"the list of prepared transactions",
       session.Value("select 'is ' || coalesce(string_agg(gid, ', ' order by transaction::text), "
                     "'empty') from pg_prepared_xacts")}};
  session.Query("savepoint reading");
  for (const rig::Row& row : tables) {
    const bool is_catalog = row[1] == "t";
    const std::string item = (is_catalog ? "catalog " : "table ") + row[0];
    if (is_catalog && wants_catalog && !wants_catalog(item)) continue;
    std::string& value = (row[2] == "t" ? shared : own)[item] = kUnknown;
    if (row[3] == "t") continue;
    try {
      // Some columns of a catalog change outside transactions, but its rows' XIDs do not.
      value = session.Value(
          fmt::format("select count(*) || ' ' || coalesce(sum({}), 0) from only {} crash_row",
                      is_catalog ? "xmin::text::bigint" : "hashtext((crash_row.*)::text)", row[0]));
    } catch (const rig::SqlError& error) {
      if (ShowsDamage(error))
        throw rig::SqlError(fmt::format("Reading {}: {}", item, error.what()), error.code());
      session.Query("rollback to reading");
    }
  }
}

// Internal errors and corruption, the system's errors, and no answer at all.
bool ShowsDamage(const rig::SqlError& error) {
  return error.code().empty() || error.code().starts_with("XX") || error.code().starts_with("58");
}

std::string ValueInWords(const std::string& value) {
  if (value.empty()) return "is not there";
  if (value.starts_with("is ")) return value;
  const auto rows = LeadingNumber<uint64_t>(value);
  return fmt::format("has {} row{}", rows, rows == 1 ? "" : "s");
}

}  // namespace clogfs::crash
