#include "clogengine/audit/horizons.h"

#include <map>

#include "clogengine/audit/cluster/bounds.h"
#include "clogengine/base/encoding.h"
#include "clogengine/pg/heap/catalogs.h"

namespace clogfs {
namespace {

// DROP DATABASE sets this connection limit first, and VACUUM then ignores the database.
constexpr int32_t kBeingDropped = -2;

// Offsets within the columns. The oldest multixact follows the oldest XID.
struct CatalogLayout {
  PostgresVersion since;
  size_t name;  // From 12 the OID is a column, and comes first.
  size_t datconnlimit;
  size_t datfrozenxid;
  size_t relfrozenxid;
};

const CatalogLayout& CatalogLayoutOf(PostgresVersion version) {
  static constexpr std::array<CatalogLayout, 6> kCatalogLayouts = {{
      {kPostgres18, 4, 80, 84, 136},
      {kPostgres15, 4, 80, 84, 132},
      {kPostgres12, 4, 208, 216, 132},
      {kPostgres11, 0, 204, 212, 132},
      {kPostgres95, 0, 204, 212, 128},
      {{}, 0, 204, 212, 124},
  }};
  return *std::ranges::find_if(kCatalogLayouts, [&](auto& one) { return one.since <= version; });
}

std::optional<Horizon> HorizonIn(const HeapRow& row, size_t name_at, size_t xid_at) {
  if (row.columns.size() < xid_at + 8) return std::nullopt;
  const Horizon horizon{NameAt(row.columns, name_at), "", GetAt<Xid>(row.columns, xid_at),
                        GetAt<Entry>(row.columns, xid_at + 4)};
  return horizon.xid >= kFirstNormalXid ? std::optional(horizon) : std::nullopt;
}

}  // namespace

// Which version of a row is the live one could hang on a lost XID. So a database counts if it has
// a folder, and by its newest values, since VACUUM advances those of the live version in place.
std::vector<Horizon> DatabaseHorizons(Directory& data, PostgresVersion version,
                                      const ControlFile& control) {
  std::map<std::string, std::string> folders;  // By OID.
  for (const std::string& folder : DatabaseFolders(data, version)) {
    // In other tablespaces than its own, a database has only tables.
    if (ReadIfPossible(data, folder + "/PG_VERSION", 0, 1).empty()) continue;
    folders[folder.substr(folder.rfind('/') + 1)] = folder;
  }
  const CatalogLayout& layout = CatalogLayoutOf(version);
  std::map<std::string, Horizon> by_oid;
  ForEachCatalogRow(data, "global", kPgDatabaseOid, [&](const HeapRow& row) {
    std::optional<Horizon> horizon = HorizonIn(row, layout.name, layout.datfrozenxid);
    if (!horizon || row.InsertIsKnownToHaveFailed() || row.CommittedDeleter()) return;
    const auto oid = std::to_string(layout.name == 0 ? row.oid : GetAt<uint32_t>(row.columns, 0));
    if (GetAt<int32_t>(row.columns, layout.datconnlimit) == kBeingDropped) folders.erase(oid);
    Horizon& newest = by_oid.emplace(oid, *horizon).first->second;
    if (Precedes(newest.xid, horizon->xid)) newest.xid = horizon->xid;
    if (Precedes(newest.multixact, horizon->multixact)) newest.multixact = horizon->multixact;
  });
  std::vector<Horizon> horizons;
  for (auto& [oid, horizon] : by_oid) {
    if (!folders.contains(oid)) continue;
    horizon.folder = folders[oid];
    horizons.push_back(horizon);
  }
  std::ranges::sort(horizons, {}, [&](const Horizon& one) { return WidenXid(control, one.xid); });
  return horizons;
}

std::vector<Horizon> TableHorizons(Directory& data, PostgresVersion version,
                                   const Horizon& database) {
  const CatalogLayout& layout = CatalogLayoutOf(version);
  std::vector<Horizon> horizons;
  ForEachCatalogRow(data, database.folder, kPgClassOid, [&](const HeapRow& row) {
    std::optional<Horizon> horizon = HorizonIn(row, layout.name, layout.relfrozenxid);
    if (!horizon || !row.InsertIsKnownToStand() || row.MayBeDeleted()) return;
    horizon->folder = database.folder;
    horizons.push_back(*horizon);
  });
  return horizons;
}

ControlFile WithTrueOldestXid(ControlFile control, Directory& data, PostgresVersion version) {
  if (!OldestXidIsAGuess(control)) return control;
  const std::vector<Horizon> databases = DatabaseHorizons(data, version, control);
  if (databases.empty() || !Precedes(control.oldest_xid, databases.front().xid)) return control;
  const Xid oldest = databases.front().xid;
  control.oldest_xid = Precedes(oldest, control.next_xid) ? oldest : control.next_xid;
  return control;
}

}  // namespace clogfs
