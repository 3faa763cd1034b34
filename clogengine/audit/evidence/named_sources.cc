#include "clogengine/audit/evidence/named_sources.h"

#include <fmt/format.h>

#include <filesystem>
#include <set>

#include "clogengine/audit/cluster/native_survey.h"
#include "clogengine/base/problem.h"
#include "clogengine/pg/wal/wal_layout.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

constexpr size_t kMostOutsidePaths = 100;

Problem UnusableSource(const std::string& path, const std::string& detail,
                       const std::string& hint) {
  return Problem(fmt::format("cannot use {:?} as a source", path), detail, hint,
                 Problem::Kind::kUsage);
}

Backup OpenBackup(const ClusterView& view, const std::string& path,
                  std::shared_ptr<Directory> folder) try {
  const DataDirectory data = FindDataDirectory(path);
  Backup backup{path, std::move(folder)};
  backup.control = RequireUsableControlFile(data, ReadControlImage(data, *backup.folder));
  backup.shut_down =
      backup.control.state == ClusterState::kShutDown && !backup.folder->Stat("backup_label");
  if (data.version != view.data.version || backup.control.system_id != view.control.system_id) {
    backup.why_foreign = "It is of another cluster.";
  }
  return backup;
} catch (const Problem& problem) {
  throw UnusableSource(path, problem.detail(), "Name a whole data directory, unpacked.");
}

void RequireSegments(const std::string& path, Directory& folder, WalArchive& archive) {
  const std::vector<std::string> names = archive.SegmentNames();
  const auto is_plain = [](const std::string& name) {
    return name.size() == 24 || name.substr(24) == ".partial";
  };
  if (std::ranges::any_of(names, is_plain)) return;
  const auto is_packed = [](const std::string& name) { return !name.ends_with(".backup"); };
  if (std::ranges::any_of(names, is_packed)) {
    throw UnusableSource(path, "Its WAL segments are compressed, or have other names.",
                         "Use --restore-command, such as 'gunzip < /archive/%f.gz > %p'.");
  }
  // Where pgBackRest, Barman and pg_probackup keep a backup's files.
  for (const char* inner : {"pg_data", "data", "database"}) {
    if (folder.Stat(inner) && folder.Stat(std::string(inner) + "/PG_VERSION")) {
      throw UnusableSource(path, "It has no PG_VERSION file.",
                           fmt::format("Did you mean {:?}?", path + "/" + inner));
    }
  }
  // An archive that is still empty is no mistake.
  if (folder.List(".").empty()) return;
  throw UnusableSource(
      path, "It has neither a PG_VERSION file nor any WAL segment.",
      "Unpack a backup first. For a backup tool's archive, use --restore-command.");
}

void AddPath(const ClusterView& view, const std::string& path, Outside& outside) {
  if (std::filesystem::equivalent(path, view.data.path)) {
    throw UnusableSource(path, "It is the data directory itself.",
                         "Leave it out. The cluster's own WAL and rows are always read.");
  }
  std::shared_ptr<Directory> folder = OpenLinuxDirectory(path);
  if (!folder->Stat("PG_VERSION")) {
    outside.archives.push_back({path, OpenWalFolder(*folder, ".")});
    return RequireSegments(path, *folder, *outside.archives.back().archive);
  }
  outside.backups.push_back(OpenBackup(view, path, folder));
  if (!outside.backups.back().why_foreign.empty()) return;
  const std::string wal = wal::Folder(view.data.version);
  outside.archives.push_back({path + "/" + wal, OpenWalFolder(*folder, wal)});
}

}  // namespace

Outside OpenOutside(const ClusterView& view, const OutsideWishes& wishes) {
  if (wishes.paths.size() > kMostOutsidePaths) {
    throw Problem(fmt::format("--from may be given {} times at most", kMostOutsidePaths), "", "",
                  Problem::Kind::kUsage);
  }
  const std::string own = wal::Folder(view.data.version);
  Outside outside{{{own, OpenWalFolder(*view.folder, own)}}};
  std::set<std::string> seen;
  for (const std::string& given : wishes.paths) {
    try {
      const std::string path = std::filesystem::canonical(given);
      if (seen.insert(path).second) AddPath(view, path, outside);
    } catch (const std::system_error& error) {
      const bool denied = error.code() == std::errc::permission_denied;
      throw UnusableSource(
          given, error.code().message() + ".",
          denied ? HintFor(error.code())
                 : "Name a standby's data directory, an unpacked backup or a folder of WAL.");
    }
  }
  if (wishes.restore_command.empty()) return outside;
  RequireRestoreCommand(wishes.restore_command);
  outside.command = std::make_shared<RestoreCommand>(wishes.restore_command, view.data.path);
  outside.archives.push_back({"the restore command", outside.command, false});
  return outside;
}

}  // namespace clogfs
