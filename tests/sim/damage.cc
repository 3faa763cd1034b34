#include "tests/sim/damage.h"

namespace clogfs::sim {
namespace {

using Native = NativeDamage;
using Copy = CopyDamage;

constexpr std::array<DamageKind, 17> kSingleDamages = {{
    {"native: flipped bit", Native::kFlippedBit},
    {"native: zeroed page", Native::kZeroedPage},
    {"native: swapped pages", Native::kSwappedPages},
    {"native: stale page", Native::kStalePage},
    {"native: short file", Native::kShortFile},
    {"native: missing file", Native::kMissingFile},
    {"native: replaced file", Native::kReplacedFile},
    {"native: all files missing", Native::kAllFilesMissing},
    {"catalog: page", {}, Copy::kCatalogPage},
    {"catalog: index", {}, Copy::kCatalogIndex},
    {"catalog: stale", {}, Copy::kStaleCatalog},
    {"catalog: missing", {}, Copy::kMissingCatalog},
    {"log: flipped bit", {}, Copy::kLogBit},
    {"log: zeroed block", {}, Copy::kZeroedLogBlock},
    {"log: stale", {}, Copy::kStaleLog},
    {"log: short", {}, Copy::kShortLog},
    {"log: missing", {}, Copy::kMissingLog},
}};
constexpr size_t kNativeDamages = 8;
constexpr uint64_t kBlockBytes = 4 * kKiB;

Bytes Flipped(Bytes bytes, Random& random) {
  bytes.at(random.Below(bytes.size())) ^= static_cast<char>(1 << random.Below(8));
  return bytes;
}

Bytes PageIn(const DiskImage& image, PageAt at) {
  Bytes page(PageOf(image.ReadFile(kFiles[at.file].Path()).value_or(""), at.page));
  page.resize(kPageBytes);
  return page;
}

void DamageNative(Native damage, const DamageSite& site, Cluster& cluster, Random& random) {
  DiskImage& image = cluster.image();
  const std::string path = kFiles[site.page.file].Path();
  const Bytes content = image.ReadFile(path).value();
  const Bytes page = PageIn(image, site.page);
  const auto overwrite = [&](PageAt at, ByteView bytes) {
    cluster.Overwrite(kFiles[at.file].Path(), at.page * kPageBytes, bytes);
  };
  switch (damage) {
    case Native::kFlippedBit:
      return overwrite(site.page, Flipped(page, random));
    case Native::kZeroedPage:
      return overwrite(site.page, Bytes(kPageBytes, '\0'));
    case Native::kSwappedPages:
      overwrite(site.page, PageIn(image, site.other_page));
      return overwrite(site.other_page, page);
    case Native::kStalePage:
      return overwrite(site.page, PageIn(site.past, site.page));
    case Native::kShortFile: {
      const uint64_t into_page = random.OneIn(2) ? 0 : random.Below(kPageBytes);
      return cluster.PutFile(path, content.substr(0, site.page.page * kPageBytes + into_page));
    }
    case Native::kMissingFile:
      return cluster.Remove(path);
    case Native::kReplacedFile:
      cluster.Remove(path);
      return cluster.PutFile(path, site.past.ReadFile(path).value_or(""));
    case Native::kAllFilesMissing:
      for (const SimFileName& file : kFiles) {
        if (file.Segment()) cluster.Remove(file.Path());
      }
  }
}

// The keys are those of docs/internals/format.md.
Bytes CatalogKey(char kind, SegmentId segment) {
  Bytes key = {kind, static_cast<char>(segment.slru)};
  Put<uint32_t>(key, htobe32(segment.number));
  return key;
}

// RocksDB has checksums of its own, so most damage makes a row unreadable. Only pages, which have
// clogfs's CRC, are also changed or dropped unnoticed.
void DamageCatalog(Copy damage, const DamageSite& site, Cluster& cluster, Random& random) {
  const std::string path = std::string("global/") + PathOf(StatePart::kCatalog);
  auto& rows = cluster.image().Edit(cluster.image().Find(path)).rows;
  const SegmentId segment = kFiles[site.page.file].Segment().value();
  if (damage == Copy::kMissingCatalog) return cluster.Remove(path);
  if (damage == Copy::kStaleCatalog) {
    rows = site.past.At(site.past.Find(path)).rows;
  } else if (damage == Copy::kCatalogIndex) {
    rows[random.Among(std::array<Bytes, 3>{"c", "h", CatalogKey('i', segment)})] = nullptr;
  } else if (const auto row = rows.find(CatalogKey('p', segment) + char(site.page.page));
             row != rows.end() && random.OneIn(3)) {
    rows.erase(row);
  } else if (row != rows.end()) {
    row->second = random.OneIn(2) ? nullptr : Share(Flipped(*row->second, random));
  }
}

// A byte of the records that the catalog does not have yet.
uint64_t OffsetInUse(const DiskImage& image, Random& random) {
  uint64_t offset = 0;
  LookAtCopy(image, [&](SecondCopy& copy) {
    const IntentLog& log = *copy.log();
    LogPosition end = log.released();
    while (const std::optional<IntentLog::Entry> entry = log.Read(end)) end = entry->end;
    const uint64_t in_use = std::max<uint64_t>(end - log.released(), 1);
    offset = (log.released() + random.Below(in_use)) % log.capacity();
  });
  return offset;
}

void DamageLog(Copy damage, const DamageSite& site, Cluster& cluster, Random& random) {
  const Bytes log = cluster.image().ReadFile(kLogPath).value();
  const uint64_t offset = OffsetInUse(cluster.image(), random);
  const uint64_t block = offset / kBlockBytes * kBlockBytes;
  switch (damage) {
    case Copy::kLogBit:
      return cluster.Overwrite(kLogPath, offset, Flipped(log.substr(offset, 1), random));
    case Copy::kZeroedLogBlock:
      return cluster.Overwrite(kLogPath, block,
                               Bytes(std::min(kBlockBytes, log.size() - block), '\0'));
    case Copy::kStaleLog:
      return cluster.PutFile(kLogPath, site.past.ReadFile(kLogPath).value());
    case Copy::kShortLog:
      return cluster.PutFile(kLogPath, log.substr(0, offset));
    default:
      return cluster.Remove(kLogPath);
  }
}

}  // namespace

DamageKind PickDamage(uint64_t number, Random& random) {
  const size_t kind = number % (kSingleDamages.size() + 3);
  if (kind < kSingleDamages.size()) return kSingleDamages[kind];
  const std::optional<Native> native = kSingleDamages[random.Below(kNativeDamages)].native;
  if (kind <= kSingleDamages.size() + 1) return {"both: the same page", native, Copy::kCatalogPage};
  const size_t ruin = kNativeDamages + 1 + random.Below(kSingleDamages.size() - kNativeDamages - 1);
  return {"both: native, and log or index", native, kSingleDamages[ruin].copy};
}

void Inflict(const DamageKind& kind, const DamageSite& site, Cluster& cluster, Random& random) {
  if (kind.native) DamageNative(*kind.native, site, cluster, random);
  if (!kind.copy) return;
  (*kind.copy < Copy::kLogBit ? DamageCatalog : DamageLog)(*kind.copy, site, cluster, random);
}

}  // namespace clogfs::sim
