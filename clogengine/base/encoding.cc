#include "clogengine/base/encoding.h"

#include <isa-l/crc.h>

namespace clogfs {

uint32_t Crc32c(ByteView data, uint32_t so_far) {
  // ISA-L leaves the standard inversions to its caller, and does not write through the pointer.
  auto* bytes = reinterpret_cast<unsigned char*>(const_cast<char*>(data.data()));
  return ~crc32_iscsi(bytes, static_cast<int>(data.size()), ~so_far);
}

void Decoder::EndTooEarly() { throw Malformed("stored data ends too early"); }

}  // namespace clogfs
