#include "clogengine/base/encoding.h"

#include <isa-l/crc.h>

namespace clogfs {

#ifdef __x86_64__
namespace {

// ISA-L takes longer to set up than this takes for most records of the WAL.
[[gnu::target("sse4.2")]] uint32_t ShortCrc32c(ByteView data, uint32_t so_far) {
  uint64_t crc = ~so_far;
  size_t at = 0;
  for (uint64_t word = 0; at + sizeof word <= data.size(); at += sizeof word) {
    std::memcpy(&word, data.data() + at, sizeof word);
    crc = __builtin_ia32_crc32di(crc, word);
  }
  for (; at < data.size(); ++at) crc = __builtin_ia32_crc32qi(crc, data[at]);
  return ~crc;
}

}  // namespace
#endif

uint32_t Crc32c(ByteView data, uint32_t so_far) {
#ifdef __x86_64__
  constexpr size_t kShortBytes = 256;
  if (data.size() < kShortBytes && __builtin_cpu_supports("sse4.2"))
    return ShortCrc32c(data, so_far);
#endif
  // ISA-L leaves the standard inversions to its caller, and does not write through the pointer.
  auto* bytes = reinterpret_cast<unsigned char*>(const_cast<char*>(data.data()));
  return ~crc32_iscsi(bytes, static_cast<int>(data.size()), ~so_far);
}

void Decoder::EndTooEarly() { throw Malformed("stored data ends too early"); }

}  // namespace clogfs
