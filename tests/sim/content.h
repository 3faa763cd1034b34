#pragma once

#include <vector>

#include "iosched/bytes.h"

namespace clogfs::sim {

// A file's bytes. Copies share their blocks, which makes a snapshot of a whole disk cheap.
class Content {
 public:
  uint64_t size() const { return size_; }

  // Returns fewer bytes than asked for only at the end.
  Bytes Read(uint64_t offset, size_t size) const;
  Bytes Whole() const { return Read(0, size_); }
  void Write(uint64_t offset, ByteView data);
  void Resize(uint64_t size);

 private:
  Bytes& OwnBlock(size_t index);

  uint64_t size_ = 0;
  std::vector<std::shared_ptr<Bytes>> blocks_;  // Null for zeros. Bytes past the end are zeros.
};

}  // namespace clogfs::sim
