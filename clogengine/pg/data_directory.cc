#include "clogengine/pg/data_directory.h"

#include <fmt/format.h>
#include <pwd.h>

#include <cstring>
#include <filesystem>
#include <sstream>

#include "clogengine/base/problem.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

constexpr const char* kWhereToLook =
    "Name the folder that holds PG_VERSION. \"SHOW data_directory\" in psql prints it.";
// A folder with more entries than this is not searched for a suggestion.
constexpr int kMostNeighbours = 100;

Problem Unusable(const std::string& path, const std::string& detail, const std::string& hint) {
  return Problem(fmt::format("cannot use {:?} as a data directory", path), detail, hint,
                 Problem::Kind::kNoDataDirectory);
}

std::optional<PostgresVersion> SupportedVersion(const std::string& name) {
  for (PostgresVersion version = kPostgres94; version <= kPostgres19;) {
    if (version.Name() == name) return version;
    version.number += version < kPostgres96 ? 1 : 100 - version.number % 100;
  }
  return std::nullopt;
}

bool LooksLikeData(const std::filesystem::path& folder) {
  std::error_code unreadable;
  return exists(folder / "PG_VERSION", unreadable) && exists(folder / "global", unreadable);
}

// People name a folder inside the data directory, or the one above it.
std::string HintNear(const std::filesystem::path& wrong) {
  const auto suggest = [](const std::filesystem::path& folder) {
    return fmt::format("Did you mean {:?}?", folder.native());
  };
  for (auto above = wrong; above.has_relative_path();) {
    above = above.parent_path();
    if (LooksLikeData(above)) return suggest(above);
  }
  std::vector<std::filesystem::path> below;
  std::error_code unreadable;
  std::filesystem::directory_iterator entry(wrong, unreadable);
  for (int seen = 0; entry != end(entry); entry.increment(unreadable)) {
    if (++seen > kMostNeighbours) return kWhereToLook;
    if (LooksLikeData(*entry)) below.push_back(*entry);
  }
  return below.size() == 1 ? suggest(below[0]) : kWhereToLook;
}

DataDirectory Inspect(const std::string& path) {
  const std::unique_ptr<Directory> folder = OpenLinuxDirectory(path);
  if (!folder->Stat("PG_VERSION")) {
    if (!folder->Stat("postgresql.conf")) {
      throw Unusable(path, "It has no PG_VERSION file.", HintNear(path));
    }
    throw Unusable(path, "It holds a cluster's configuration, but has no PG_VERSION file.",
                   "Name the folder that data_directory in postgresql.conf points to. On Debian, "
                   "pg_lsclusters shows it.");
  }
  std::string name;
  std::istringstream(folder->Open("PG_VERSION", Access::kRead)->Read(0, 16)) >> name;
  const std::optional<PostgresVersion> version = SupportedVersion(name);
  if (!version) {
    throw Unusable(path, fmt::format("Its PG_VERSION file names the unknown version {:?}.", name),
                   "This clogfs supports PostgreSQL 9.4 to 19.");
  }
  if (!folder->Stat("global")) throw Unusable(path, "It has no \"global\" folder.", HintNear(path));
  const FileStatus status = folder->Stat(".").value();
  return {path, *version, status.st_uid, status.st_gid};
}

}  // namespace

DataDirectory FindDataDirectory(const std::string& given_path) {
  try {
    return Inspect(std::filesystem::canonical(given_path));
  } catch (const std::system_error& error) {
    const bool denied = error.code() == std::errc::permission_denied;
    // In full, which shows a wrong working directory, or a "~" that no shell expanded.
    std::error_code no_working_directory;
    const std::string full = std::filesystem::absolute(given_path, no_working_directory);
    throw Unusable(full.empty() ? given_path : full, error.code().message() + ".",
                   denied ? "Run clogfs as root or as the data directory's owner." : kWhereToLook);
  }
}

std::string ShellWord(const std::string& text) {
  const auto plain = [](unsigned char c) { return std::isalnum(c) || std::strchr("/._-", c); };
  if (std::ranges::all_of(text, plain)) return text;
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + "'";
}

std::string Invocation(const DataDirectory& data, const std::string& command) {
  return fmt::format("{}clogfs {} -D {}{}", data.call.sudo, command, ShellWord(data.path),
                     data.call.sources);
}

std::string RepairInvocation(const DataDirectory& data) {
  return Invocation(data, "repair") + data.call.repair_options;
}

std::string BareRepairInvocation(const DataDirectory& data) {
  return fmt::format("{}clogfs repair -D {}", data.call.sudo, ShellWord(data.path));
}

std::string ChownCommand(const DataDirectory& data, const std::string& file) {
  // Every segment may need one.
  thread_local std::map<uid_t, std::string> names;
  if (!names.contains(data.owner)) {
    const passwd* user = getpwuid(data.owner);
    names[data.owner] = user != nullptr ? ShellWord(user->pw_name) : "";
  }
  const std::string& name = names[data.owner];
  const std::string owner =
      name.empty() ? fmt::format("{}:{}", data.owner, data.group) : name + ":";
  return fmt::format("chown {} {}", owner, ShellWord(data.PathOf(file)));
}

ControlFile RequireUsableControlFile(const DataDirectory& data, ByteView image) {
  const std::optional<ControlFile> control = ParseControlFile(image, data.version);
  const uint32_t found = ControlVersionIn(image);
  const uint32_t known = KnownControlVersion(data.version);
  // A number that is far off, in an image that does not verify, is more likely to be damage.
  if (found != known && (control || found / 100 == known / 100)) {
    throw Unusable(data.path,
                   fmt::format("{} has version {}. For PostgreSQL {}, this clogfs knows only {}.",
                               kControlFilePath, found, data.version.Name(), known),
                   "It may come from a beta, a fork or a later release. Run the server without "
                   "clogfs, or look for a newer clogfs.");
  }
  if (!control || image.size() > kControlFileBytes) {
    throw Unusable(data.path,
                   fmt::format("{} does not verify as a control file of PostgreSQL {}.",
                               kControlFilePath, data.version.Name()),
                   "Look at it with pg_controldata. It is damaged, or comes from a fork of "
                   "PostgreSQL or from another kind of processor. If it is damaged, do not run "
                   "pg_resetwal: \"" +
                       RepairInvocation(data) + "\" shows how it can be made again.");
  }
  if (control->block_bytes != kPageBytes) {
    throw Unusable(data.path, fmt::format("Its pages have {} bytes.", control->block_bytes),
                   "clogfs supports only PostgreSQL's default page size of 8192 bytes.");
  }
  if (control->pages_per_segment != kPagesPerSegment) {
    throw Unusable(data.path,
                   fmt::format("Its segments have {} pages.", control->pages_per_segment),
                   "clogfs supports only PostgreSQL's default of 32 pages in an SLRU segment.");
  }
  return *control;
}

}  // namespace clogfs
