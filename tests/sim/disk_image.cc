#include "tests/sim/disk_image.h"

#include <algorithm>
#include <set>

namespace clogfs::sim {
namespace {

void Apply(const NameEdit& edit, Entries& entries) {
  if (edit.target == kNoInode) {
    entries.erase(edit.name);
  } else {
    entries[edit.name] = edit.target;
  }
}

}  // namespace

bool DiskImage::HasUnsynced() const {
  return !unsynced_names_.empty() ||
         std::any_of(inodes_.begin(), inodes_.end(),
                     [](const auto& entry) { return entry.second->file.HasUnsynced(); });
}

Inode& DiskImage::Edit(InodeNumber inode) {
  ++serial_;
  std::shared_ptr<Inode>& shared = inodes_.at(inode);
  if (shared.use_count() > 1) shared = std::make_shared<Inode>(*shared);
  return *shared;
}

InodeNumber DiskImage::NewInode(mode_t mode) {
  inodes_[++last_inode_] = std::make_shared<Inode>(Inode{.mode = mode});
  return last_inode_;
}

InodeNumber DiskImage::Find(std::string_view path, InodeNumber from) const {
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(path.size(), name.size() + 1));
    if (name == ".") continue;
    const Entries& entries = At(from).entries;
    const auto found = entries.find(name);
    if (found == entries.end()) return kNoInode;
    from = found->second;
  }
  return from;
}

std::optional<Bytes> DiskImage::ReadFile(std::string_view path) const {
  const InodeNumber inode = Find(path);
  if (inode == kNoInode) return std::nullopt;
  return At(inode).file.cached().Whole();
}

void DiskImage::ChangeNames(std::vector<NameEdit> edits) {
  for (const NameEdit& edit : edits) {
    if (At(edit.directory).entries.contains(edit.name)) lost_names_.push_back(edit);
    Apply(edit, Edit(edit.directory).entries);
  }
  unsynced_names_.push_back({serial_, std::move(edits)});
}

void DiskImage::Persist(const NameChange& change) {
  for (const NameEdit& edit : change.edits) Apply(edit, Edit(edit.directory).durable_entries);
}

void DiskImage::Sync(InodeNumber inode, Serial last) {
  if (At(inode).file.HasUnsynced()) Edit(inode).file.Sync(last);

  // A rename between two directories takes the other one's earlier changes with it.
  std::set<InodeNumber> directories = {inode};
  std::set<Serial> due;
  for (auto change = unsynced_names_.rbegin(); change != unsynced_names_.rend(); ++change) {
    const auto synced = [&](const NameEdit& edit) { return directories.contains(edit.directory); };
    if (change->serial > last || std::none_of(change->edits.begin(), change->edits.end(), synced)) {
      continue;
    }
    for (const NameEdit& edit : change->edits) directories.insert(edit.directory);
    due.insert(change->serial);
  }
  for (const NameChange& change : unsynced_names_) {
    if (due.contains(change.serial)) Persist(change);
  }
  std::erase_if(unsynced_names_,
                [&](const NameChange& change) { return due.contains(change.serial); });
}

void DiskImage::FailSync(InodeNumber inode, Random& random) {
  sync_error_ |= At(inode).file.HasUnsynced();
  Edit(inode).file.FailSync(random);
}

void DiskImage::SyncEverything() {
  for (const auto& [number, inode] : inodes_) {
    if (inode->file.HasUnsynced()) Edit(number).file.Sync(serial_);
  }
  for (const NameChange& change : unsynced_names_) Persist(change);
  unsynced_names_.clear();
}

void DiskImage::EvictCleanPages() {
  for (const auto& [number, inode] : inodes_) {
    if (S_ISREG(inode->mode)) Edit(number).file.Evict();
  }
}

DiskImage DiskImage::Survivors(Random* random) const {
  DiskImage after = *this;
  after.unsynced_names_.clear();
  after.sync_error_ = false;
  for (const NameChange& change : unsynced_names_) {
    if (random != nullptr && random->OneIn(2)) after.Persist(change);
  }

  std::set<InodeNumber> reached;
  for (std::vector<InodeNumber> due = {kRootInode}; !due.empty();) {
    const InodeNumber number = due.back();
    due.pop_back();
    if (!reached.insert(number).second) continue;
    if (!S_ISDIR(after.At(number).mode)) {
      CachedFile& file = after.Edit(number).file;
      random != nullptr ? file.LosePower(*random) : file.LoseUnsynced();
    } else if (after.At(number).entries != after.At(number).durable_entries) {
      Inode& directory = after.Edit(number);
      directory.entries = directory.durable_entries;
    }
    for (const auto& [name, child] : after.At(number).entries) due.push_back(child);
  }
  std::erase_if(after.inodes_, [&](const auto& entry) { return !reached.contains(entry.first); });
  return after;
}

}  // namespace clogfs::sim
