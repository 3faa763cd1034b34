#include "tests/sim/content.h"

#include <algorithm>
#include <cstring>

namespace clogfs::sim {
namespace {

constexpr uint64_t kBlockBytes = 8 * kKiB;

bool AllZeros(ByteView data) {
  return data.front() == '\0' && std::memcmp(data.data(), data.data() + 1, data.size() - 1) == 0;
}

}  // namespace

Bytes Content::Read(uint64_t offset, size_t size) const {
  const uint64_t end = std::min(size_, offset + size);
  Bytes data;
  data.reserve(end - std::min(offset, end));
  while (offset < end) {
    const size_t length = std::min(end - offset, kBlockBytes - offset % kBlockBytes);
    if (const std::shared_ptr<Bytes>& block = blocks_[offset / kBlockBytes]) {
      data.append(*block, offset % kBlockBytes, length);
    } else {
      data.append(length, '\0');
    }
    offset += length;
  }
  return data;
}

void Content::Write(uint64_t offset, ByteView data) {
  if (!data.empty() && offset + data.size() > size_) Resize(offset + data.size());
  while (!data.empty()) {
    const ByteView part = data.substr(0, kBlockBytes - offset % kBlockBytes);
    if (blocks_[offset / kBlockBytes] || !AllZeros(part)) {
      part.copy(&OwnBlock(offset / kBlockBytes)[offset % kBlockBytes], part.size());
    }
    offset += part.size();
    data.remove_prefix(part.size());
  }
}

void Content::Resize(uint64_t size) {
  blocks_.resize((size + kBlockBytes - 1) / kBlockBytes);
  if (size < size_ && size % kBlockBytes != 0) {
    Bytes& last = OwnBlock(blocks_.size() - 1);
    last.resize(size % kBlockBytes);
    last.resize(kBlockBytes);
  }
  size_ = size;
}

Bytes& Content::OwnBlock(size_t index) {
  std::shared_ptr<Bytes>& block = blocks_[index];
  if (!block) block = std::make_shared<Bytes>(kBlockBytes, '\0');
  if (block.use_count() > 1) block = std::make_shared<Bytes>(*block);
  return *block;
}

}  // namespace clogfs::sim
