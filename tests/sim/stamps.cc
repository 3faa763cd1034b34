#include "tests/sim/stamps.h"

#include <fmt/format.h>

#include "tests/sim/cluster.h"

namespace clogfs::sim {

Bytes SectorsWith(std::span<const Stamp> stamps) {
  Bytes bytes(stamps.size() * kSectorBytes, '\0');
  for (size_t at = 0; at < bytes.size(); at += sizeof(Stamp)) {
    std::memcpy(&bytes[at], &stamps[at / kSectorBytes], sizeof(Stamp));
  }
  return bytes;
}

PageStamps StampsOf(ByteView page) {
  PageStamps stamps{};
  for (size_t i = 0; i * kSectorBytes < page.size(); ++i) {
    const ByteView sector = page.substr(i * kSectorBytes, kSectorBytes);
    const bool whole =
        sector.size() == kSectorBytes &&
        sector.substr(sizeof(Stamp)) == sector.substr(0, kSectorBytes - sizeof(Stamp));
    stamps.at(i) = whole ? GetAt<Stamp>(sector, 0) : kGarbage;
  }
  return stamps;
}

std::string Describe(const PageStamps& stamps) {
  return fmt::format("[{}]", fmt::join(stamps, " "));
}

std::string SimFileName::Path() const { return SlruPath(slru, kSimVersion) + "/" + name; }

}  // namespace clogfs::sim
