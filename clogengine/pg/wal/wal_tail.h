// Follows the end of a running server's WAL. It is the one place outside shared memory that shows
// XIDs as they are used: pg_control moves only at checkpoints. PostgreSQL 9.5 and later.

#pragma once

#include <functional>

#include "clogengine/pg/wal/wal_reader.h"

namespace clogfs {

class WalTail {
 public:
  // Starts at the present end. Throws if there is no WAL that it can read.
  WalTail(const WalArchives& own, const ControlFile& control);

  // Passes on the records that have been written since the last call.
  void Advance(const std::function<void(const WalRecord&)>& take);

 private:
  WalReader reader_;
};

}  // namespace clogfs
