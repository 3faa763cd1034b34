#include "clogengine/pg/heap/catalogs.h"

#include <fmt/format.h>

#include "clogengine/base/encoding.h"
#include "clogengine/base/numbers.h"

namespace clogfs {
namespace {

constexpr uint32_t kPgNamespaceOid = 2615;
constexpr uint32_t kDefaultTablespace = 1663;
constexpr uint32_t kSharedTablespace = 1664;
constexpr size_t kNameTypeBytes = 64;

using VersionRank = std::pair<int, int64_t>;

// From OID to the number of the file. VACUUM FULL gives a catalog a new one.
std::map<uint32_t, uint32_t> MappedFiles(Directory& data, const std::string& folder) {
  const Bytes map = ReadIfPossible(data, folder + "/pg_filenode.map", 0, kKiB);
  std::map<uint32_t, uint32_t> files;
  for (size_t at = 8; at + 8 <= map.size(); at += 8) {
    files.emplace(GetAt<uint32_t>(map, at), GetAt<uint32_t>(map, at + 4));
  }
  return files;
}

void ForEachRowOfFiles(Directory& data, const std::string& path,
                       const std::function<void(const HeapRow&)>& take) {
  std::string file = path;
  for (int next = 1; !ReadIfPossible(data, file, 0, 1).empty(); ++next) {
    ForEachRow(data, file, take, [] { return true; });
    file = fmt::format("{}.{}", path, next);
  }
}

// From 12 the OID is a column, and comes first.
std::optional<std::pair<uint32_t, ByteView>> SplitOid(const HeapRow& row, PostgresVersion version,
                                                      size_t least_bytes) {
  const size_t oid_bytes = version < kPostgres12 ? 0 : sizeof row.oid;
  if (row.columns.size() < oid_bytes + least_bytes) return std::nullopt;
  return std::pair(oid_bytes == 0 ? row.oid : GetAt<uint32_t>(row.columns, 0),
                   row.columns.substr(oid_bytes));
}

struct ClassRow {
  uint32_t oid = 0;
  std::string name;
  uint32_t schema = 0;
  uint32_t file = 0;  // 0 if pg_filenode.map has it.
  uint32_t tablespace = 0;
  uint32_t toast = 0;
  VersionRank rank;
};

void ForEachClassRow(const ClusterView& view, const std::string& home,
                     const std::function<void(const ClassRow&)>& take) {
  const size_t toast_at = view.data.version < kPostgres18 ? 104 : 108;
  ForEachCatalogRow(*view.folder, home, kPgClassOid, [&](const HeapRow& row) {
    const auto split = SplitOid(row, view.data.version, toast_at + 4);
    if (!split) return;
    const ByteView columns = split->second;
    take({split->first, NameAt(columns, 0), GetAt<uint32_t>(columns, 64),
          GetAt<uint32_t>(columns, 84), GetAt<uint32_t>(columns, 88),
          GetAt<uint32_t>(columns, toast_at), RankOfVersion(row, view.control)});
  });
}

template <typename Key>
void KeepLikeliest(std::map<Key, ClassRow>& rows, const Key& key, const ClassRow& row) {
  ClassRow& held = rows.try_emplace(key, row).first->second;
  if (held.rank < row.rank) held = row;
}

// For pg_database and pg_namespace, whose names come first.
class NamesByOid {
 public:
  explicit NamesByOid(const ClusterView& view) : view_(view) {}

  void operator()(const HeapRow& row) {
    const auto split = SplitOid(row, view_.data.version, kNameTypeBytes);
    if (!split) return;
    const std::pair named(RankOfVersion(row, view_.control), NameAt(split->second, 0));
    auto& held = names_.try_emplace(split->first, named).first->second;
    held = std::max(held, named);
  }

  std::optional<std::string> Find(uint32_t oid) const {
    const auto found = names_.find(oid);
    return found == names_.end() ? std::nullopt : std::optional(found->second.second);
  }

