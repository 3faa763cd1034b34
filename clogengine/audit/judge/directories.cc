#include "clogengine/audit/judge/directories.h"

#include <fmt/format.h>

#include <cstring>

#include "clogengine/pg/wal/wal_layout.h"

namespace clogfs {
namespace {

// Each with what its absence is.
std::vector<std::pair<std::string, FindingKind>> ServerDirectories(PostgresVersion version) {
  std::vector<std::pair<std::string, FindingKind>> all = {
      {"base", FindingKind::kLostFolder}, {wal::Folder(version), FindingKind::kLostFolder}};
  for (const Slru slru : SlrusOf(version))
    all.emplace_back(SlruPath(slru, version), FindingKind::kMissingFolder);
  for (const char* path : {"pg_dynshmem", "pg_logical/mappings", "pg_logical/snapshots",
                           "pg_notify", "pg_replslot", "pg_serial", "pg_snapshots", "pg_stat",
                           "pg_stat_tmp", "pg_subtrans", "pg_tblspc", "pg_twophase"}) {
    all.emplace_back(path, FindingKind::kMissingFolder);
  }
  all.emplace_back(wal::Folder(version) + "/archive_status", FindingKind::kAbsentFolder);
  if (version >= kPostgres17) all.emplace_back("pg_wal/summaries", FindingKind::kAbsentFolder);
  return all;
}

// Empty if it is there.
std::optional<FindingKind> FaultOf(Directory& data, const std::string& path,
                                   FindingKind if_absent) try {
  const std::optional<FileStatus> status = data.Stat(path);
  if (!status) return if_absent;
  if (S_ISDIR(status->st_mode) || data.Stat(path + "/.")) return std::nullopt;
  return FindingKind::kBrokenLink;
} catch (const std::system_error& error) {
  // What keeps us out may well be there.
  return error.code() == std::errc::not_a_directory ? std::optional(FindingKind::kWrongType)
                                                    : std::nullopt;
}

// A copy that was made read-only as a whole is as it should be.
mode_t ModeForFiles(const ClusterView& view) {
  return S_IRUSR | (view.folder->Stat("PG_VERSION").value_or(FileStatus{}).st_mode & S_IWUSR);
}

void JudgeAccess(const DataDirectory& data, const std::string& path, const FileFacts& file,
                 mode_t wanted, std::vector<Finding>& findings) {
  if (S_ISDIR(file.mode)) wanted |= S_IXUSR;
  // No server runs in a copy that belongs to root, so there is no right owner.
  if (file.owner != data.owner && data.owner != 0) {
    findings.push_back(Describe(
        FindingKind::kPermissions, path, data,
        fmt::format("belongs to UID {}, and the data directory to UID {}", file.owner, data.owner),
        ChownCommand(data, path)));
  } else if ((file.mode & wanted) != wanted) {
    findings.push_back(
        Describe(FindingKind::kPermissions, path, data,
                 fmt::format("has mode {:04o}, which keeps the server out", file.mode & ALLPERMS),
                 fmt::format("chmod u+{},go-w {}", S_ISDIR(file.mode) ? "rwx" : "rw",
                             ShellWord(data.PathOf(path)))));
  } else if (file.error != 0) {
    findings.push_back(Describe(FindingKind::kUnreadable, path, data, std::strerror(file.error)));
  }
}

}  // namespace

std::vector<Finding> JudgeDirectories(const ClusterView& view) {
  std::vector<Finding> findings;
  for (const auto& [path, if_absent] : ServerDirectories(view.data.version)) {
    const std::string top = path.substr(0, path.find('/'));
    const std::optional<FindingKind> above = FaultOf(*view.folder, top, FindingKind::kLostFolder);
    const bool is_own_fault =
        top == path || !above ||
        (above == FindingKind::kLostFolder && if_absent == FindingKind::kMissingFolder);
    const std::string& file = is_own_fault ? path : top;
    const std::optional<FindingKind> fault =
        is_own_fault ? FaultOf(*view.folder, path, if_absent) : above;
    if (fault && std::ranges::count(findings, file, &Finding::file) == 0)
      findings.push_back(Describe(*fault, file, view.data, "directory"));
  }
  const FileStatus control = view.folder->Stat(kControlFilePath).value_or(FileStatus{});
  JudgeAccess(view.data, kControlFilePath, {control.st_mode, control.st_uid}, ModeForFiles(view),
              findings);
  return findings;
}

std::optional<SegmentsFacts> SurveySlru(const ClusterView& view, Slru slru, const Meter& meter,
                                        std::vector<Finding>& findings, Coverage& coverage) {
  const auto add = [&](FindingKind kind, const std::string& file, const std::string& what) {
    findings.push_back(Describe(kind, file, view.data, what));
  };
  const std::string path = SlruPath(slru, view.data.version);
  const FolderFacts folder = view.survey->List(slru);
  const mode_t wanted = ModeForFiles(view);
  // JudgeDirectories says what is the matter with one that is not there.
  if (folder.file.error != ENOENT && folder.file.error != ENOTDIR)
    JudgeAccess(view.data, path, folder.file, wanted, findings);
  if (folder.file.error != 0 && (folder.file.error != ENOENT || folder.file.mode != 0))
    return std::nullopt;
  for (const std::string& name : folder.strays)
    add(FindingKind::kStray, path + "/" + name, "is not a segment");
  if (folder.stray_count > folder.strays.size()) {
    add(FindingKind::kStray, path,
        fmt::format("has {} more such names", folder.stray_count - folder.strays.size()));
  }

  SegmentsFacts found;
  for (std::span left(folder.segments); !left.empty();) {
    const auto batch = left.first(std::min(left.size(), Survey::kMostSegmentsAtOnce));
    left = left.subspan(batch.size());
    const std::vector<SegmentFacts> all = view.survey->Inspect(slru, batch);
    for (size_t i = 0; i < batch.size(); ++i) {
      SegmentFacts& facts = found[batch[i]] = all.at(i);
      const std::string file = PathOf({slru, batch[i]}, view.data.version);
      if (S_ISREG(facts.file.mode)) {
        JudgeAccess(view.data, file, facts.file, wanted, findings);
        coverage.segments += facts.file.error == 0;
        coverage.pages += facts.file.error == 0 ? facts.Present().count() : 0;
        coverage.pages_verified += (facts.recorded & facts.Present()).count();
      } else if (facts.Exists()) {
        add(S_ISLNK(facts.file.mode) ? FindingKind::kLinkedSegment : FindingKind::kWrongType, file,
            "regular file");
        facts.size = kSegmentBytes;  // One finding is enough.
      }
    }
    if (meter) meter(path, found.size() * kSegmentBytes, folder.segments.size() * kSegmentBytes);
  }
  return found;
}

}  // namespace clogfs
