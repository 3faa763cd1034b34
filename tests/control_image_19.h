// A made-up pg_control of PostgreSQL 19, for tests that have no such server. The places are those
// at which 19rc1 writes each field.

#pragma once

#include "clogengine/base/encoding.h"
#include "clogengine/pg/control_file.h"

namespace clogfs::test {

inline Bytes ControlImage19(const ControlFile& fields, uint32_t control_version = 1905) {
  Bytes image(308, '\0');
  const auto put = [&](size_t at, auto value) { std::memcpy(&image[at], &value, sizeof value); };
  put(0, fields.system_id);
  put(8, control_version);
  put(16, fields.state);
  put(32, fields.checkpoint);
  put(40, fields.redo);
  put(48, fields.timeline);
  put(72, fields.FullNextXid());
  put(84, fields.next_multixact);
  put(88, fields.next_member);
  put(96, fields.oldest_xid);
  put(100, fields.oldest_xid_database);
  put(104, fields.oldest_multixact);
  put(112, fields.checkpoint_time);
  put(120, fields.oldest_commit_ts_xid);
  put(124, fields.newest_commit_ts_xid);
  put(128, fields.oldest_active_xid);
  put(144, fields.min_recovery_point);
  put(208, fields.tracks_commit_ts);
  put(224, uint32_t{kPageBytes});
  put(232, fields.pages_per_segment);
  put(236, fields.wal_page_bytes);
  put(240, fields.wal_segment_bytes);
  put(268, fields.has_data_checksums);
  Put(image, Crc32c(image));
  image.resize(kControlFileBytes);
  return image;
}

}  // namespace clogfs::test
