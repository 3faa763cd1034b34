#include <stdexcept>

#include "tests/sim/sim_disk.h"

namespace clogfs::sim {
namespace {

class SimStore final : public Store {
 public:
  SimStore(SimDisk& disk, InodeNumber folder, StoreAccess access)
      : disk_(disk), folder_(folder), access_(access) {}

  std::optional<Bytes> Get(ByteView key) override {
    Check(disk_.Announce({Call::Kind::kRead, folder_}));
    const auto& rows = disk_.image().At(folder_).rows;
    const auto found = rows.find(key);
    if (found == rows.end()) return std::nullopt;
    return Readable(found->second);
  }

  void Scan(ByteView prefix, const std::function<void(ByteView, ByteView)>& visit) override {
    Check(disk_.Announce({Call::Kind::kRead, folder_}));
    for (const auto& [key, value] : disk_.image().At(folder_).rows) {
      if (key.starts_with(prefix)) visit(key, Readable(value));
    }
  }

  bool Salvage(ByteView prefix, const std::function<void(ByteView, ByteView)>& visit) override {
    Check(disk_.Announce({Call::Kind::kRead, folder_}));
    bool whole = true;
    for (const auto& [key, value] : disk_.image().At(folder_).rows) {
      if (!key.starts_with(prefix)) continue;
      if (value) visit(key, *value);
      whole &= value != nullptr;
    }
    return whole;
  }

  void Write(const StoreBatch& batch) override {
    if (paused_ || access_ >= StoreAccess::kRead) {
      throw std::logic_error("a store was written while paused or open for reading");
    }
    const int error = disk_.Announce({Call::Kind::kChange, folder_, true});
    // A write that reports failure may have happened all the same.
    if (error == 0 || disk_.random().OneIn(2)) {
      auto& rows = disk_.image().Edit(folder_).rows;
      for (const auto& [key, value] : batch) {
        rows.erase(key);
        if (value) rows.emplace(key, Share(*value));
      }
    }
    Check(error);
  }

  void SetPaused(bool paused) override { paused_ = paused; }

  // The real store's failures are no system_errors either, which matters to whoever catches them.
  static void Check(int error) {
    if (error != 0) throw std::runtime_error("the simulated store failed");
  }

 private:
  static const Bytes& Readable(const SharedBytes& value) {
    Check(value ? 0 : EIO);
    return *value;
  }

  SimDisk& disk_;
  const InodeNumber folder_;
  const StoreAccess access_;
  bool paused_ = false;
};

}  // namespace

StoreOpener SimDisk::Stores() {
  return [this](const std::string& folder, StoreAccess access) {
    if (access == StoreAccess::kCreate) OpenDirectory(".")->MakeDirectory(folder, 0700);
    SimStore::Check(Announce({Call::Kind::kRead, kRootInode}));
    const InodeNumber inode = image_.Find(folder);
    SimStore::Check(inode == kNoInode ? ENOENT : 0);
    return std::make_unique<SimStore>(*this, inode, access);
  };
}

}  // namespace clogfs::sim
