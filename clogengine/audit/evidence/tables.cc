#include "clogengine/audit/evidence/tables.h"

#include <fmt/format.h>

#include "clogengine/base/numbers.h"

namespace clogfs {
namespace {

constexpr uint64_t kStretchBytes = 8 * kMiB;

std::string QuotedIdentifier(const std::string& name) {
  std::string quoted = "\"";
  for (const char letter : name) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + "\"";
}

// 0 for a folder or a map.
uint32_t NumberOf(const std::string& path) {
  return LeadingNumber<uint32_t>(path.substr(path.rfind('/') + 1));
}

template <typename Value>
std::optional<Value> Lookup(const std::map<uint32_t, Value>& all, uint32_t oid) {
  const auto found = all.find(oid);
  return found == all.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

std::string TableName::Quoted() const {
  if (!name) return "";
  return (schema ? QuotedIdentifier(*schema) + "." : "") + QuotedIdentifier(*name);
}

std::string Table::Text() const {
  std::string text = name.name ? name.Quoted() : fmt::format("the file {:?}", file);
  if (name.toast_of) text += fmt::format(" (the long values of {})", *name.toast_of);
  // A name may hold anything, even a line break.
  std::ranges::replace_if(
      text, [](unsigned char c) { return std::iscntrl(c) != 0; }, '?');
  return name.database ? fmt::format("{} in the database {:?}", text, *name.database) : text;
}

Tables::Tables(const ClusterView& view, const Bounds& bounds, const OutcomeSource& outcome_of,
               ReplayTest awaits_replay, const Budget& budget, Coverage& coverage)
    : bounds_(bounds),
      data_(*view.folder),
      awaits_replay_(std::move(awaits_replay)),
      budget_(budget),
      coverage_(coverage),
      files_(data_, view.control),
      catalogs_(data_, view.data.version, view.control, outcome_of) {
  ListFolder("global", 0);
  ListParent("base", {});
  for (const DirectoryEntry& link : ListIfPossible(data_, "pg_tblspc")) {
    const std::optional<uint32_t> oid = ParseNumber<uint32_t>(link.name);
    if (oid) ListParent(catalogs_.FolderOfTablespace(*oid), {0, *oid});
  }

  const auto databases = catalogs_.Databases();
  if (!databases.whole) MissCatalog(catalogs_.FileOf("global", kPgDatabaseOid), 0, "the databases");
  std::set<uint32_t> read_whole;
  for (const auto& [oid, database] : databases) {
    if (!budget_.IsSpent() && AddListed(database, read_whole.empty())) read_whole.insert({0, oid});
  }
  for (const auto& [path, fork] : unclaimed_) {
    const uint32_t database = fork.id.database;
    const bool is_orphan =
        bounds.shut_down && (read_whole.contains(database) ||
                             (databases.whole && database != 0 && !databases.contains(database)));
    Table table{path, fork.id, 0, fork.logged};
    for (const auto& [number, size] : fork.sizes) table.bytes += size;
    if (is_orphan || table.bytes == 0 || (!fork.logged && !keeps_unlogged_)) continue;
    if (databases.contains(database)) table.name.database = databases.at(database).name;
    tables_.push_back(table);
    ++coverage_.tables;
  }
  unclaimed_.clear();
  std::ranges::stable_sort(tables_, {}, &Table::bytes);
  for (const Table& table : tables_) total_bytes_ += table.bytes;
}

void Tables::Miss(Unseen::Cause cause, const FileChange& place, const std::string& file,
                  const std::string& message) {
  if (!awaits_replay_(place)) return coverage_.Add({cause, file, message});
  coverage_.Add(
      {Unseen::kUncheckedTable, file, message + ", though the WAL may explain that", cause});
}

void Tables::Miss(const std::system_error& error, const FileChange& place,
                  const std::string& file) {
  if (error.code().value() == ENOENT)
    return Miss(Unseen::kMissingTable, place, file, fmt::format("{:?} is missing", file));
  coverage_.Add({Unseen::kUnreadableTable, file,
                 fmt::format("{:?} cannot be read: {}", file, error.code().message())});
}

void Tables::MissCatalog(const std::string& file, uint32_t database, const std::string& what) {
  const bool is_absent = file.ends_with('/') || !data_.Stat(file);
  Miss(is_absent ? Unseen::kMissingTable : Unseen::kUnreadableTable, {database, NumberOf(file)},
       file,
       fmt::format("{:?} is {}, so {} are not known", file,
                   is_absent ? "missing" : "damaged or incomplete", what));
}

void Tables::ListParent(const std::string& parent, const FileChange& id) try {
  for (const DirectoryEntry& entry : data_.List(parent + "/.")) {
    const std::optional<uint32_t> database = ParseNumber<uint32_t>(entry.name);
    if (database && !budget_.IsSpent()) ListFolder(parent + "/" + entry.name, *database);
  }
} catch (const std::system_error& error) {
  if (id.file == 0 || error.code().value() != ENOENT) return Miss(error, id, parent);
  Miss(
      Unseen::kMissingTable, id, parent,
      fmt::format("the tablespace \"pg_tblspc/{}\" is missing: there is no {:?}", id.file, parent));
}

void Tables::ListFolder(const std::string& folder, uint32_t database) try {
  const std::unique_ptr<Directory> files = data_.OpenDirectory(folder + "/.");
  for (const auto& [name, inode, type] : files->List(".")) {
    const std::string stem = name.substr(0, name.find_first_of("._"));
    const std::string suffix = name.substr(stem.size());
    const std::optional<uint32_t> file = ParseNumber<uint32_t>(stem);
    const auto number = suffix.empty() ? 0 : ParseNumber<uint32_t>(suffix.substr(1));
    if (!file || !(suffix == "_init" || (number && !suffix.starts_with('_')))) continue;
    Fork& fork = unclaimed_[folder + "/" + stem];
    fork.id = {database, *file};
    fork.logged &= number.has_value();
    if (const auto size = number ? files->SizeOf(name) : std::nullopt) fork.sizes[*number] = *size;
  }
} catch (const std::system_error& error) {
  Miss(error, {database}, folder);
}

// Returns whether its pg_class was read whole. Every database's has the shared catalogs too.
bool Tables::AddListed(const Database& database, bool with_shared) {
  const auto relations = catalogs_.Relations(database);
  const bool exists = !ListIfPossible(data_, database.folder).empty();
  if (!relations.whole &&
      (database.rank.first == Liveness::kLive || (exists && bounds_.shut_down))) {
    MissCatalog(exists ? catalogs_.FileOf(database.folder, kPgClassOid) : database.folder + "/",
                database.oid, fmt::format("the tables of the database {:?}", database.name));
  }
  const std::map<uint32_t, std::string> schemas = catalogs_.Schemas(database.folder);
  const std::map<uint32_t, std::string> foreign_methods =
      catalogs_.version() < kPostgres12 ? std::map<uint32_t, std::string>()
                                        : catalogs_.ForeignAccessMethods(database.folder);
  std::map<uint32_t, std::string> toast_owners;
  for (const auto& [path, one] : relations) {
    if (one.toast != 0)
      toast_owners[one.toast] = TableName{{}, Lookup(schemas, one.schema), one.name}.Quoted();
  }
  for (const auto& [path, one] : relations) {
    const bool is_shared = path.starts_with("global/");
    if (one.HasRows() && (one.logged || keeps_unlogged_) && (with_shared || !is_shared)) {
      Add({.file = path,
           .id = {is_shared ? 0 : database.oid, NumberOf(path)},
           .logged = one.logged,
           .name = {is_shared ? std::nullopt : std::optional(database.name),
                    Lookup(schemas, one.schema), one.name, Lookup(toast_owners, one.oid)},
           .oid = one.oid,
           .home = database.folder,
           .horizon = one.rank.first == Liveness::kLive ? one.horizon : Horizon(),
           .had_rows = one.rank.first == Liveness::kLive && one.logged && one.had_rows,
           .has_toast = one.toast != 0},
          one, Lookup(foreign_methods, one.access_method).value_or(""));
    }
    unclaimed_.erase(path);
  }
  return relations.whole;
}

void Tables::Add(Table table, const Relation& relation, const std::string& access_method) {
  const std::map<uint32_t, uint64_t>& sizes = unclaimed_[table.file].sizes;
  const bool is_live = relation.rank.first == Liveness::kLive;
  if (sizes.empty() && !is_live) return;
  ++coverage_.tables;
  if (!access_method.empty()) {
    return coverage_.Add({Unseen::kUncheckedTable, table.file,
                          fmt::format("{} is of the access method {:?}, which clogfs cannot read",
                                      table.Text(), access_method)});
  }
  // Each file is full before the next has anything.
  for (const auto& [number, size] : sizes) {
    if (size > 0 && table.bytes != number * files_.file_bytes()) break;
    table.bytes += size;
  }
  const auto is_cut_off = [&](const auto& file) {
    return file.second > 0 && file.first * files_.file_bytes() > table.bytes;
  };
  const uint32_t last_file = table.bytes / files_.file_bytes();
  const bool is_short = is_live && table.logged && table.bytes / kPageBytes < relation.pages;
  if (!sizes.contains(0) || (is_short && !sizes.contains(last_file)) ||
      std::ranges::any_of(sizes, is_cut_off)) {
    const std::string file = files_.PlaceOf(table.file, table.bytes / kPageBytes).first;
    Miss(Unseen::kMissingTable, table.id, file,
         fmt::format("{:?}, a file of {}, is missing{}", file, table.Text(),
                     sizes.empty() ? "" : " or cut short"));
    read_.insert(table.file);  // It does not count as read, whatever is left of it.
  } else if (is_short && !awaits_replay_(table.id)) {
    // A crash within VACUUM leaves the same.
    coverage_.Add({Unseen::kUncheckedTable, table.file,
                   fmt::format("{} has {} pages, and had {} at its last VACUUM or ANALYZE",
                               table.Text(), table.bytes / kPageBytes, relation.pages)});
    read_.insert(table.file);
  }
  if (table.bytes > 0) return tables_.push_back(std::move(table));
  coverage_.tables_read += !read_.contains(table.file);
  empty_ones_.push_back(std::move(table));
}

void Tables::Reading::Add(const Reading& later) {
  if (index_at || error) return;
  for (size_t kind = 0; kind < bad.size(); ++kind) {
    if (bad.at(kind).second == 0) bad.at(kind).first = later.bad.at(kind).first;
    bad.at(kind).second += later.bad.at(kind).second;
  }
  if (!has_rows) index_at = later.index_at;
  if (has_rows && later.index_at && bad[0].second++ == 0) bad[0].first = *later.index_at;
  blank += later.blank;
  has_rows |= later.has_rows;
  error = later.error;
}

Tables::Reading Tables::Read(const Stretch& stretch, const PageTaker& take) const {
  const Table& table = *stretch.table;
  Reading found;
  const auto take_page = [&](uint32_t block, ByteView page, PageKind kind) {
    found.has_rows |= kind == PageKind::kHeap;
    found.blank += kind == PageKind::kNew;
    if (kind == PageKind::kNew || (kind == PageKind::kHeap && take(block, page))) return true;
    if (kind == PageKind::kOther && !table.IsListed() && !found.has_rows) {
      found.index_at = block;
      return false;
    }
    auto& [first, count] = found.bad.at(AwaitsReplay(table, block));
    if (count++ == 0) first = block;
    return true;
  };
  try {
    files_.ForEachPage(table.file, take_page, stretch.first, stretch.end);
  } catch (const std::system_error& error) {
    found.error = error;
  }
  return found;
}

// The last goes on to the table's end, wherever that now is.
Tables::Stretch Tables::StretchOf(const Table& table, uint32_t first) {
  const uint64_t end = uint64_t{first} + kStretchBytes / kPageBytes;
  return {&table, first, end * kPageBytes < table.bytes ? static_cast<uint32_t>(end) : UINT32_MAX};
}

std::vector<std::vector<Tables::Stretch>> Tables::TasksFrom(size_t first) const {
  constexpr uint64_t kCostOfAFile = 64 * kKiB;
  std::vector<std::vector<Stretch>> tasks;
  uint64_t bytes = kStretchBytes;
  for (const Table& table : std::span(tables_).subspan(first)) {
    for (uint32_t block = 0; block != UINT32_MAX; block = tasks.back().back().end) {
      const uint64_t cost = std::min(table.bytes + kCostOfAFile, kStretchBytes);
      if (bytes + cost > kStretchBytes) tasks.emplace_back();
      bytes = (tasks.back().empty() ? 0 : bytes) + cost;
      tasks.back().push_back(StretchOf(table, block));
    }
  }
  return tasks;
}

bool Tables::GoesOn(const std::function<bool()>& has_enough) {
  budget_.Show("tables", bytes_done_ % total_bytes_, total_bytes_);
  return !budget_.IsSpent() && !(has_enough && has_enough());
}

bool Tables::ForEachPage(const Table& table, const PageTaker& take,
                         const std::function<bool()>& has_enough) {
  Reading reading;
  uint32_t block = 0;
  while (block != UINT32_MAX && GoesOn(has_enough)) {
    const Stretch stretch = StretchOf(table, block);
    reading.Add(Read(stretch, take));
    bytes_done_ += std::min(table.bytes, stretch.end * kPageBytes) - block * kPageBytes;
    block = reading.index_at || reading.error ? UINT32_MAX : stretch.end;
  }
  Conclude(table, reading, block == UINT32_MAX);
  return block == UINT32_MAX;
}

void Tables::Conclude(const Table& table, const Reading& reading, bool is_whole) {
  const auto& [bad, blank, has_rows, index_at, error] = reading;
  if (error) {
    // A server may have dropped it just now.
    if (!bounds_.server_runs || error->code().value() != ENOENT) Miss(*error, table.id, table.file);
    read_.insert(table.file);
  }
  for (const auto& [first, count] : bad) {
    if (count == 0) continue;
    Miss(table.IsListed() ? Unseen::kUnreadableTable : Unseen::kUncheckedTable,
         {table.id.database, table.id.file, first}, table.file,
         fmt::format("block {} of {}{} is torn, damaged or encrypted{}", first,
                     table.IsListed() ? fmt::format("{:?}, which is ", table.file) : "",
                     table.Text() + (table.IsListed() ? "," : ""),
                     count > 1 ? fmt::format(", like {} more", count - 1) : ""));
    read_.insert(table.file);
  }
  if (table.had_rows && blank * kPageBytes == table.bytes) {
    Miss(Unseen::kUnreadableTable, table.id, table.file,
         fmt::format("{:?}, which is {}, has only zeros, and had rows", table.file, table.Text()));
    read_.insert(table.file);
  }
  if (is_whole && read_.insert(table.file).second) {
    ++coverage_.tables_read;
    if (blank > 0) coverage_.with_blank_pages.push_back(table.Text());
  }
}

}  // namespace clogfs
