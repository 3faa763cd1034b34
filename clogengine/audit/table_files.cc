#include "clogengine/audit/table_files.h"

#include <map>
#include <set>

namespace clogfs {
namespace {

constexpr uint64_t kTableReadBytes = 32 * kPageBytes;

bool IsNumber(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

// An unlogged table can have a hint for a commit that a crash then lost.
std::vector<std::string> LoggedFilesIn(Directory& data, const std::string& folder) {
  std::set<std::string> names;
  for (DirectoryEntry& entry : ListIfPossible(data, folder)) names.insert(std::move(entry.name));
  std::vector<std::string> paths;
  for (const std::string& name : names) {
    const std::string stem = name.substr(0, name.find('.'));
    const bool is_main_fork =
        IsNumber(stem) && (stem == name || IsNumber(name.substr(stem.size() + 1)));
    if (is_main_fork && !names.contains(stem + "_init")) paths.push_back(folder + "/" + name);
  }
  return paths;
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
    for (std::string& path : LoggedFilesIn(data, folders[i])) {
      if (HasPassed(deadline)) break;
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
        for (const HeapRow& row : RowsOf(PageOf(pages, page))) take(row);
      }
    }
  } catch (const std::system_error&) {
    return;
  }
}

}  // namespace clogfs
