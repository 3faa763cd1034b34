// Reports what inotify would: names that have gone or lead elsewhere, and files that were closed.

#pragma once

#include "clogengine/host/native_watch.h"
#include "tests/sim/disk_image.h"

namespace clogfs::sim {

class SimNativeWatch final : public NativeWatch {
 public:
  SimNativeWatch(DiskImage& image, PostgresVersion version);

  NativeChanges Take() override;
  // For a writer that closes the file. Decay on the medium is reported by nobody.
  void NoteWritten(SegmentId segment) { written_.push_back(segment); }

 private:
  DiskImage& image_;
  std::map<InodeNumber, Slru> folders_;
  std::vector<SegmentId> written_;
};

}  // namespace clogfs::sim
