// Finding and reading the files of a cluster's tables, with no server. They may change or go at
// any moment, so whatever cannot be read is passed over.

#pragma once

#include <chrono>
#include <functional>

#include "clogengine/audit/heap_page.h"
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

}  // namespace clogfs
