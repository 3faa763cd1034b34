#include "clogengine/audit/repair/salvage.h"

#include <fmt/format.h>
#include <unistd.h>

#include "clogengine/audit/cluster/undo_folder.h"
#include "clogengine/base/problem.h"
#include "iosched/linux_disk.h"
#include "rig/process.h"

namespace clogfs {
namespace {

// psql takes off three kinds of quotes in turn: those of its own arguments, which have octal
// escapes, those of a name in SQL, and those of a connection string.
std::string ConnectTo(const std::string& database) {
  std::string inner = "\"dbname='";
  for (const char letter : database) {
    if (letter == '\'' || letter == '\\') inner += '\\';
    inner.append(letter == '"' ? 2 : 1, letter);
  }
  std::string outer;
  for (const unsigned char letter : inner + "'\"") {
    const bool is_plain = letter >= ' ' && letter <= '~' && letter != '\'' && letter != '\\';
    outer += letter == '\'' ? "''"
             : is_plain     ? std::string(1, static_cast<char>(letter))
                            : fmt::format("\\{:03o}", letter);
  }
  return fmt::format("\\connect -reuse-previous=on '{}'\n", outer);
}

}  // namespace

Salvage::Salvage(std::filesystem::path folder, Disk& disk)
    : folder_(std::move(folder)), disk_(disk) {
  std::error_code error;
  if (create_directory(folder_, error)) {
    permissions(folder_, std::filesystem::perms::owner_all);
    const std::shared_ptr<Directory> above = OpenLinuxDirectory(folder_ / "..");
    SyncOrThrow(disk_, {{above.get(), SyncTarget::Kind::kDirectory}}, folder_.native());
  }
  if (!error && access(folder_.c_str(), W_OK | X_OK) != 0)
    error.assign(errno, std::generic_category());
  if (!error) return;
  throw Problem(fmt::format("cannot write to {:?}", folder_.native()),
                error.message() + ". Nothing was changed.",
                "Give --salvage a folder that the cluster's owner may write to.");
}

std::string Salvage::SaveRows(const Table& table, ByteView rows) {
  std::string stem = fmt::format("{}.{}.{}", table.name.database.value_or(""),
                                 table.name.schema.value_or(""), table.name.name.value_or(""));
  std::ranges::replace_if(
      stem, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.'; }, '_');
  return Save(fmt::format("{}.{}", stem, table.oid), "copy", rows);
}

// The names are in their database's encoding, which SQL_ASCII leaves as it is.
std::string Salvage::SaveReindexing(const std::vector<const Table*>& tables) {
  std::string sql =
      "-- Run this with psql -X -f, as a superuser, before clients connect.\n"
      "\\set ON_ERROR_STOP on\n";
  for (std::optional<std::string> database; const Table* table : tables) {
    if (table->name.database != std::exchange(database, table->name.database))
      sql += ConnectTo(database.value()) + "\\encoding SQL_ASCII\n";
    sql += fmt::format("REINDEX TABLE {};\n", table->name.Quoted());
  }
  return Save("after-repair", "sql", sql);
}

// A run that finishes an interrupted one finds the last of the same rows.
std::string Salvage::Save(const std::string& stem, const char* extension, ByteView content) {
  std::string name = fmt::format("{}.{}", stem, extension);
  for (int number = 2; exists(folder_ / name); ++number) {
    if (("\n" + rig::ReadFile(folder_ / name)).ends_with("\n" + Bytes(content)))
      return folder_ / name;
    name = fmt::format("{}.{}.{}", stem, number, extension);
  }
  ReplaceFile(disk_, *OpenLinuxDirectory(folder_), name, content, 0600);
  return folder_ / name;
}

}  // namespace clogfs
