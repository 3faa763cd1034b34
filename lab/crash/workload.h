// Concurrent clients that keep all four SLRUs busy, and note in the ledger what they are told.

#pragma once

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "lab/crash/ledger.h"
#include "lab/rig.h"

namespace clogfs::lab {

// Initializes a cluster for the workload, and leaves it stopped.
void PrepareCluster(Cluster& cluster);

// The statements that write an entry's part 1.
std::string SecondPart(EntryId id, Dice& dice);

class Workload {
 public:
  struct Options {
    const Cluster& primary;
    const Cluster* standby;  // If there is one, it is made to take restartpoints.
    Ledger& ledger;
    uint64_t seed;
    // Whether a server may rightly be failing by now.
    std::function<bool()> power_is_off;
    bool evicts_xact = false;  // From PostgreSQL 10, which has txid_status.
  };

  explicit Workload(Options options);
  ~Workload() { Finish(); }

  // Waits for the clients to stop. Returns the errors that they met while the power was on.
  std::vector<std::string> Finish();
  // If it was asked for them, waits until they are under way.
  void AwaitXactEvictions() const;
  uint64_t xact_evictions() const { return xact_evictions_; }

 private:
  using Step = std::function<void(Connection&, Dice&)>;

  void AddClient(const Cluster& server, Step step);
  void Transact(Connection& session, Dice& dice, uint64_t longest_pause_ms);
  bool EvictsXact() const;
  void EvictXact(Connection& session);
  void Pause(uint64_t milliseconds) const;

  const Options options_;
  Dice dice_;
  std::atomic<bool> stopping_ = false;
  std::atomic<uint64_t> xact_evictions_ = 0;
  std::mutex mutex_;
  std::vector<std::string> errors_;
  std::vector<std::thread> clients_;
};

}  // namespace clogfs::lab
