#include "clogengine/audit/judge/directories.h"

#include <fmt/format.h>

#include "clogengine/pg/wal/wal_layout.h"

namespace clogfs {
namespace {

enum class IfLost { kMakeIt, kServerMakesIt, kRestoreIt };

std::vector<std::pair<std::string, IfLost>> ServerDirectories(PostgresVersion version) {
  std::vector<std::pair<std::string, IfLost>> all = {{"base", IfLost::kRestoreIt},
                                                     {wal::Folder(version), IfLost::kRestoreIt}};
  for (const Slru slru : SlrusOf(version)) {
    all.emplace_back(SlruPath(slru, version), IfLost::kMakeIt);
  }
  for (const char* path : {"pg_dynshmem", "pg_logical/mappings", "pg_logical/snapshots",
                           "pg_notify", "pg_replslot", "pg_serial", "pg_snapshots", "pg_stat",
                           "pg_stat_tmp", "pg_subtrans", "pg_tblspc", "pg_twophase"}) {
    all.emplace_back(path, IfLost::kMakeIt);
  }
  all.emplace_back(wal::Folder(version) + "/archive_status", IfLost::kServerMakesIt);
  if (version >= kPostgres17) all.emplace_back("pg_wal/summaries", IfLost::kServerMakesIt);
  return all;
}

// Empty if it is at the top.
std::string ParentOf(const std::string& path) {
  return path.find('/') == std::string::npos ? "" : path.substr(0, path.find('/'));
}

enum class Presence { kThere, kMissing, kBrokenLink, kOtherFile };

Presence PresenceOf(Directory& folder, const std::string& path) {
  try {
    const std::optional<FileStatus> status = folder.Stat(path);
    if (!status) return Presence::kMissing;
    if (S_ISDIR(status->st_mode)) return Presence::kThere;
    return folder.Stat(path + "/.") ? Presence::kThere : Presence::kBrokenLink;
  } catch (const std::system_error& error) {
    // What keeps us out may well be there.
    return error.code() == std::errc::not_a_directory ? Presence::kOtherFile : Presence::kThere;
  }
}

Finding AboutDirectory(const DataDirectory& data, const std::string& path, Presence presence,
                       IfLost cure) {
  const auto finding = [&](FindingKind kind, const char* matter, const std::string& hint) {
    return Finding{kind, path, fmt::format("{:?} {}", path, matter), hint};
  };
  if (presence == Presence::kBrokenLink) {
    return finding(FindingKind::kMissing, "is a symbolic link to a folder that is not there",
                   "Mount the filesystem that it leads to, or mend the link, and check again.");
  }
  if (presence == Presence::kOtherFile) {
    return finding(FindingKind::kUnreadable, "is not a directory",
                   "Move it away, and check again.");
  }
  constexpr const char* kMatter = "is missing: the whole directory";
  if (cure == IfLost::kRestoreIt) {
    return finding(FindingKind::kMissing, kMatter,
                   "An empty one will not do. Find where it went, or take it from a backup.");
  }
  Finding made = cure == IfLost::kServerMakesIt
                     ? finding(FindingKind::kAbsent, kMatter, "The server makes it when it starts.")
                     : finding(FindingKind::kMissing, kMatter,
                               fmt::format("The server needs it. \"{} --apply\" makes it.",
                                           RepairInvocation(data)));
  made.can_be_made = true;
  return made;
}

}  // namespace

std::vector<Finding> CheckDirectories(const DataDirectory& data, Directory& folder) {
  std::vector<Finding> findings;
  const auto add = [&](const Finding& finding) {
    if (std::ranges::count(findings, finding.file, &Finding::file) == 0)
      findings.push_back(finding);
  };
  for (const auto& [path, cure] : ServerDirectories(data.version)) {
    const std::string parent = ParentOf(path);
    const Presence above = parent.empty() ? Presence::kThere : PresenceOf(folder, parent);
    if (above == Presence::kThere || (above == Presence::kMissing && cure == IfLost::kMakeIt)) {
      const Presence presence = PresenceOf(folder, path);
      if (presence != Presence::kThere) add(AboutDirectory(data, path, presence, cure));
    } else {
      add(AboutDirectory(data, parent, above, IfLost::kRestoreIt));
    }
  }
  return findings;
}

void MakeServerDirectory(Disk& disk, Directory& folder, const std::string& path) {
  const std::string parent = ParentOf(path);
  // They follow the data directory in allowing the group to read, as initdb's do.
  const mode_t mode = S_IRWXU | (folder.Stat(".").value().st_mode & (S_IRGRP | S_IXGRP));
  for (const std::string& name : {parent, path}) {
    if (name.empty() || folder.Stat(name)) continue;
    folder.MakeDirectory(name, mode);
    const auto above = folder.OpenDirectory(name + "/..");
    SyncOrThrow(disk, {{above.get(), SyncTarget::Kind::kDirectory}}, name);
  }
}

}  // namespace clogfs
