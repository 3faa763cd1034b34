// The mounts of one namespace at one moment, and how they lie on each other.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "iosched/descriptor.h"

namespace clogfs {

struct MountRow {
  bool IsClogfs() const { return !clogfs_source.empty(); }
  // Whether both show the same files at the same path.
  bool IsTwinOf(const MountRow& other) const {
    return path == other.path && device == other.device && root == other.root;
  }

  int id = 0;
  int parent = 0;
  std::filesystem::path path;
  dev_t device = 0;            // Tells one FUSE connection from another.
  std::filesystem::path root;  // Within its filesystem.
  std::string flags;
  std::string clogfs_source;
  std::optional<uid_t> maker;  // Of a FUSE mount.
};

class MountRows {
 public:
  explicit MountRows(std::string mountinfo);
  static MountRows Read(const Descriptor& mountinfo);

  const std::vector<MountRow>& all() const { return rows_; }
  // A cover is a folder that is mounted over itself with the same flags, so it changes nothing but
  // which mounts are seen.
  bool IsCover(const MountRow& mount) const;
  // These two give null for none.
  const MountRow* Find(int id) const;
  const MountRow* CoverOf(const MountRow& mount) const;

  // The mounts that are seen inside a cover, and those that it hides. Parents come first.
  std::vector<MountRow> Above(const MountRow& cover) const { return Within(cover.id, cover.path); }
  std::vector<MountRow> Beneath(const MountRow& cover) const {
    return Within(cover.parent, cover.path);
  }

 private:
  std::vector<MountRow> Within(int mount, const std::filesystem::path& folder) const;

  std::vector<MountRow> rows_;
};

// These send no request, so they work on dead mounts too.
dev_t DeviceOf(const Descriptor& file);
// 0 if the path leads nowhere.
int MountIdAt(int folder, const std::string& path);
inline int MountIdOf(const Descriptor& file) { return MountIdAt(file.get(), ""); }

// For root to act on a path that the owner controls: no link is followed. None if it leads nowhere.
Descriptor OpenPlace(int folder, const std::filesystem::path& path);

}  // namespace clogfs
