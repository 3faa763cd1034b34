#include "clogengine/pg/heap/page_checksum.h"

#include <array>
#include <cstring>

#include "clogengine/pg/segment.h"

namespace clogfs {
namespace {

// The format runs 32 variants of FNV-1a side by side, each on one column of the page's words. Only
// PostgreSQL's server headers have it, and clogfs is built without those.
constexpr size_t kChecksumLanes = 32;
using ChecksumLanes = std::array<uint32_t, kChecksumLanes>;

constexpr ChecksumLanes kChecksumSeeds = {
    0x5B1F36E9, 0xB8525960, 0x02AB50AA, 0x1DE66D2A, 0x79FF467A, 0x9BB9F8A3, 0x217E7CD2, 0x83E13D2C,
    0xF8D4474F, 0xE39EB970, 0x42C6AE16, 0x993216FA, 0x7B093B5D, 0x98DAFF3C, 0xF718902A, 0x0B1C9CDB,
    0xE58F764B, 0x187636BC, 0x5D7B3BB1, 0xE73DE7DE, 0x92BEC979, 0xCCA6C0B2, 0x304A0979, 0x85AA43D4,
    0x783125BB, 0x6CA8EAA2, 0xE407EAC6, 0x4B5CFC3E, 0x9FBF8C76, 0x15CA20BE, 0xF2CA9FD3, 0x959BD756};

using LaneVector = uint32_t __attribute__((vector_size(32)));

[[gnu::always_inline]] inline void MixRows(ChecksumLanes& lanes, ByteView rows) {
  constexpr size_t kVectors = sizeof lanes / sizeof(LaneVector);
  LaneVector sums[kVectors];
  std::memcpy(sums, lanes.data(), sizeof lanes);
  for (size_t at = 0; at < rows.size(); at += sizeof lanes) {
#pragma GCC unroll 4
    for (size_t part = 0; part < kVectors; ++part) {
      LaneVector words;
      std::memcpy(&words, rows.data() + at + part * sizeof words, sizeof words);
      words ^= sums[part];
      sums[part] = words * 16777619 ^ words >> 17;
    }
  }
  std::memcpy(lanes.data(), sums, sizeof lanes);
}

#ifdef __x86_64__
// Plain x86-64 has no instruction to multiply such vectors.
[[gnu::target("avx2")]] void MixRowsWithAvx2(ChecksumLanes& lanes, ByteView rows) {
  MixRows(lanes, rows);
}
#endif

void MixIn(ChecksumLanes& lanes, ByteView rows) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return MixRowsWithAvx2(lanes, rows);
#endif
  MixRows(lanes, rows);
}

}  // namespace

uint16_t PageChecksum(ByteView page, uint32_t block) {
  constexpr size_t kRowBytes = sizeof(ChecksumLanes);
  std::array<char, kRowBytes> first_row{};
  page.copy(first_row.data(), kRowBytes);
  first_row[kPageChecksumAt] = first_row[kPageChecksumAt + 1] = 0;
  static constexpr std::array<char, 2 * kRowBytes> kClosingZeros{};

  ChecksumLanes lanes = kChecksumSeeds;
  MixIn(lanes, {first_row.data(), kRowBytes});
  MixIn(lanes, page.substr(kRowBytes, kPageBytes - kRowBytes));
  MixIn(lanes, {kClosingZeros.data(), kClosingZeros.size()});
  uint32_t folded = block;
  for (const uint32_t lane : lanes) folded ^= lane;
  return static_cast<uint16_t>(folded % 65535 + 1);
}

}  // namespace clogfs
