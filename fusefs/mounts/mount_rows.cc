#include "fusefs/mounts/mount_rows.h"

#include <fcntl.h>
#include <libmount/libmount.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "clogengine/base/numbers.h"
#include "iosched/bytes.h"

namespace clogfs {
namespace {

bool LiesInside(const std::filesystem::path& path, const std::filesystem::path& folder) {
  const auto [own, its] = std::ranges::mismatch(path, folder);
  return own != path.end() && its == folder.end();
}

MountRow RowFrom(libmnt_fs* mount) {
  MountRow row{mnt_fs_get_id(mount),    mnt_fs_get_parent_id(mount), mnt_fs_get_target(mount),
               mnt_fs_get_devno(mount), mnt_fs_get_root(mount),      mnt_fs_get_vfs_options(mount)};
  const char* source = mnt_fs_get_source(mount);
  char* maker = nullptr;
  size_t length = 0;
  if (mnt_fs_match_fstype(mount, "fuse.clogfs") != 0 && source != nullptr &&
      mnt_fs_get_option(mount, "user_id", &maker, &length) == 0) {
    row.clogfs_source = source;
    row.maker = LeadingNumber<uid_t>(std::string(maker, length));
  }
  return row;
}

}  // namespace

MountRows::MountRows(std::string mountinfo) {
  if (mountinfo.empty()) return;
  const std::unique_ptr<libmnt_table, void (*)(libmnt_table*)> table(mnt_new_table(),
                                                                     mnt_unref_table);
  const std::unique_ptr<FILE, int (*)(FILE*)> stream(
      fmemopen(mountinfo.data(), mountinfo.size(), "r"), fclose);
  if (!table || !stream || mnt_table_parse_stream(table.get(), stream.get(), "mountinfo") != 0) {
    ThrowErrno(errno, "read the table of mounts");
  }
  const std::unique_ptr<libmnt_iter, void (*)(libmnt_iter*)> place(mnt_new_iter(MNT_ITER_FORWARD),
                                                                   mnt_free_iter);
  for (libmnt_fs* mount = nullptr; mnt_table_next_fs(table.get(), place.get(), &mount) == 0;)
    rows_.push_back(RowFrom(mount));
}

MountRows MountRows::Read(const Descriptor& mountinfo) {
  std::string text;
  std::array<char, 16 * kKiB> part{};
  while (const ssize_t size = Checked(
             pread(mountinfo.get(), part.data(), part.size(), static_cast<off_t>(text.size())),
             "read the table of mounts")) {
    text.append(part.data(), size);
  }
  return MountRows(std::move(text));
}

const MountRow* MountRows::Find(int id) const {
  const auto found = std::ranges::find(rows_, id, &MountRow::id);
  return found != rows_.end() ? &*found : nullptr;
}

bool MountRows::IsCover(const MountRow& mount) const {
  const MountRow* layer = Find(mount.parent);
  return layer != nullptr && layer->device == mount.device && layer->flags == mount.flags &&
         mount.root.lexically_relative(layer->root) == mount.path.lexically_relative(layer->path);
}

const MountRow* MountRows::CoverOf(const MountRow& mount) const {
  for (const MountRow* one = &mount; one != nullptr && one->parent != one->id;
       one = Find(one->parent)) {
    for (const MountRow& other : rows_) {
      if (other.parent == one->parent && LiesInside(one->path, other.path) && IsCover(other))
        return &other;
    }
  }
  return nullptr;
}

std::vector<MountRow> MountRows::Within(int mount, const std::filesystem::path& folder) const {
  std::vector<MountRow> found;
  for (const MountRow& row : rows_) {
    if (row.parent != mount || row.id == mount || !LiesInside(row.path, folder)) continue;
    found.push_back(row);
    std::ranges::move(Within(row.id, folder), std::back_inserter(found));
  }
  return found;
}

dev_t DeviceOf(const Descriptor& file) {
  struct statx status {};
  Checked(statx(file.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status), "stat a mount");
  return makedev(status.stx_dev_major, status.stx_dev_minor);
}

int MountIdAt(int folder, const std::string& path) {
  // FUSE answers a question for no field even to a user whom the mount keeps out.
  struct statx status {};
  const int flags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT;
  return statx(folder, path.c_str(), flags, 0, &status) == 0 ? static_cast<int>(status.stx_mnt_id)
                                                             : 0;
}

Descriptor OpenPlace(int folder, const std::filesystem::path& path) {
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
  return Descriptor(static_cast<int>(syscall(SYS_openat2, folder, path.c_str(), &how, sizeof how)));
}

}  // namespace clogfs
