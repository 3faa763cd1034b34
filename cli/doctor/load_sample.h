// Watches a running server for a while, from outside: its WAL, and its processes in /proc.

#pragma once

#include <sys/types.h>

#include <bitset>
#include <chrono>
#include <map>
#include <optional>
#include <string>

#include "clogengine/pg/data_directory.h"
#include "clogengine/pg/wal/wal_reader.h"

namespace clogfs::doctor {

// Each for one second.
struct WalRates {
  double xids = 0;
  double subtransactions = 0;
  // Signs of a transaction with more subtransactions than a backend can list in shared memory.
  double subtransaction_overflows = 0;
  double offset_pages = 0;
  double member_pages = 0;
};

class WalCounts {
 public:
  void Add(const WalRecord& record, PostgresVersion version);
  WalRates Over(double seconds) const;

 private:
  static constexpr uint32_t kChunk = 4096;
  std::map<uint32_t, std::bitset<kChunk>> xids_;
  WalRates totals_;
};

struct LockWaits {
  // For rows, tables and advisory locks: the mean number of backends that wait.
  double waiting_backends = 0;
  // For lightweight locks: the share of the time in which several backends wait.
  double contended_share = 0;
};

struct LoadSample {
  std::optional<WalRates> rates;
  std::string why_no_rates;
  LockWaits locks;
};

// Call this as the owner.
LoadSample SampleLoad(const DataDirectory& data, pid_t postmaster, std::chrono::seconds duration);

}  // namespace clogfs::doctor
