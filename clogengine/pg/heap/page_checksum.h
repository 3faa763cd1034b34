// The data checksum of a page of a table, an index or a visibility map.

#pragma once

#include "iosched/bytes.h"

namespace clogfs {

inline constexpr size_t kPageChecksumAt = 8;

// `page` is whole, and `block` is its number in the relation. The stored checksum plays no part.
uint16_t PageChecksum(ByteView page, uint32_t block);

}  // namespace clogfs
