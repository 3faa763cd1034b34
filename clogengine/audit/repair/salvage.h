// The folder in which a repair leaves the rows that cannot come back, and the SQL that remains to
// be run. Nothing in it is ever overwritten.

#pragma once

#include <filesystem>

#include "clogengine/audit/evidence/tables.h"

namespace clogfs {

// In the data directory.
inline constexpr const char* kSalvageFolder = "clogfs-salvage";

class Salvage {
 public:
  // Makes the folder. Throws a Problem if it cannot.
  Salvage(std::filesystem::path folder, Disk& disk);

  // Each returns the file's path, once that is durable.
  std::string SaveRows(const Table& table, ByteView rows);
  std::string SaveReindexing(const std::vector<const Table*>& tables);

 private:
  std::string Save(const std::string& stem, const char* extension, ByteView content);

  const std::filesystem::path folder_;
  Disk& disk_;
};

}  // namespace clogfs
