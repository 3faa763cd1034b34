// Follows the end of a running server's WAL. It is the one place outside shared memory that shows
// XIDs as they are used: pg_control moves only at checkpoints. PostgreSQL 9.5 and later.

#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "clogengine/data_directory.h"

namespace clogfs::doctor {

struct WalRecord {
  Xid xid = 0;
  uint8_t resource_manager = 0;
  uint8_t info = 0;
  Bytes body;  // Only its first few bytes.
};

class WalTail {
 public:
  // Starts at the present end. Throws if there is no WAL that it can read.
  explicit WalTail(const DataDirectory& data);

  // Passes on the records that have been written since the last call, and whose CRCs hold.
  void Advance(const std::function<void(const WalRecord&)>& take);

 private:
  bool TryToStartIn(const std::string& name);
  // Empty unless the page has been written for this address, and is not left from an older one.
  Bytes ReadPage(WalLocation address);
  size_t HeaderBytes(WalLocation page) const;
  bool FindRecordStart();
  std::optional<WalRecord> ReadRecord();

  const std::unique_ptr<Directory> folder_;
  std::string timeline_;
  uint64_t segment_bytes_ = 0;
  uint64_t page_bytes_ = 0;
  WalLocation position_ = 0;
  bool at_record_ = false;  // Or else at a page, which may begin with the rest of a record.
  std::pair<uint64_t, std::unique_ptr<File>> open_segment_;
  std::pair<WalLocation, Bytes> page_;
};

}  // namespace clogfs::doctor
