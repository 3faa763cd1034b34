// The Disk seam over a DiskImage. Before each call another task may run, an observer may take a
// snapshot, and a fault may strike.

#pragma once

#include <functional>

#include "clogengine/host/store.h"
#include "iosched/disk.h"
#include "tests/sim/disk_image.h"

namespace clogfs::sim {

struct Call {
  enum class Kind { kRead, kWrite, kChange, kSync };
  Kind kind;
  InodeNumber inode;
  bool allocates = false;  // A full disk would refuse it.
  uint64_t offset = 0;     // This and `data` are for kWrite.
  ByteView data;
};

// Returns the errno that the call fails with, or 0.
using CallObserver = std::function<int(const Call&)>;

// It must outlive its files, directories and stores.
class SimDisk final : public Disk {
 public:
  SimDisk(DiskImage image, uint64_t seed) : image_(std::move(image)), random_(seed) {}

  // What is done straight to the image is no call: nothing observes it, and it cannot fail.
  DiskImage& image() { return image_; }
  Random& random() { return random_; }
  void Observe(CallObserver observer) { observer_ = std::move(observer); }

  // The path starts at the root.
  std::unique_ptr<Directory> OpenDirectory(std::string_view path);
  std::unique_ptr<File> OpenFile(std::string_view path);
  // A store is as atomic and durable as store.h says, and goes wherever its folder goes.
  StoreOpener Stores();

  std::vector<std::error_code> Sync(std::span<const SyncTarget> targets) override;
  std::string_view Method() const override { return "simulation"; }

  // For the handles. The first returns the call's errno, and the second throws it.
  int Announce(const Call& call);
  void Begin(const Call& call);

 private:
  DiskImage image_;
  Random random_;
  CallObserver observer_;
};

}  // namespace clogfs::sim
