// The whole state of a simulated filesystem, its volatile cache included. It is a value: a copy is
// a snapshot, and shares every inode until one side changes it.

#pragma once

#include <sys/stat.h>

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "tests/sim/cached_file.h"

namespace clogfs::sim {

using InodeNumber = ino_t;  // Never reused.
inline constexpr InodeNumber kNoInode = 0;
inline constexpr InodeNumber kRootInode = 1;

using Entries = std::map<std::string, InodeNumber, std::less<>>;

struct Inode {
  mode_t mode = 0;
  CachedFile file;
  Entries entries;
  Entries durable_entries;
  // Of the store that lives in this directory. A null value cannot be read.
  std::map<Bytes, SharedBytes, std::less<>> rows;
};

// Points a name at an inode, or removes it.
struct NameEdit {
  InodeNumber directory;
  std::string name;
  InodeNumber target;
};

class DiskImage {
 public:
  DiskImage() { NewInode(S_IFDIR | 0700); }

  // Grows with every change.
  Serial serial() const { return serial_; }
  bool HasUnsynced() const;

  const Inode& At(InodeNumber inode) const { return *inodes_.at(inode); }
  // Counts as a change, and serial() is then its number.
  Inode& Edit(InodeNumber inode);
  InodeNumber NewInode(mode_t mode);

  // kNoInode if nothing has that name.
  InodeNumber Find(std::string_view path, InodeNumber from = kRootInode) const;
  // A file as a reader sees it now. Empty if it is missing.
  std::optional<Bytes> ReadFile(std::string_view path) const;

  // The edits survive a crash together or not at all.
  void ChangeNames(std::vector<NameEdit> edits);
  // The edits since the last call that took a name from its file.
  std::vector<NameEdit> TakeLostNames() { return std::exchange(lost_names_, {}); }
  // Makes the changes up to `last` durable: a file's content, or a directory's entries.
  void Sync(InodeNumber inode, Serial last);
  void FailSync(InodeNumber inode, Random& random);
  void SyncEverything();
  // As syncfs tells it: once, and whether or not the sync that failed has told its own caller.
  bool TakeSyncError() { return std::exchange(sync_error_, false); }
  void EvictCleanPages();

  // The disk after a power cut that a seeded choice of the unsynced changes survives.
  DiskImage AfterPowerCut(Random& random) const { return Survivors(&random); }
  // The disk after a power cut that no unsynced change survives.
  DiskImage OnlyDurable() const { return Survivors(nullptr); }

 private:
  struct NameChange {
    Serial serial;
    std::vector<NameEdit> edits;
  };

  void Persist(const NameChange& change);
  DiskImage Survivors(Random* random) const;

  Serial serial_ = 0;
  InodeNumber last_inode_ = kNoInode;
  std::map<InodeNumber, std::shared_ptr<Inode>> inodes_;
  std::vector<NameChange> unsynced_names_;
  std::vector<NameEdit> lost_names_;
  bool sync_error_ = false;
};

}  // namespace clogfs::sim
