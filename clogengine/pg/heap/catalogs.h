// What pg_database, pg_class and their kin say, read with no server. Their own rows may hang on a
// lost XID, so each comes with how sure it is to be live.

#pragma once

#include <map>
#include <vector>

#include "clogengine/pg/heap/table_files.h"

namespace clogfs {

enum class Liveness { kDead, kUnsure, kLive };
// Of several versions of a row, the highest is the likeliest to be the live one.
using VersionRank = std::pair<Liveness, int64_t>;
// Whether the transaction committed. Empty if that is not known.
using OutcomeSource = std::function<std::optional<bool>(Mention)>;
std::optional<bool> OutcomeByHint(Mention mention);

// How old an XID or a multixact some rows may have. VACUUM truncates by these.
struct Horizon {
  Xid xid = 0;  // datfrozenxid or relfrozenxid. 0 if there is none.
  Entry multixact = 0;
};

struct Database {
  uint32_t oid = 0;
  std::string name;
  std::string folder;  // The one that has its catalogs.
  Horizon horizon;
  VersionRank rank;
};

// A row of pg_class that names a file.
struct Relation {
  bool HasRows() const { return kind == 'r' || kind == 't' || kind == 'm'; }

  uint32_t oid = 0;
  std::string name;
  uint32_t schema = 0;
  uint32_t access_method = 0;
  uint32_t pages = 0;  // As of its last VACUUM or ANALYZE.
  bool had_rows = false;
  uint32_t toast = 0;
  bool logged = true;
  char kind = 'r';
  Horizon horizon;
  VersionRank rank;
};

// What a catalog has, and whether every page of it could be read.
template <typename Key, typename Row>
struct CatalogContent : std::map<Key, Row> {
  bool whole = false;
};

class Catalogs {
 public:
  Catalogs(Directory& data, PostgresVersion version, const ControlFile& control,
           OutcomeSource outcome_of = OutcomeByHint)
      : data_(data), version_(version), control_(control), outcome_of_(std::move(outcome_of)) {}

  // By OID, without the dead.
  CatalogContent<uint32_t, Database> Databases();
  // By the path of their first file, without the dead and the temporary.
  CatalogContent<std::string, Relation> Relations(const Database& database);

  // The rest is for a database whose relations have been read.
  std::map<uint32_t, std::string> Schemas(const std::string& folder);
  // Those for tables whose pages are not a heap's.
  std::map<uint32_t, std::string> ForeignAccessMethods(const std::string& folder);
  // Passes on every version of a row. False unless all pages were there and sound.
  bool ForEachRow(const std::string& folder, uint32_t catalog,
                  const std::function<void(const HeapRow&)>& take);

  // Or else the map that should have named it.
  std::string FileOf(const std::string& folder, uint32_t catalog);
  // Where a tablespace has its databases. pg_global has none.
  std::string FolderOfTablespace(uint32_t tablespace) const;
  PostgresVersion version() const { return version_; }

 private:
  using ColumnsTaker = std::function<void(uint32_t oid, ByteView columns, VersionRank)>;

  VersionRank RankOf(const HeapRow& row) const;
  bool ForEachUndead(const std::string& folder, uint32_t catalog, size_t least_bytes,
                     const ColumnsTaker& take);
  std::map<uint32_t, uint32_t>& CatalogFiles(const std::string& folder);

  Directory& data_;
  const PostgresVersion version_;
  const ControlFile control_;
  const OutcomeSource outcome_of_;
  // By folder, from OID to the number of the file. VACUUM FULL gives a catalog a new one.
  std::map<std::string, std::map<uint32_t, uint32_t>> catalog_files_;
};

inline constexpr uint32_t kPgClassOid = 1259;
inline constexpr uint32_t kPgDatabaseOid = 1262;
inline constexpr uint32_t kFirstUserOid = 16384;

}  // namespace clogfs
