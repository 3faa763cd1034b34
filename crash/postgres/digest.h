// What a cluster holds, in few bytes: for each logged table and each catalog, how many rows and a
// checksum of them. Sequences and unlogged tables are left out, since a crash may rightly change
// them.

#pragma once

#include <functional>

#include "rig/connection.h"

namespace clogfs::crash {

// By a name for people, such as "table public.orders".
using Items = std::map<std::string, std::string>;
// By the database's OID. One that has not been looked at is absent.
using Digest = std::map<std::string, Items>;

// In place of an OID, for what all databases share.
inline constexpr const char* kShared = "shared";
// In place of a value, which then agrees with any other.
inline constexpr const char* kUnknown = "?";

struct Database {
  std::string oid;
  std::string name;
};

// Those that may be entered.
std::vector<Database> DatabasesOf(rig::Connection& session);

using CatalogFilter = std::function<bool(const std::string& item)>;

// Inside a transaction. Replaces what the digest has of the session's database, and of what is
// shared. A table that is locked, or whose own types cannot show it, is unknown.
void TakeDigest(rig::Connection& session, const std::string& database_oid, Digest& digest,
                const CatalogFilter& wants_catalog = nullptr);

// A condition on pg_class c: that a transaction, perhaps a prepared one, keeps readers out.
extern const char* const kIsLocked;

// Whether it is the server's or its files' fault, and not the schema's.
bool ShowsDamage(const rig::SqlError& error);

// Such as "has 4 rows", for an item's value, or for none.
std::string ValueInWords(const std::string& value);

}  // namespace clogfs::crash
