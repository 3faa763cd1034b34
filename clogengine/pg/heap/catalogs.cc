#include "clogengine/pg/heap/catalogs.h"

#include <fmt/core.h>

#include "clogengine/base/encoding.h"

namespace clogfs {
namespace {

constexpr uint32_t kPgAmOid = 2601;
constexpr uint32_t kPgNamespaceOid = 2615;
constexpr uint32_t kDefaultTablespace = 1663;
constexpr uint32_t kSharedTablespace = 1664;
// All four of those catalogs begin with a name.
constexpr size_t kNameTypeBytes = 64;

std::string NameIn(ByteView columns) {
  return std::string(columns.substr(0, std::min(kNameTypeBytes, columns.find('\0'))));
}

Horizon HorizonAt(ByteView columns, size_t at) {
  return {GetAt<Xid>(columns, at), GetAt<Entry>(columns, at + 4)};
}

}  // namespace

std::optional<bool> OutcomeByHint(Mention mention) {
  return mention.hint == Hint::kNone ? std::nullopt
                                     : std::optional(mention.hint == Hint::kCommitted);
}

VersionRank Catalogs::RankOf(const HeapRow& row) const {
  const std::optional<Mention> inserter = row.Inserter();
  const auto stands = [this](Mention mention) {
    const std::optional<bool> committed = outcome_of_(mention);
    return !committed ? Liveness::kUnsure : *committed ? Liveness::kLive : Liveness::kDead;
  };
  const Liveness insert = inserter        ? stands(*inserter)
                          : row.xmin != 0 ? Liveness::kLive
                                          : Liveness::kDead;
  Liveness removal = row.Deleter() ? stands(*row.Deleter()) : Liveness::kUnsure;
  if (removal == Liveness::kUnsure && !row.MayBeDeleted()) removal = Liveness::kDead;
  return {removal == Liveness::kLive   ? Liveness::kDead
          : removal == Liveness::kDead ? insert
                                       : std::min(insert, Liveness::kUnsure),
          inserter ? Distance(control_.next_xid, row.xmin) : INT64_MIN};
}

std::string Catalogs::FolderOfTablespace(uint32_t tablespace) const {
  if (tablespace == kDefaultTablespace) return "base";
  return fmt::format("pg_tblspc/{}/PG_{}_{}", tablespace, version_.Name(),
                     control_.catalog_version);
}

std::map<uint32_t, uint32_t>& Catalogs::CatalogFiles(const std::string& folder) {
  const auto [files, is_new] = catalog_files_.try_emplace(folder);
  const Bytes map = is_new ? ReadIfPossible(data_, folder + "/pg_filenode.map", 0, kKiB) : Bytes();
  for (size_t at = 8; at + 8 <= map.size(); at += 8) {
    files->second.emplace(GetAt<uint32_t>(map, at), GetAt<uint32_t>(map, at + 4));
  }
  return files->second;
}

std::string Catalogs::FileOf(const std::string& folder, uint32_t catalog) {
  const uint32_t file = CatalogFiles(folder)[catalog];
  return file == 0 ? folder + "/pg_filenode.map" : fmt::format("{}/{}", folder, file);
}

bool Catalogs::ForEachRow(const std::string& folder, uint32_t catalog,
                          const std::function<void(const HeapRow&)>& take) try {
  bool has_rows = false;
  bool is_whole = true;
  TableFiles(data_, control_)
      .ForEachPage(FileOf(folder, catalog), [&](uint32_t, ByteView page, PageKind kind) {
        has_rows |= kind == PageKind::kHeap;
        is_whole &= HeapPage(page).ForEachRow(take) && kind <= PageKind::kHeap;
        return true;
      });
  return has_rows && is_whole;
} catch (const std::system_error&) {
  return false;
}

// From 12 the OID is a column, and comes first. It is left out of the offsets here.
bool Catalogs::ForEachUndead(const std::string& folder, uint32_t catalog, size_t least_bytes,
                             const ColumnsTaker& take) {
  const size_t oid_bytes = version_ < kPostgres12 ? 0 : sizeof(uint32_t);
  return ForEachRow(folder, catalog, [&](const HeapRow& row) {
    const VersionRank rank = RankOf(row);
    if (row.columns.size() < oid_bytes + least_bytes || rank.first == Liveness::kDead) return;
    take(oid_bytes == 0 ? row.oid : GetAt<uint32_t>(row.columns, 0), row.columns.substr(oid_bytes),
         rank);
  });
}

CatalogContent<uint32_t, Database> Catalogs::Databases() {
  // DROP DATABASE sets this connection limit first.
  constexpr int32_t kBeingDropped = -2;
  const size_t horizon_at = version_ < kPostgres15 ? 212 : 80;
  const size_t limit_at = version_ < kPostgres15 ? 204 : 76;
  CatalogContent<uint32_t, Database> all;
  std::vector<uint32_t> dropped;
  const auto take = [&](uint32_t oid, ByteView columns, VersionRank rank) {
    if (GetAt<int32_t>(columns, limit_at) == kBeingDropped) dropped.push_back(oid);
    const std::string parent = FolderOfTablespace(GetAt<uint32_t>(columns, horizon_at + 8));
    Database one{oid, NameIn(columns), fmt::format("{}/{}", parent, oid),
                 HorizonAt(columns, horizon_at), rank};
    Database& best = all.try_emplace(oid, one).first->second;
    if (best.rank < rank) std::swap(best, one);
    // VACUUM advances those of the live version in place, so the newest are its.
    if (Precedes(best.horizon.xid, one.horizon.xid)) best.horizon.xid = one.horizon.xid;
    if (Precedes(best.horizon.multixact, one.horizon.multixact))
      best.horizon.multixact = one.horizon.multixact;
  };
  all.whole = ForEachUndead("global", kPgDatabaseOid, horizon_at + 12, take);
  for (const uint32_t oid : dropped) all.erase(oid);
  return all;
}

CatalogContent<std::string, Relation> Catalogs::Relations(const Database& database) {
  const size_t toast_at = version_ < kPostgres18 ? 104 : 108;
  const size_t horizon_at = version_ < kPostgres95    ? 124
                            : version_ == kPostgres11 ? 132
                                                      : toast_at + 24;
  std::map<uint32_t, uint32_t>& files = CatalogFiles(database.folder);
  std::map<uint32_t, VersionRank> catalog_ranks;
  CatalogContent<std::string, Relation> all;
  const auto take = [&](uint32_t oid, ByteView columns, VersionRank rank) {
    const auto at = [&](size_t offset) { return GetAt<uint32_t>(columns, offset); };
    const char persistence = columns[toast_at + 6];
    const std::string folder = at(88) == kSharedTablespace ? "global"
                               : at(88) == 0
                                   ? database.folder
                                   : fmt::format("{}/{}", FolderOfTablespace(at(88)), database.oid);
    const bool is_mapped = at(84) == 0 && oid < kFirstUserOid;
    const uint32_t file = is_mapped ? CatalogFiles(folder)[oid] : at(84);
    if (file == 0 || persistence == 't') return;
    const Relation one{oid,
                       NameIn(columns),
                       at(64),
                       at(80),
                       oid == kPgClassOid ? 0 : at(92),  // VACUUM FULL leaves its own as it was.
                       std::bit_cast<float>(at(96)) > 0,
                       at(toast_at),
                       persistence != 'u',
                       columns[toast_at + 7],
                       HorizonAt(columns, horizon_at),
                       rank};
    const std::string path = fmt::format("{}/{}", folder, file);
    Relation& best = all.try_emplace(path, one).first->second;
    if (best.rank < rank) best = one;
    // VACUUM FULL leaves the old file empty, and a checkpoint then removes it.
    if ((oid == kPgAmOid || oid == kPgNamespaceOid) && catalog_ranks[oid] < rank &&
        !ReadIfPossible(data_, path, 0, 1).empty()) {
      catalog_ranks[oid] = rank;
      files[oid] = file;
    }
  };
  all.whole = ForEachUndead(database.folder, kPgClassOid, horizon_at + 8, take);
  return all;
}

std::map<uint32_t, std::string> Catalogs::Schemas(const std::string& folder) {
  std::map<uint32_t, std::string> names;
  std::map<uint32_t, VersionRank> ranks;
  ForEachUndead(folder, kPgNamespaceOid, kNameTypeBytes,
                [&](uint32_t oid, ByteView columns, VersionRank rank) {
                  if (rank == (ranks[oid] = std::max(ranks[oid], rank)))
                    names[oid] = NameIn(columns);
                });
  return names;
}

std::map<uint32_t, std::string> Catalogs::ForeignAccessMethods(const std::string& folder) {
  constexpr uint32_t kHeapHandler = 3;
  std::map<uint32_t, std::string> names;
  ForEachUndead(folder, kPgAmOid, kNameTypeBytes + 4,
                [&](uint32_t oid, ByteView columns, VersionRank) {
                  if (GetAt<uint32_t>(columns, kNameTypeBytes) != kHeapHandler)
                    names[oid] = NameIn(columns);
                });
  return names;
}

}  // namespace clogfs
