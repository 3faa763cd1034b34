#include "tests/sim/sim_native_watch.h"

#include <utility>

namespace clogfs::sim {

SimNativeWatch::SimNativeWatch(DiskImage& image, PostgresVersion version) : image_(image) {
  for (const Slru slru : SlrusOf(version)) folders_[image.Find(SlruPath(slru, version))] = slru;
  image_.TakeLostNames();
}

NativeChanges SimNativeWatch::Take() {
  NativeChanges changes{.written = std::exchange(written_, {})};
  for (const NameEdit& edit : image_.TakeLostNames()) {
    const auto folder = folders_.find(edit.directory);
    if (folder == folders_.end()) continue;
    if (const auto segment = ParseSegmentName(folder->second, edit.name)) {
      changes.renamed.push_back(*segment);
    }
  }
  return changes;
}

}  // namespace clogfs::sim
