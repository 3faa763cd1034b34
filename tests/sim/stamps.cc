#include "tests/sim/stamps.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>

#include "tests/sim/cluster.h"

namespace clogfs::sim {
namespace {

constexpr size_t kLineBytes = 16;

}  // namespace

Bytes SectorsWith(std::span<const Stamp> stamps) {
  Bytes bytes;
  for (const Stamp stamp : stamps) {
    Bytes sector = stamp == kZeros ? Bytes(kLineBytes, '\0') : fmt::format("work {:010}\n", stamp);
    while (sector.size() < kSectorBytes) sector += sector;
    bytes += sector;
  }
  return bytes;
}

PageStamps StampsOf(ByteView page) {
  PageStamps stamps{};
  for (size_t i = 0; i * kSectorBytes < page.size(); ++i) {
    const ByteView sector = page.substr(i * kSectorBytes, kSectorBytes);
    const bool whole = sector.size() == kSectorBytes &&
                       sector.substr(kLineBytes) == sector.substr(0, kSectorBytes - kLineBytes);
    stamps.at(i) = whole && sector[0] == '\0' ? kZeros : kGarbage;
    if (whole && sector.starts_with("work "))
      std::from_chars(&sector[5], &sector[kLineBytes], stamps.at(i));
  }
  return stamps;
}

std::string Describe(const PageStamps& stamps) {
  return fmt::format("[{}]", fmt::join(stamps, " "));
}

Inspector ForStamps(Inspector real) {
  return [real = std::move(real)](const Inspection& all) {
    if (all.copy == nullptr || !all.copy->salvaged()) return real(all);
    const Suspicions disputes{.disputed = all.suspicions.disputed};
    return real({all.files, all.control_image, all.copy, disputes, all.moment});
  };
}

std::string SimFileName::Path() const { return SlruPath(slru, kSimVersion) + "/" + name; }

}  // namespace clogfs::sim
