#include "fusefs/mounts/cover.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mount.h>
#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "clogengine/base/numbers.h"
#include "fusefs/mounts/mount_namespace.h"

namespace clogfs {
namespace {

using Path = std::filesystem::path;

std::vector<Path> EntriesIn(const Path& folder) {
  std::vector<Path> entries;
  std::error_code gone;
  for (std::filesystem::directory_iterator entry(folder, gone), end; entry != end;
       entry.increment(gone)) {
    entries.push_back(entry->path());
  }
  return entries;
}

}  // namespace

// Unlike ".", ".." goes on into whatever is mounted there.
Descriptor TopOf(const Descriptor& layer) {
  Descriptor top = OpenPlace(layer.get(), "global/..");
  if (!top) ThrowErrno(errno, "open", "global");
  return top;
}

void LayCover(const Descriptor& layer) {
  if (MountIdOf(TopOf(layer)) == MountIdOf(layer)) MountAt(PrivateCloneOf(layer, "."), layer);
}

std::vector<pid_t> ProcessesIn(const std::string& proc, const std::set<int>& mounts,
                               bool by_open_files_too) {
  const auto is_in = [&](const Path& link) { return mounts.contains(MountIdAt(AT_FDCWD, link)); };
  std::vector<pid_t> processes;
  for (const Path& folder : EntriesIn(proc)) {
    const auto process = LeadingNumber<pid_t>(folder.filename().native());
    if (process != 0 &&
        (is_in(folder / "cwd") ||
         (by_open_files_too && std::ranges::any_of(EntriesIn(folder / "fd"), is_in))))
      processes.push_back(process);
  }
  return processes;
}

// The kernel tells whether a mount is in use only once it carries no other. So those are taken off,
// and put back if it is. A look at /proc keeps that from happening under anyone who is seen there.
bool LiftCover(const std::string& proc, const MountRows& rows, const MountRow& cover,
               const std::set<dev_t>& devices) {
  const std::vector<MountRow> carried = rows.Above(cover);
  std::set<int> mounts = {cover.id};
  for (const MountRow& one : carried) {
    if (one.IsClogfs() && !devices.contains(one.device)) return false;
    if (!one.IsClogfs()) mounts.insert(one.id);
  }
  if (MountIdAt(AT_FDCWD, cover.path) != cover.id ||
      !ProcessesIn(proc, mounts, mounts.size() > 1).empty())
    return false;

  std::vector<std::pair<MountRow, Descriptor>> taken_off;
  for (const MountRow& one : std::vector(carried.rbegin(), carried.rend())) {
    Descriptor clone(open_tree(OpenPlace(AT_FDCWD, one.path).get(), "",
                               OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH));
    if (!clone || !UnmountIfFree(proc, one)) break;
    taken_off.emplace(taken_off.begin(), one, std::move(clone));
  }
  const bool is_lifted = taken_off.size() == carried.size() && UnmountIfFree(proc, cover);
  const std::vector<MountRow> beneath = rows.Beneath(cover);
  for (const auto& [one, clone] : taken_off) {
    if (!is_lifted || (!one.IsClogfs() && !HasTwinIn(beneath, one)))
      MountAt(clone, OpenPlace(AT_FDCWD, one.path));
  }
  return is_lifted;
}

void CoverMirror::Follow(const std::string& proc, const MountRows& rows, const Descriptor& layer) {
  const Descriptor top = TopOf(layer);
  const MountRow* cover = rows.Find(MountIdOf(top));
  if (cover == nullptr || cover->parent != MountIdOf(layer)) return;
  const std::array sides = {std::pair{&top, rows.Above(*cover)},
                            std::pair{&layer, rows.Beneath(*cover)}};
  const std::vector<MountRow> before = std::exchange(on_both_sides_, {});
  for (size_t side = 0; side < sides.size(); ++side) {
    const auto& [here, mounts] = sides[side];
    const auto& [there, their_mounts] = sides[1 - side];
    std::set<int> done;  // What lies inside such a mount has gone along with it.
    for (const MountRow& one : mounts) {
      if (one.IsClogfs()) continue;
      const Path path = one.path.lexically_relative(cover->path);
      if (HasTwinIn(their_mounts, one)) {
        on_both_sides_.push_back(one);
        continue;
      }
      done.insert(one.id);
      if (done.contains(one.parent)) continue;
      if (HasTwinIn(before, one)) {
        DetachLazily(proc, OpenPlace(here->get(), path), path);
      } else {
        MountAt(PrivateCloneOf(*here, path), OpenPlace(there->get(), path));
        on_both_sides_.push_back(one);
      }
    }
  }
}

}  // namespace clogfs
