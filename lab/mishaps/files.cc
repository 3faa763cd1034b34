#include "lab/mishaps/files.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>
#include <set>

#include "clogengine/base/problem.h"
#include "clogengine/pg/segment.h"

namespace clogfs::lab::mishaps {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kStatePattern = "pgsql_tmp*";

Path NativeView(const Path& path) { return "/proc/1/root" / path.relative_path(); }

Words Joined(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool RunOnFiles(const Words& command, bool beneath) {
  return Run({beneath ? Joined(BeneathTheMounts(), command) : command}).exit_code == 0;
}

// Without --modify-window, whether rsync skips a changed file would depend on the second hand.
Words Rsync(bool with_state) {
  Words command = {"rsync", "-a", "--sparse", "--delete", "--modify-window=-1"};
  if (!with_state) command.push_back(std::string("--exclude=") + kStatePattern);
  return command;
}

Words BackupCommand(Archiver archiver, const Path& data, const Path& folder) {
  if (archiver == Archiver::kCp) return {"cp", "-a", "--one-file-system", data / ".", folder};
  if (archiver == Archiver::kRsync)
    return {"rsync", "-a", "--sparse", "--one-file-system", data / "", folder};
  return {"bash",
          "-o",
          "pipefail",
          "-c",
          R"(tar -C "$0" --format=posix --sparse --one-file-system -c . | tar -C "$1" -x)",
          data,
          folder};
}

Part PartOf(const std::string& entry) {
  if (entry == "pg_xact" || entry == "pg_clog") return kXactPart;
  if (entry == "pg_multixact" || entry == "pg_commit_ts") return kOtherSlrusPart;
  if (entry == "pg_wal" || entry == "pg_xlog") return kWalPart;
  return entry == "global" ? kGlobalPart : kTablesPart;
}

}  // namespace

void EnterNamespaceForMounts() { Checked(unshare(CLONE_NEWNS), "make a mount namespace"); }

std::vector<std::string> BeneathTheMounts() { return {"nsenter", "--target=1", "--mount"}; }

Path Files::SnapshotFolder(size_t snapshot) const {
  return cluster_.data().parent_path() / fmt::format("snapshot-{}", snapshot);
}

Segments Files::SegmentsIn(const Path& data) const {
  Segments segments;
  for (const Slru slru : SlrusOf(cluster_.postgres().version)) {
    const Path folder = SlruPath(slru, cluster_.postgres().version);
    for (const auto& file : std::filesystem::directory_iterator(data / folder)) {
      segments[folder / file.path().filename()] = ReadFile(file.path());
    }
  }
  return segments;
}

Segments Files::NativeSegments() const { return SegmentsIn(NativeView(cluster_.data())); }

Segments Files::SegmentsOfSnapshot(size_t snapshot) const {
  return SegmentsIn(SnapshotFolder(snapshot));
}

bool Files::Snapshot(const Action& action) const {
  const Path folder = SnapshotFolder(action.snapshot);
  remove_all(folder);
  MakeClusterFolder(folder);
  if (!RunOnFiles(BackupCommand(action.archiver, cluster_.data(), folder), action.beneath))
    return false;
  if (!action.with_state) {
    for (const char* name : {"pgsql_tmp", "pgsql_tmp.clogfs"}) remove_all(folder / "global" / name);
  }
  return true;
}

std::vector<std::string> Files::EntriesOf(unsigned parts, const Path& snapshot) const {
  std::set<std::string> entries;
  for (const auto& entry : std::filesystem::directory_iterator(snapshot)) {
    if ((PartOf(entry.path().filename()) & parts) != 0) entries.insert(entry.path().filename());
  }
  return {entries.begin(), entries.end()};
}

bool Files::Restore(const Action& action) const {
  const Path snapshot = SnapshotFolder(action.snapshot);
  const bool by_rsync = action.copier == Copier::kRsync || action.copier == Copier::kRsyncInPlace;
  Words sources;
  Words emptying = {"rm", "-rf"};
  for (const std::string& entry : EntriesOf(action.parts, snapshot)) {
    if (entry != "global" || action.with_state || by_rsync) {
      sources.push_back(entry);
      continue;
    }
    for (const auto& file : std::filesystem::directory_iterator(snapshot / entry)) {
      const std::string name = file.path().filename();
      if (!name.starts_with("pgsql_tmp")) sources.push_back("global/" + name);
    }
  }
  for (const std::string& source : sources) emptying.push_back(cluster_.data() / source);
  if (action.copier == Copier::kEmptyAndCp && !RunOnFiles(emptying, action.beneath)) return false;

  Words copy = by_rsync ? Rsync(action.with_state) : Words{"cp", "-a", "--parents"};
  if (action.copier == Copier::kRsyncInPlace) copy.emplace_back("--inplace");
  return RunOnFiles(
      Joined(Joined({"env", "-C", snapshot}, copy), Joined(sources, {cluster_.data()})),
      action.beneath);
}

bool Files::Put(const std::string& name, const Content& content, bool beneath,
                bool in_place) const {
  const Path file = (beneath ? NativeView(cluster_.data()) : cluster_.data()) / name;
  if (!content) return unlink(file.c_str()) == 0 || errno == ENOENT;
  const Path written = in_place ? file : Path(file).concat(".new");
  std::ofstream stream(written, std::ios::binary);
  stream << *content;
  stream.close();
  const bool done = stream.good() &&
                    chown(written.c_str(), ClusterUser().uid, ClusterUser().gid) == 0 &&
                    (in_place || ::rename(written.c_str(), file.c_str()) == 0);
  if (!done && !in_place) unlink(written.c_str());
  return done;
}

void Files::LeaveStalePidFile() const {
  const Path file = cluster_.data() / "postmaster.pid";
  const std::string old =
      exists(file) ? ReadFile(file)
                   : fmt::format("\n{}\n{}\n{}\n", cluster_.data().native(), time(nullptr), kPort);
  std::ofstream(file) << 1 << old.substr(old.find('\n'));
  GiveToClusterUser(file);
}

}  // namespace clogfs::lab::mishaps
