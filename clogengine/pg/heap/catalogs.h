// What pg_class and its kin say of a table, read with no server. Their own rows may hang on a lost
// XID, so they serve only to name and describe files that were found otherwise.

#pragma once

#include <map>
#include <set>

#include "clogengine/pg/heap/table_files.h"

namespace clogfs {

inline constexpr uint32_t kPgClassOid = 1259;
inline constexpr uint32_t kPgDatabaseOid = 1262;

// For a catalog whose file pg_filenode.map names. Every version of a row is passed on.
void ForEachCatalogRow(Directory& data, const std::string& folder, uint32_t oid,
                       const std::function<void(const HeapRow&)>& take);

// A value of the type "name".
std::string NameAt(ByteView columns, size_t at);

// Each part is empty if no catalog has it. A table that all databases share has no database.
struct RelationName {
  // As SQL has it, such as "public"."orders". Empty without a name.
  std::string Quoted() const;

  std::optional<std::string> database;
  std::optional<std::string> schema;
  std::optional<std::string> name;
  std::optional<std::string> toast_of;  // The table whose long values it holds, quoted.
  uint32_t oid = 0;
  std::string home;  // The folder of the catalogs that have it.
};

// By the paths of their first files.
std::map<std::string, RelationName> NameRelations(const ClusterView& view,
                                                  const std::set<std::string>& paths);

// For a catalog whose file pg_class names, in the database of that folder.
void ForEachRowOfCatalog(const ClusterView& view, const std::string& home, uint32_t oid,
                         const std::function<void(const HeapRow&)>& take);

// Which of several versions of a catalog's row is likeliest to be the live one. Higher is better.
std::pair<int, int64_t> RankOfVersion(const HeapRow& row, const ControlFile& control);

}  // namespace clogfs
