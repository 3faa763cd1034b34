#include "clogengine/pg/control_file.h"

#include <array>
#include <thread>

#include "clogengine/base/encoding.h"

namespace clogfs {
namespace {

constexpr size_t kVersionOffset = 8;
constexpr size_t kTimeOffset = 24;

// Byte offsets of the fields that move between versions. 0 stands for a field that is absent.
struct Layout {
  PostgresVersion since;
  size_t redo;
  size_t next_xid_epoch;
  size_t next_xid;
  size_t oldest_xid;
  size_t oldest_commit_ts_xid;
  size_t min_recovery_point;
  size_t tracks_commit_ts;
  size_t block_bytes;
  size_t crc;
};

constexpr std::array<Layout, 7> kLayouts = {{
    {kPostgres19, 40, 76, 72, 96, 120, 144, 208, 224, 308},
    {kPostgres18, 40, 68, 64, 84, 112, 136, 200, 216, 292},
    {kPostgres12, 40, 68, 64, 84, 112, 136, 200, 216, 288},
    {kPostgres11, 40, 60, 64, 80, 104, 128, 188, 208, 280},
    {kPostgres10, 48, 68, 72, 88, 112, 136, 196, 216, 288},
    {kPostgres95, 48, 68, 72, 88, 112, 136, 196, 216, 256},
    {kPostgres94, 48, 68, 72, 88, 0, 128, 0, 200, 240},
}};

// Up to 9.4, PostgreSQL feeds the table of the reflected CRC-32 to the algorithm for an unreflected
// one. No library computes that.
uint32_t LegacyCrc(ByteView data) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : data) {
    uint32_t entry = (crc >> 24) ^ byte;
    for (int bit = 0; bit < 8; ++bit) entry = (entry >> 1) ^ ((entry & 1) * 0xEDB88320);
    crc = entry ^ (crc << 8);
  }
  return ~crc;
}

const Layout* LayoutOf(PostgresVersion version) {
  return std::find_if(kLayouts.begin(), kLayouts.end(),
                      [&](const Layout& layout) { return layout.since <= version; });
}

uint32_t ControlCrc(ByteView covered, PostgresVersion version) {
  return version < kPostgres95 ? LegacyCrc(covered) : Crc32c(covered);
}

}  // namespace

uint32_t KnownControlVersion(PostgresVersion version) {
  constexpr std::array<std::pair<PostgresVersion, uint32_t>, 9> kSince = {{
      {kPostgres19, 1905},
      {kPostgres18, 1800},
      {kPostgres17, 1700},
      {kPostgres13, 1300},
      {kPostgres12, 1201},
      {kPostgres11, 1100},
      {kPostgres10, 1002},
      {kPostgres96, 960},
      {{}, 942},
  }};
  return std::ranges::find_if(kSince, [&](auto& one) { return one.first <= version; })->second;
}

uint32_t ControlVersionIn(ByteView image) {
  return image.size() < kVersionOffset + 4 ? 0 : GetAt<uint32_t>(image, kVersionOffset);
}

std::optional<ControlFile> ParseControlFile(ByteView image, PostgresVersion version) {
  const Layout* at = LayoutOf(version);
  if (at == kLayouts.end() || image.size() < at->crc + 4) return std::nullopt;
  const auto u32 = [&](size_t offset) { return GetAt<uint32_t>(image, offset); };
  const auto u64 = [&](size_t offset) { return GetAt<uint64_t>(image, offset); };

  if (ControlCrc(image.substr(0, at->crc), version) != u32(at->crc)) return std::nullopt;

  const bool has_commit_ts = at->oldest_commit_ts_xid != 0;
  // 19 widens the next member, and adds the size of a segment and initdb's choice of checksums.
  const bool is_wide = version >= kPostgres19;
  const size_t next_member = at->oldest_xid - (is_wide ? 8 : 4);
  const size_t wal_sizes = at->block_bytes + (is_wide ? 12 : 8);
  return ControlFile{
      .system_id = u64(0),
      .state = static_cast<ClusterState>(u32(16)),
      .checkpoint = u64(32),
      .redo = u64(at->redo),
      .timeline = u32(at->redo + 8),
      .next_xid_epoch = u32(at->next_xid_epoch),
      .next_xid = u32(at->next_xid),
      .oldest_xid = u32(at->oldest_xid),
      .next_multixact = u32(next_member - 4),
      .next_member = is_wide ? u64(next_member) : u32(next_member),
      .oldest_multixact = u32(at->oldest_xid + 8),
      .oldest_commit_ts_xid = has_commit_ts ? u32(at->oldest_commit_ts_xid) : 0,
      .newest_commit_ts_xid = has_commit_ts ? u32(at->oldest_commit_ts_xid + 4) : 0,
      .min_recovery_point = u64(at->min_recovery_point),
      .min_recovery_timeline = u32(at->min_recovery_point + 8),
      .backup_start = u64(at->min_recovery_point + 16),
      .backup_end = u64(at->min_recovery_point + 24),
      .block_bytes = u32(at->block_bytes),
      .oldest_xid_database = u32(at->oldest_xid + 4),
      .oldest_active_xid = has_commit_ts ? u32(at->oldest_commit_ts_xid + 8) : 0,
      .tracks_commit_ts = has_commit_ts && image[at->tracks_commit_ts] != 0,
      .checkpoint_time = GetAt<int64_t>(image, (at->oldest_xid + 16 + 7) / 8 * 8),
      .blocks_per_table_file = u32(at->block_bytes + 4),
      .wal_page_bytes = u32(wal_sizes),
      .wal_segment_bytes = u32(wal_sizes + 4),
      .has_data_checksums = u32(wal_sizes + (is_wide ? 32 : 28)) != 0,
      .pages_per_segment = is_wide ? u32(at->block_bytes + 8) : kPagesPerSegment,
      .catalog_version = u32(kVersionOffset + 4),
  };
}

