#include "clogengine/audit/evidence/named_sources.h"

#include <fmt/format.h>

#include <filesystem>
#include <set>

#include "clogengine/audit/cluster/native_survey.h"
#include "clogengine/base/encoding.h"
#include "clogengine/base/problem.h"
#include "clogengine/pg/wal/wal_layout.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

constexpr size_t kMostSourcePaths = 100;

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
  throw UnusableSource(path, fmt::format("clogfs {}: {}", problem.what(), problem.detail()),
                       "Name a whole data directory, unpacked.");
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

void AddPath(const ClusterView& view, const std::string& path, NamedSources& sources) {
  if (std::filesystem::equivalent(path, view.data.path)) {
    throw UnusableSource(path, "It is the data directory itself.",
                         "Leave it out. The cluster's own WAL and rows are always read.");
  }
  std::shared_ptr<Directory> folder = OpenLinuxDirectory(path);
  if (!folder->Stat("PG_VERSION")) {
    sources.archives.push_back({path, OpenWalFolder(*folder, "."), NamedArchive::Kind::kFolder});
    return RequireSegments(path, *folder, *sources.archives.back().archive);
  }
  sources.backups.push_back(OpenBackup(view, path, folder));
  if (!sources.backups.back().why_foreign.empty()) return;
  const std::string wal = wal::Folder(view.data.version);
  if (folder->Stat(wal + "/.")) folder->List(wal + "/.");  // It must not be closed to us.
  sources.archives.push_back(
      {path + "/" + wal, OpenWalFolder(*folder, wal), NamedArchive::Kind::kOfADataDirectory});
  if (const Backup& backup = sources.backups.back(); !backup.shut_down)
    sources.archives.back().ends_after = backup.control.checkpoint;
}

// One that the server has yet to fill may be an old one under a new name.
bool IsAnotherSegment(File& file, const std::string& name, const ControlFile& control) {
  const WalLocation start = wal::StartOf(name, control.wal_segment_bytes);
  return start <= control.redo &&
         GetAt<uint64_t>(file.Read(wal::kPageAddressAt, sizeof(uint64_t)), 0) != start;
}

}  // namespace

std::vector<std::string> ArchivedSegments(const ClusterView& view) {
  std::set<std::string> names;
  for (const auto& [name, inode, type] :
       ListIfPossible(*view.folder, wal::Folder(view.data.version) + "/archive_status")) {
    if (name.size() == 29 && name.ends_with(".done")) names.insert(name.substr(0, 24));
  }
  if (names.empty()) return {};
  return {*names.rbegin(), *names.begin()};
}

std::string NamedSources::WhyUseless(const NamedArchive& one, const ClusterView& view) const {
  const bool is_command = one.kind == NamedArchive::Kind::kCommand;
  std::vector<std::string> names =
      is_command ? ArchivedSegments(view) : one.archive->SegmentNames();
  if (is_command) {
    const WalLocation redo = view.control.redo;
    names.push_back(wal::SegmentName(view.control.timeline, redo, view.control.wal_segment_bytes));
    if (!command->first_delivered().empty())
      names.insert(names.begin(), command->first_delivered());
  }
  std::string why = "It has none.";
  for (const std::string& name : names) {
    try {
      const std::shared_ptr<File> file = one.archive->Open(name);
      if (!file) continue;
      const Bytes id = file->Read(wal::kSystemIdAt, sizeof(uint64_t));
      if (id.size() == sizeof(uint64_t) && GetAt<uint64_t>(id, 0) == view.control.system_id)
        return is_command && IsAnotherSegment(*file, name, view.control)
                   ? fmt::format("For {} it gave another segment.", name)
                   : "";
      why = fmt::format("Its {} is of another cluster, or is no plain WAL.", name);
    } catch (const std::system_error& error) {
      why = fmt::format("Its {} cannot be read: {}.", name, error.code().message());
    }
  }
  if (is_command && command->first_delivered().empty()) why = command->first_refusal();
  return why;
}

NamedSources OpenSources(const ClusterView& view, const SourceOptions& options) {
  if (options.paths.size() > kMostSourcePaths) {
    throw Problem(fmt::format("--from may be given {} times at most", kMostSourcePaths), "", "",
                  Problem::Kind::kUsage);
  }
  const std::string own = wal::Folder(view.data.version);
  NamedSources sources{{{own, OpenWalFolder(*view.folder, own)}}};
  std::set<std::string> seen;
  for (const std::string& given : options.paths) {
    try {
      const std::string path = std::filesystem::canonical(given);
      if (seen.insert(path).second) AddPath(view, path, sources);
    } catch (const std::system_error& error) {
      const bool denied = error.code() == std::errc::permission_denied;
      throw UnusableSource(
          given, error.code().message() + ".",
          denied ? HintFor(error.code())
                 : "Name a standby's data directory, an unpacked backup or a folder of WAL.");
    }
  }
  if (options.restore_command.empty()) return sources;
  RequireRestoreCommand(options.restore_command);
  sources.command = std::make_shared<RestoreCommand>(options.restore_command, view.data.path,
                                                     options.restore_timeout);
  sources.archives.push_back(
      {"the restore command", sources.command, NamedArchive::Kind::kCommand});
  return sources;
}

}  // namespace clogfs
