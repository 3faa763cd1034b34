// A place that has files of the WAL, by their names.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "clogengine/pg/version.h"
#include "iosched/disk.h"

namespace clogfs {

class WalArchive {
 public:
  virtual ~WalArchive() = default;

  // Null if there is no such file. Throws std::system_error for one that cannot be read.
  virtual std::shared_ptr<File> Open(const std::string& name) = 0;
  // The names that begin as a segment's. None if the place cannot be listed.
  virtual std::vector<std::string> SegmentNames() = 0;
  virtual bool IsThreadSafe() const { return false; }
};

using WalArchives = std::vector<std::shared_ptr<WalArchive>>;

// pg_wal, or any folder of uncompressed segments. One that cannot be opened has no files.
std::shared_ptr<WalArchive> OpenWalFolder(Directory& parent, const std::string& path);

// The cluster's own. There is none for 9.4, whose WAL has another format.
WalArchives OwnWal(Directory& data, PostgresVersion version);

}  // namespace clogfs