Bytes WithFreshCrc(ByteView image, PostgresVersion version) {
  const Layout* at = LayoutOf(version);
  if (at == kLayouts.end() || image.size() < at->crc + 4) return Bytes(image);
  Bytes sealed(image.substr(0, at->crc));
  Put(sealed, ControlCrc(sealed, version));
  return sealed.append(image.substr(sealed.size()));
}

Bytes WithFields(ByteView image, PostgresVersion version, const ControlFile& fields) {
  const Layout& at = *LayoutOf(version);
  const bool is_wide = version >= kPostgres19;
  const size_t next_member = at.oldest_xid - (is_wide ? 8 : 4);
  Bytes changed(image);
  const auto put = [&](size_t offset, auto value) {
    std::memcpy(&changed.at(offset), &value, sizeof value);
  };
  put(0, fields.system_id);
  put(16, fields.state);
  put(32, fields.checkpoint);
  put(at.next_xid_epoch, fields.next_xid_epoch);
  put(at.next_xid, fields.next_xid);
  put(next_member - 4, fields.next_multixact);
  is_wide ? put(next_member, fields.next_member)
          : put(next_member, static_cast<uint32_t>(fields.next_member));
  put(at.oldest_xid, fields.oldest_xid);
  put(at.oldest_xid + 4, fields.oldest_xid_database);
  put(at.oldest_xid + 8, fields.oldest_multixact);
  put(at.min_recovery_point, fields.min_recovery_point);
  put(at.min_recovery_point + 8, fields.min_recovery_timeline);
  if (at.tracks_commit_ts != 0) put(at.tracks_commit_ts, fields.tracks_commit_ts);
  if (ParseControlFile(image, version).value().has_data_checksums != fields.has_data_checksums)
    put(at.block_bytes + (is_wide ? 44 : 36), uint32_t{fields.has_data_checksums});
  return WithFreshCrc(changed, version);
}

Bytes WithCheckpoint(ByteView image, PostgresVersion version, ByteView checkpoint,
                     bool is_guessed) {
  const Layout& at = *LayoutOf(version);
  const size_t unlogged_lsn = at.min_recovery_point - 8;
  if (checkpoint.size() != unlogged_lsn - at.redo)
    throw Malformed("a checkpoint has another size than pg_control's");
  Bytes changed(image);
  changed.replace(at.redo, checkpoint.size(), checkpoint);
  if (!is_guessed) return WithFreshCrc(changed, version);
  // Above any that an unlogged index has. A standby needs a wal_level, and no limits to live up to.
  Bytes settings;
  Put(settings, WalLocation{1} << 48);
  changed.replace(unlogged_lsn, settings.size(), settings);
  const size_t wal_level = at.min_recovery_point + 36;
  changed.replace(wal_level, at.tracks_commit_ts - wal_level, at.tracks_commit_ts - wal_level,
                  '\0');
  changed[wal_level] = version < kPostgres96 ? 2 : 1;
  return WithFreshCrc(changed, version);
}

std::optional<Bytes> WithoutRecoveryPoint(ByteView image, PostgresVersion version) {
  if (!ParseControlFile(image, version)) return std::nullopt;
  const Layout* at = LayoutOf(version);
  Bytes rest(image);
  const auto blank = [&](size_t offset, size_t size) { rest.replace(offset, size, size, '\0'); };
  blank(kTimeOffset, sizeof(int64_t));
  blank(at->min_recovery_point, sizeof(WalLocation) + sizeof(uint32_t));
  blank(at->crc, sizeof(uint32_t));
  return rest;
}

Bytes ReadLiveControlImage(File& file, PostgresVersion version) {
  Bytes image;
  for (int attempt = 0; attempt < 5 && !ParseControlFile(image, version); ++attempt) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10) * attempt);
    image = file.Read(0, kControlFileBytes + 1);
  }
  return image;
}

}  // namespace clogfs
