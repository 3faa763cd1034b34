// The framing of PostgreSQL's WAL, which has hardly changed since 9.5.

#pragma once

#include <fmt/chrono.h>

#include <string>

#include "clogengine/base/numbers.h"
#include "clogengine/pg/control_file.h"

namespace clogfs::wal {

// XLogPageHeaderData, and XLogLongPageHeaderData on a segment's first page.
inline constexpr size_t kMagicAt = 0;
inline constexpr size_t kPageFlagsAt = 2;
inline constexpr size_t kPageAddressAt = 8;
inline constexpr size_t kContinuedBytesAt = 16;
inline constexpr size_t kSystemIdAt = 24;
inline constexpr size_t kSegmentBytesAt = 32;
inline constexpr size_t kPageBytesAt = 36;
inline constexpr size_t kShortHeaderBytes = 24;
inline constexpr size_t kLongHeaderBytes = 40;
inline constexpr uint16_t kContinuesRecord = 1;

// The flag of a page that replaces the rest of a record. 19 gave it the bit of one that it dropped.
constexpr uint16_t OverwritesRecordFlag(uint16_t magic) {
  constexpr uint16_t kMagicOf18 = 0xD118;
  return magic > kMagicOf18 ? 4 : 8;
}

// XLogRecord.
inline constexpr size_t kXidAt = 4;
inline constexpr size_t kPreviousAt = 8;
inline constexpr size_t kInfoAt = 16;
inline constexpr size_t kResourceManagerAt = 17;
inline constexpr size_t kCrcAt = 20;
inline constexpr size_t kRecordHeaderBytes = 24;
// The record that leaves the rest of its segment unused.
inline constexpr uint8_t kSwitchInfo = 0x40;

constexpr uint64_t Aligned(uint64_t position) { return (position + 7) / 8 * 8; }

// Relative to the data directory.
inline std::string Folder(PostgresVersion version) {
  return version < kPostgres10 ? "pg_xlog" : "pg_wal";
}

// As PostgreSQL prints it.
inline std::string LocationText(WalLocation location) {
  return fmt::format("{:X}/{:X}", location >> 32, static_cast<uint32_t>(location));
}

// Of a commit, as recovery_target_time takes it.
inline std::string TimeText(uint64_t microseconds) {
  constexpr time_t kPostgresEpoch = 946'684'800;
  return fmt::format("{:%F %T}.{:06} UTC",
                     fmt::gmtime(kPostgresEpoch + static_cast<time_t>(microseconds / 1'000'000)),
                     microseconds % 1'000'000);
}

inline bool IsSegmentName(const std::string& name) {
  return name.size() == 24 && name.find_first_not_of("0123456789ABCDEF") == std::string::npos;
}

inline std::string SegmentName(uint32_t timeline, WalLocation location, uint64_t segment_bytes) {
  return fmt::format("{:08X}{:08X}{:08X}", timeline, location >> 32,
                     static_cast<uint32_t>(location) / std::max<uint64_t>(segment_bytes, 1));
}

inline WalLocation StartOf(const std::string& segment_name, uint64_t segment_bytes) {
  return (LeadingNumber<uint64_t>(segment_name.substr(8, 8), 16) << 32) +
         LeadingNumber<uint64_t>(segment_name.substr(16), 16) * segment_bytes;
}

}  // namespace clogfs::wal
