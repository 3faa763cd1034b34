#include "clogengine/base/encoding.h"

#include <isa-l/crc.h>

namespace clogfs {

uint32_t Crc32c(ByteView data, uint32_t so_far) {
  // ISA-L leaves the standard inversions to its caller, and does not write through the pointer.
  auto* bytes = reinterpret_cast<unsigned char*>(const_cast<char*>(data.data()));
  return ~crc32_iscsi(bytes, static_cast<int>(data.size()), ~so_far);
}

ByteView Decoder::Take(size_t size) {
  if (size > rest_.size()) throw Malformed("stored data ends too early");
  const ByteView taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

}  // namespace clogfs
