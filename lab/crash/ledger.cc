#include "lab/crash/ledger.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "clogengine/pg/entries.h"
#include "lab/crash/server_faults.h"

namespace clogfs::lab {
namespace {

// Empty if the server's answer is one that the client's knowledge allows.
std::string Discrepancy(EntryId id, const Entry& entry, const Observation& seen) {
  const auto rows = seen.parts.find(id);
  const bool present = rows != seen.parts.end();
  const bool was_prepared = seen.prepared.contains(id);
  if (present && rows->second != std::multiset{0, 1}) {
    return fmt::format("has the parts [{}] and not [0, 1]", fmt::join(rows->second, ", "));
  }
  if (entry.fate == Fate::kAborted) return present ? "never committed, but is there" : "";
  if (entry.fate == Fate::kPrepared && !was_prepared) return "was prepared, and is no longer";
  if (entry.fate == Fate::kCommitted && was_prepared) return "was committed, and is prepared again";
  if (!present) {
    return entry.fate == Fate::kInDoubt && !was_prepared ? "" : "was committed, and is missing";
  }
  const auto time = seen.commit_times.find(id);
  if (time == seen.commit_times.end()) return "";
  if (time->second.empty()) return "has lost its commit time";
  if (entry.commit_time.empty() || entry.commit_time == time->second) return "";
  return fmt::format("committed at {}, and now says {}", entry.commit_time, time->second);
}

}  // namespace

std::vector<std::string> Discrepancies(const Entries& entries, const Observation& seen) {
  std::vector<std::string> found;
  for (const auto& [id, entry] : entries) {
    const std::string what = Discrepancy(id, entry, seen);
    if (!what.empty()) found.push_back(fmt::format("entry {} (XID {}) {}", id, entry.xid, what));
  }
  for (const auto& [id, parts] : seen.parts) {
    if (!entries.contains(id)) found.push_back(fmt::format("entry {} was never written", id));
  }
  return found;
}

EntryId Ledger::NewEntry() {
  const std::lock_guard lock(mutex_);
  return entries_.try_emplace(entries_.size() + 1).first->first;
}

void Ledger::Set(EntryId id, Entry entry) {
  const std::lock_guard lock(mutex_);
  Entry& known = entries_.at(id);
  if (entry.fate == Fate::kCommitted && known.fate != Fate::kCommitted) ++acknowledged_commits_;
  known = std::move(entry);
}

Entries Ledger::Snapshot() const {
  const std::lock_guard lock(mutex_);
  return entries_;
}

void Ledger::NoteCheckpoint(const Entries& before) {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, entry] : before) {
    if (!entry.commit_time.empty()) entries_.at(id).checkpointed = true;
  }
}

void Ledger::Settle(const Observation& seen) {
  const std::lock_guard lock(mutex_);
  for (auto& [id, entry] : entries_) {
    entry.fate = seen.parts.contains(id) ? Fate::kCommitted : Fate::kAborted;
    const auto time = seen.commit_times.find(id);
    entry.commit_time = time != seen.commit_times.end() ? time->second : "";
  }
}

uint64_t Ledger::AcknowledgedCommits() const {
  const std::lock_guard lock(mutex_);
  return acknowledged_commits_;
}

std::set<EntryId> CommitPrepared(Connection& session) {
  std::set<EntryId> prepared;
  for (const Row& row : session.Query("select gid from pg_prepared_xacts")) {
    prepared.insert(std::stoll(row[0]));
  }
  for (const EntryId id : prepared) session.Query(fmt::format("commit prepared '{}'", id));
  return prepared;
}

// The clients never read these rows, so unless a VACUUM has, they have no hint bits: their
// visibility comes from pg_xact, and that of `relocked` from pg_multixact too.
Observation Observe(const Cluster& server, const Entries& entries) {
  Connection session = server.Connect();
  Observation seen;
  for (const Row& row : session.Query("select * from entries union all select * from relocked")) {
    seen.parts[std::stoll(row[0])].insert(std::stoi(row[1]));
  }
  const auto frozen = static_cast<Xid>(session.Number("select datfrozenxid from pg_database"));
  const bool server_knows = RecoversCommitTimes(session);
  if (!server_knows) session.Query("checkpoint");  // A standby's files may lag its replay.
  std::vector<std::string> times;
  for (const auto& [id, entry] : entries) {
    const bool truncated = Precedes(static_cast<Xid>(entry.xid), frozen);
    if (truncated || !seen.parts.contains(id)) continue;
    if (server_knows) {
      times.push_back(fmt::format("({}, pg_xact_commit_timestamp('{}'))", id, entry.xid));
    } else if (entry.checkpointed) {
      times.push_back(fmt::format("({}, {})", id, StoredCommitTime(server, entry.xid)));
    }
  }
  if (times.empty()) return seen;
  for (const Row& row : session.Query(fmt::format("values {}", fmt::join(times, ",")))) {
    seen.commit_times[std::stoll(row[0])] = row[1];
  }
  return seen;
}

bool RunAmcheck(Connection& session, PostgresVersion version) {
  if (session.Query("select from pg_extension where extname = 'amcheck'").empty()) return false;
  for (const char* table : {"entries", "relocked"}) {
    const char* heap_too = version >= kPostgres11 ? ", true" : "";
    session.Query(fmt::format("select bt_index_check('{}_id_idx'{})", table, heap_too));
    if (version < kPostgres14) continue;
    const auto faults = session.Query(fmt::format("select msg from verify_heapam('{}')", table));
    if (!faults.empty()) throw SqlError(fmt::format("amcheck on {}: {}", table, faults[0][0]));
  }
  return true;
}

}  // namespace clogfs::lab
