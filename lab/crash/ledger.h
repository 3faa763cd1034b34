// The oracle: what the clients were told, and whether a recovered server agrees.
//
// Every transaction that commits leaves exactly two rows, parts 0 and 1, under its ID.

#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "clogengine/pg/segment.h"
#include "lab/rig.h"

namespace clogfs::lab {

using EntryId = int64_t;

enum class Fate {
  kAborted,    // Also while nothing has asked it to commit.
  kInDoubt,    // It may have committed or been prepared, or not.
  kPrepared,   // It must be among the prepared transactions.
  kFinishing,  // Prepared, and asked to commit. It must be one or the other.
  kCommitted,
};

struct Entry {
  Fate fate = Fate::kAborted;
  Xid xid = 0;
  std::string commit_time;    // Empty if the client never learnt it.
  bool checkpointed = false;  // Its commit time was known before a checkpoint that then completed.
};

using Entries = std::map<EntryId, Entry>;

// What a server says. Its prepared transactions are listed, then committed, and then the rest is
// read.
struct Observation {
  std::set<EntryId> prepared;
  std::map<EntryId, std::multiset<int>> parts;
  std::map<EntryId, std::string> commit_times;  // Of those too young to have been truncated.
};

// Each is a loss.
std::vector<std::string> Discrepancies(const Entries& entries, const Observation& seen);

// Thread-safe.
class Ledger {
 public:
  EntryId NewEntry();
  void Set(EntryId id, Entry entry);
  Entries Snapshot() const;
  // `before` is a snapshot from before a checkpoint that has now completed.
  void NoteCheckpoint(const Entries& before);
  // Takes what a server that passed the check says as certain from now on.
  void Settle(const Observation& seen);
  uint64_t AcknowledgedCommits() const;

 private:
  mutable std::mutex mutex_;
  Entries entries_;
  uint64_t acknowledged_commits_ = 0;
};

// Returns those that were prepared.
std::set<EntryId> CommitPrepared(Connection& session);
// Fills in all but `prepared`.
Observation Observe(const Cluster& server, const Entries& entries);
// Does nothing where the cluster lacks the extension. Returns whether it ran, and throws on damage.
bool RunAmcheck(Connection& session, PostgresVersion version);

}  // namespace clogfs::lab
