// A file behind a volatile cache: what a read sees, what the medium holds, and what lies between.

#pragma once

#include <vector>

#include "tests/sim/content.h"
#include "tests/sim/random.h"

namespace clogfs::sim {

inline constexpr uint64_t kSectorBytes = 512;

// Orders all the changes to one disk.
using Serial = uint64_t;

class CachedFile {
 public:
  const Content& cached() const { return cached_; }
  const Content& durable() const { return durable_; }
  // Of the last write by a process, as a ctime would show it.
  Serial changed() const { return changed_; }
  bool HasUnsynced() const { return !unsynced_.empty(); }

  void Write(Serial serial, uint64_t offset, ByteView data);
  void Truncate(Serial serial, uint64_t size);

  // Makes the changes up to `last` durable.
  void Sync(Serial last);
  // As on Linux: some sectors arrive, and the rest are marked clean and stay readable in the cache.
  void FailSync(Random& random);
  // Forgets the cache's clean pages, which shows what a failed sync has lost.
  void Evict();

  // Each unsynced sector and size either survives or does not, whatever the order of the writes.
  void LosePower(Random& random);
  void LoseUnsynced();

  // Changes the medium and the cache at once, as decay does.
  void Decay(uint64_t offset, ByteView data);

 private:
  struct Change {
    Serial serial;
    uint64_t size;  // Of the file, afterwards.
    bool truncates;
    uint64_t offset;
    SharedBytes sectors;  // Whole, as the write left them in the cache. Null if there are none.
  };

  static void Apply(const Change& change, Content& content);
  // `sizes` is the number of changes whose effect on the size survives.
  void SaveSome(Random& random, size_t sizes);

  Serial changed_ = 0;
  Content cached_;
  Content durable_;
  std::vector<Change> unsynced_;
};

}  // namespace clogfs::sim
