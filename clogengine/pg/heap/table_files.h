// Finding and reading the files of a cluster's tables, with no server. They may change or go at
// any moment, so whatever cannot be read is passed over.

#pragma once

#include <chrono>
#include <functional>

#include "clogengine/audit/cluster/survey.h"
#include "clogengine/audit/evidence/coverage.h"
#include "clogengine/pg/heap/heap_page.h"
#include "iosched/disk.h"

namespace clogfs {

using Deadline = std::chrono::steady_clock::time_point;

inline constexpr Deadline kNoDeadline = Deadline::max();
inline bool HasPassed(Deadline deadline) { return std::chrono::steady_clock::now() >= deadline; }

// Empty if the folder cannot be listed.
std::vector<DirectoryEntry> ListIfPossible(Directory& data, const std::string& folder);
// Empty if the file cannot be read.
Bytes ReadIfPossible(Directory& data, const std::string& path, uint64_t offset, size_t size);

// The folders of this version's databases, in all tablespaces. Each ends in the database's OID.
std::vector<std::string> DatabaseFolders(Directory& data, PostgresVersion version);

// The files of all that is logged in the WAL, indexes included. The smallest come first, since the
// catalogs are among them and tell of many transactions.
std::vector<std::string> RelationFiles(Directory& data, PostgresVersion version, Deadline deadline);

// `go_on` is asked before each large read.
void ForEachRow(Directory& data, const std::string& path,
                const std::function<void(const HeapRow&)>& take,
                const std::function<bool()>& go_on);

// A table or an index. Its files after the first have ".1", ".2" and so on added.
struct Relation {
  std::string path;  // From the data directory.
  uint32_t last_file = 0;
  uint64_t bytes = 0;
};

// Reads whole tables, and passes on no page whose header or data checksum is wrong.
class TableScan {
 public:
  using PageTaker = std::function<void(uint32_t block, ByteView page)>;

  TableScan(const ClusterView& view, PassedOverList& passed_over, Meter meter);

  // All whose rows the next server will see. After a crash it empties the unlogged ones.
  const std::vector<Relation>& relations() const { return relations_; }
  // False if rows may have gone unseen, other than on damaged pages.
  bool complete() const { return complete_; }

  // An index has no such pages.
  void ForEachPage(const Relation& relation, const PageTaker& take);
  // Empty unless it is there, and sound. `path` may be that of a visibility map.
  Bytes ReadPage(const std::string& path, uint32_t block);
  // Where a block lies.
  std::pair<std::string, uint64_t> PlaceOf(const std::string& path, uint32_t block) const;

 private:
  void ListFolder(const std::string& folder);
  // Returns false for the file of an index.
  bool ScanFile(const std::string& path, uint32_t first_block, const PageTaker& take);
  bool IsSound(ByteView page, uint32_t block) const;
  void NoteUnreadable(const std::string& path, const std::system_error& error);

  const ClusterView& view_;
  PassedOverList& passed_over_;
  const Meter meter_;
  const uint32_t blocks_per_file_;
  std::vector<Relation> relations_;
  bool complete_ = true;
  uint64_t total_bytes_ = 0;
  uint64_t bytes_done_ = 0;
};

}  // namespace clogfs
