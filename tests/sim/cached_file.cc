#include "tests/sim/cached_file.h"

#include <algorithm>
#include <array>

namespace clogfs::sim {
namespace {

// A fair coin for each sector would almost never leave a record of 17 sectors whole.
enum class Survival { kNothing, kEverything, kSomeWrites, kSomeSectors, kAllButOneSector };
constexpr std::array kSurvivals = {Survival::kNothing, Survival::kEverything, Survival::kSomeWrites,
                                   Survival::kSomeSectors, Survival::kAllButOneSector};

}  // namespace

void CachedFile::Write(Serial serial, uint64_t offset, ByteView data) {
  changed_ = serial;
  cached_.Write(offset, data);
  const uint64_t start = offset / kSectorBytes * kSectorBytes;
  const uint64_t end = (offset + data.size() + kSectorBytes - 1) / kSectorBytes * kSectorBytes;
  unsynced_.push_back(
      {serial, cached_.size(), false, start, Share(cached_.Read(start, end - start))});
}

void CachedFile::Truncate(Serial serial, uint64_t size) {
  changed_ = serial;
  cached_.Resize(size);
  unsynced_.push_back({serial, size, true, 0, nullptr});
}

void CachedFile::Apply(const Change& change, Content& content) {
  if (change.sectors) content.Write(change.offset, *change.sectors);
  content.Resize(change.size);
}

void CachedFile::Sync(Serial last) {
  for (const Change& change : unsynced_) {
    if (change.serial <= last) Apply(change, durable_);
  }
  std::erase_if(unsynced_, [&](const Change& change) { return change.serial <= last; });
}

void CachedFile::FailSync(Random& random) {
  SaveSome(random, unsynced_.size());
  unsynced_.clear();
}

void CachedFile::Evict() {
  cached_ = durable_;
  for (const Change& change : unsynced_) Apply(change, cached_);
}

void CachedFile::LosePower(Random& random) {
  SaveSome(random, random.OneIn(2) ? unsynced_.size() : random.Below(unsynced_.size() + 1));
  LoseUnsynced();
}

void CachedFile::LoseUnsynced() {
  unsynced_.clear();
  cached_ = durable_;
}

void CachedFile::SaveSome(Random& random, size_t sizes) {
  if (unsynced_.empty()) return;
  const uint64_t size = sizes == 0 ? durable_.size() : unsynced_[sizes - 1].size;
  const Survival survival = random.Among(kSurvivals);
  const size_t holed_write = random.Below(unsynced_.size());
  for (size_t i = 0; i < unsynced_.size(); ++i) {
    const Change& change = unsynced_[i];
    if (change.truncates && i < sizes) durable_.Resize(change.size);
    if (!change.sectors || change.sectors->empty() || survival == Survival::kNothing) continue;
    if (survival == Survival::kSomeWrites && random.OneIn(2)) continue;
    const ByteView sectors = *change.sectors;
    const uint64_t hole = random.Below(sectors.size()) / kSectorBytes * kSectorBytes;
    for (uint64_t at = 0; at < sectors.size(); at += kSectorBytes) {
      if (survival == Survival::kSomeSectors && random.OneIn(2)) continue;
      if (survival == Survival::kAllButOneSector && i == holed_write && at == hole) continue;
      durable_.Write(change.offset + at, sectors.substr(at, kSectorBytes));
    }
  }
  durable_.Resize(size);
}

void CachedFile::Decay(uint64_t offset, ByteView data) {
  for (Content* content : {&cached_, &durable_}) {
    if (offset + data.size() <= content->size()) content->Write(offset, data);
  }
}

}  // namespace clogfs::sim