 private:
  const ClusterView& view_;
  std::map<uint32_t, std::pair<VersionRank, std::string>> names_;
};

std::string FolderOfPath(const std::string& path) { return path.substr(0, path.rfind('/')); }

uint32_t LastNumberIn(const std::string& path) {
  return LeadingNumber<uint32_t>(path.substr(path.rfind('/') + 1));
}

uint32_t TablespaceOf(const std::string& path) {
  if (path.starts_with("pg_tblspc/"))
    return LeadingNumber<uint32_t>(path.substr(path.find('/') + 1));
  return path.starts_with("global") ? kSharedTablespace : kDefaultTablespace;
}

// For the relations that this database's pg_class has.
void NameInDatabase(const ClusterView& view, const std::string& home,
                    const std::vector<std::string>& paths,
                    std::map<std::string, RelationName>& names) {
  using FileId = std::pair<uint32_t, uint32_t>;  // The tablespace, and the number.
  std::map<FileId, std::string> wanted;
  for (const std::string& path : paths) wanted[{TablespaceOf(path), LastNumberIn(path)}] = path;
  std::map<uint32_t, uint32_t> mapped = MappedFiles(*view.folder, home);
  mapped.merge(MappedFiles(*view.folder, "global"));

  std::map<std::string, ClassRow> rows;
  ForEachClassRow(view, home, [&](const ClassRow& row) {
    const auto by_map = mapped.find(row.oid);
    const auto path =
        wanted.find({row.tablespace != 0 ? row.tablespace : TablespaceOf(home),
                     row.file == 0 && by_map != mapped.end() ? by_map->second : row.file});
    if (path != wanted.end()) KeepLikeliest(rows, path->second, row);
  });
  std::set<uint32_t> oids;
  for (const auto& [path, row] : rows) oids.insert(row.oid);
  std::map<uint32_t, ClassRow> owners;
  ForEachClassRow(view, home, [&](const ClassRow& row) {
    if (oids.contains(row.toast)) KeepLikeliest(owners, row.toast, row);
  });
  NamesByOid schemas(view);
  ForEachRowOfCatalog(view, home, kPgNamespaceOid, std::ref(schemas));

  for (const auto& [path, row] : rows) {
    RelationName& name = names[path];
    name = {name.database, schemas.Find(row.schema), row.name, {}, row.oid, home};
    if (const auto owner = owners.find(row.oid); owner != owners.end()) {
      name.toast_of =
          RelationName{{}, schemas.Find(owner->second.schema), owner->second.name}.Quoted();
    }
  }
}

std::string QuotedIdentifier(const std::string& name) {
  std::string quoted = "\"";
  for (const char letter : name) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + "\"";
}

}  // namespace

void ForEachCatalogRow(Directory& data, const std::string& folder, uint32_t oid,
                       const std::function<void(const HeapRow&)>& take) {
  const std::map<uint32_t, uint32_t> files = MappedFiles(data, folder);
  if (files.contains(oid))
    ForEachRowOfFiles(data, fmt::format("{}/{}", folder, files.at(oid)), take);
}

// VACUUM leaves the old file empty, and a checkpoint then removes it.
void ForEachRowOfCatalog(const ClusterView& view, const std::string& home, uint32_t oid,
                         const std::function<void(const HeapRow&)>& take) {
  std::map<uint32_t, ClassRow> rows;
  ForEachClassRow(view, home, [&](const ClassRow& row) {
    if (row.oid != oid) return;
    const std::string path = fmt::format("{}/{}", home, row.file);
    if (!ReadIfPossible(*view.folder, path, 0, 1).empty()) KeepLikeliest(rows, oid, row);
  });
  if (!rows.empty())
    ForEachRowOfFiles(*view.folder, fmt::format("{}/{}", home, rows[oid].file), take);
}

std::string NameAt(ByteView columns, size_t at) {
  const ByteView name = columns.substr(at, kNameTypeBytes);
  return std::string(name.substr(0, name.find('\0')));
}

std::pair<int, int64_t> RankOfVersion(const HeapRow& row, const ControlFile& control) {
  const bool is_dead = row.InsertIsKnownToHaveFailed() || row.CommittedDeleter();
  return {is_dead              ? 0
          : row.MayBeDeleted() ? 1
                               : 2,
          row.Inserter() ? Distance(control.next_xid, row.xmin) : INT64_MIN};
}

std::string RelationName::Quoted() const {
  if (!name) return "";
  return (schema ? QuotedIdentifier(*schema) + "." : "") + QuotedIdentifier(*name);
}

std::map<std::string, RelationName> NameRelations(const ClusterView& view,
                                                  const std::set<std::string>& paths) {
  std::map<std::string, RelationName> names;
  if (paths.empty()) return names;
  // In other tablespaces than its own, a database has only tables.
  std::map<uint32_t, std::string> homes;
  for (const std::string& folder : DatabaseFolders(*view.folder, view.data.version)) {
    if (!MappedFiles(*view.folder, folder).empty()) homes[LastNumberIn(folder)] = folder;
  }
  NamesByOid databases(view);
  ForEachCatalogRow(*view.folder, "global", kPgDatabaseOid, std::ref(databases));

  std::map<std::string, std::vector<std::string>> by_home;
  for (const std::string& path : paths) {
    const bool is_shared = TablespaceOf(path) == kSharedTablespace;
    const uint32_t database = LastNumberIn(FolderOfPath(path));
    names[path].database = is_shared ? std::nullopt : databases.Find(database);
    const auto home = is_shared ? homes.begin() : homes.find(database);
    if (home != homes.end()) by_home[home->second].push_back(path);
  }
  for (const auto& [home, its_paths] : by_home) NameInDatabase(view, home, its_paths, names);
  return names;
}

}  // namespace clogfs
