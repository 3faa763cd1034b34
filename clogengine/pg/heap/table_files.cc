#include "clogengine/pg/heap/table_files.h"

#include <fmt/format.h>

#include <map>
#include <set>
#include <utility>

#include "clogengine/base/encoding.h"
#include "clogengine/base/numbers.h"
#include "clogengine/pg/heap/page_checksum.h"

namespace clogfs {
namespace {

constexpr uint64_t kTableReadBytes = 32 * kPageBytes;

bool IsNumber(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

struct MainFork {
  std::string stem;
  std::string name;
  uint32_t number = 0;
  bool logged = true;
};

std::vector<MainFork> MainForksAmong(std::vector<DirectoryEntry> entries) {
  std::set<std::string> names;
  for (DirectoryEntry& entry : entries) names.insert(std::move(entry.name));
  std::vector<MainFork> forks;
  for (const std::string& name : names) {
    const std::string stem = name.substr(0, name.find('.'));
    const auto number = stem == name ? 0 : ParseNumber<uint16_t>(name.substr(stem.size() + 1));
    if (!IsNumber(stem) || !number) continue;
    forks.push_back({stem, name, *number, !names.contains(stem + "_init")});
  }
  return forks;
}

std::string FileOfRelation(const std::string& path, uint32_t number) {
  return number == 0 ? path : fmt::format("{}.{}", path, number);
}

}  // namespace

std::vector<DirectoryEntry> ListIfPossible(Directory& data, const std::string& folder) {
  try {
    return data.List(folder + "/.");
  } catch (const std::system_error&) {
    return {};
  }
}

Bytes ReadIfPossible(Directory& data, const std::string& path, uint64_t offset, size_t size) {
  try {
    return data.Open(path, Access::kRead)->Read(offset, size);
  } catch (const std::system_error&) {
    return {};
  }
}

std::vector<std::string> DatabaseFolders(Directory& data, PostgresVersion version) {
  std::vector<std::string> parents = {"base"};
  for (const DirectoryEntry& link : ListIfPossible(data, "pg_tblspc")) {
    const std::string tablespace = "pg_tblspc/" + link.name;
    for (const DirectoryEntry& entry : ListIfPossible(data, tablespace)) {
      if (entry.name.starts_with("PG_" + version.Name() + "_")) {
        parents.push_back(tablespace + "/" + entry.name);
      }
    }
  }
  std::vector<std::string> folders;
  for (const std::string& parent : parents) {
    for (const DirectoryEntry& entry : ListIfPossible(data, parent)) {
      if (IsNumber(entry.name)) folders.push_back(parent + "/" + entry.name);
    }
  }
  return folders;
}

std::vector<std::string> RelationFiles(Directory& data, PostgresVersion version,
                                       Deadline deadline) {
  std::vector<std::string> folders = DatabaseFolders(data, version);
  folders.insert(folders.begin(), "global");
  std::multimap<uint64_t, std::string> by_size;
  for (size_t i = 0; i < folders.size() && !HasPassed(deadline); ++i) {
    for (const MainFork& fork : MainForksAmong(ListIfPossible(data, folders[i]))) {
      if (HasPassed(deadline)) break;
      // An unlogged table can have a hint for a commit that a crash then lost.
      if (!fork.logged) continue;
      std::string path = folders[i] + "/" + fork.name;
      try {
        const uint64_t size = data.SizeOf(path).value_or(0);
        if (size > 0) by_size.emplace(size, std::move(path));
      } catch (const std::system_error&) {
        continue;
      }
    }
  }
  std::vector<std::string> paths;
  paths.reserve(by_size.size());
  for (auto& [size, path] : by_size) paths.push_back(std::move(path));
  return paths;
}

void ForEachRow(Directory& data, const std::string& path,
                const std::function<void(const HeapRow&)>& take,
                const std::function<bool()>& go_on) {
  try {
    const std::unique_ptr<File> file = data.Open(path, Access::kRead);
    const uint64_t size = file->Stat().st_size;
    for (uint64_t offset = 0; offset < size && go_on(); offset += kTableReadBytes) {
      const Bytes pages = file->Read(offset, std::min(kTableReadBytes, size - offset));
      for (PageNumber page = 0; page < PagesIn(pages.size()); ++page) {
        HeapPage(PageOf(pages, page)).ForEachRow(take);
      }
    }
  } catch (const std::system_error&) {
    return;
  }
}

TableScan::TableScan(const ClusterView& view, PassedOverList& passed_over, Meter meter)
    : view_(view),
      passed_over_(passed_over),
      meter_(std::move(meter)),
      blocks_per_file_(std::max<uint32_t>(view.control.blocks_per_table_file, 1)) {
  const std::vector<std::string> folders = DatabaseFolders(*view.folder, view.data.version);
  const auto require = [&](const std::string& parent) {
    const auto is_inside = [&](const std::string& one) { return one.starts_with(parent + "/"); };
    if (std::ranges::any_of(folders, is_inside)) return;
    try {
      view.folder->List(parent + "/.");
    } catch (const std::system_error& error) {
      NoteUnreadable(parent, error);
    }
  };
  require("base");
  for (const DirectoryEntry& link : ListIfPossible(*view.folder, "pg_tblspc")) {
    if (IsNumber(link.name)) require("pg_tblspc/" + link.name);
  }
  for (const std::string& folder : folders) ListFolder(folder);
  if (relations_.empty() && std::exchange(complete_, false)) {
    passed_over_.Add({"base", "\"base\" holds no table"});
  }
  ListFolder("global");
}

void TableScan::ListFolder(const std::string& folder) try {
  const bool keeps_unlogged = view_.server_runs || view_.control.state == ClusterState::kShutDown;
  const std::unique_ptr<Directory> files = view_.folder->OpenDirectory(folder + "/.");
  for (const MainFork& fork : MainForksAmong(files->List("."))) {
    const uint64_t bytes = files->SizeOf(fork.name).value_or(0);
    if (bytes == 0 || (!fork.logged && !keeps_unlogged)) continue;
    // A dot sorts before any digit, so a relation's files come together.
    const std::string path = folder + "/" + fork.stem;
    if (relations_.empty() || relations_.back().path != path) relations_.push_back({path});
    relations_.back().last_file = std::max(relations_.back().last_file, fork.number);
    relations_.back().bytes += bytes;
    total_bytes_ += bytes;
  }
} catch (const std::system_error& error) {
  if (!view_.server_runs || error.code().value() != ENOENT) NoteUnreadable(folder, error);
}

void TableScan::ForEachPage(const Relation& relation, const PageTaker& take) {
  const uint64_t before = bytes_done_;
  for (uint32_t number = 0; number <= relation.last_file; ++number) {
    const std::string path = FileOfRelation(relation.path, number);
    try {
      if (!ScanFile(path, number * blocks_per_file_, take)) break;
    } catch (const std::system_error& error) {
      if (!view_.server_runs || error.code().value() != ENOENT) NoteUnreadable(path, error);
    }
  }
  bytes_done_ = (before + relation.bytes) % total_bytes_;
}

bool TableScan::ScanFile(const std::string& path, uint32_t first_block, const PageTaker& take) {
  const std::unique_ptr<File> file = view_.folder->Open(path, Access::kRead);
  const uint64_t size = file->Stat().st_size;
  bool has_rows = first_block != 0;
  int other_pages = 0;
  for (uint64_t offset = 0; offset < size; offset += kTableReadBytes) {
    const Bytes pages = file->Read(offset, std::min(kTableReadBytes, size - offset));
    for (PageNumber index = 0; index < PagesIn(pages.size()); ++index) {
      const uint32_t block = first_block + offset / kPageBytes + index;
      ByteView page = PageOf(pages, index);
      Bytes again;
      if (!IsSound(page, block)) {
        // A read can race the server's write.
        page = again = file->Read(offset + index * kPageBytes, kPageBytes);
        if (view_.server_runs && page.size() < kPageBytes) continue;
        if (!IsSound(page, block)) {
          passed_over_.Add({path, fmt::format("block {} of {:?} is torn or damaged", block, path)});
          continue;
        }
      }
      const PageKind kind = KindOfPage(page);
      other_pages += kind == PageKind::kOther;
      has_rows |= kind == PageKind::kHeap;
      if (kind == PageKind::kHeap) take(block, page);
    }
    bytes_done_ += pages.size();
    if (meter_) meter_("tables", std::min(bytes_done_, total_bytes_), total_bytes_);
    if (!has_rows && other_pages > 1) return false;
  }
  return true;
}

bool TableScan::IsSound(ByteView page, uint32_t block) const {
  const PageKind kind = KindOfPage(page);
  if (kind == PageKind::kNew || kind == PageKind::kDamaged) return kind == PageKind::kNew;
  return !view_.control.has_data_checksums ||
         GetAt<uint16_t>(page, kPageChecksumAt) == PageChecksum(page, block);
}

std::pair<std::string, uint64_t> TableScan::PlaceOf(const std::string& path, uint32_t block) const {
  return {FileOfRelation(path, block / blocks_per_file_), block % blocks_per_file_ * kPageBytes};
}

Bytes TableScan::ReadPage(const std::string& path, uint32_t block) {
  const auto [file, offset] = PlaceOf(path, block);
  const Bytes page = ReadIfPossible(*view_.folder, file, offset, kPageBytes);
  return IsSound(page, block) ? page : Bytes();
}

void TableScan::NoteUnreadable(const std::string& path, const std::system_error& error) {
  complete_ = false;
  passed_over_.Add({path, fmt::format("{:?} cannot be read: {}", path, error.code().message())});
}

}  // namespace clogfs
