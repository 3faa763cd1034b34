// Reading the files of a table, with no server.

#pragma once

#include <functional>

#include "clogengine/pg/heap/heap_page.h"
#include "iosched/disk.h"

namespace clogfs {

// A table goes by the path of its first file. The others have ".1", ".2" and so on added.
class TableFiles {
 public:
  // Returns whether to go on. A page with the wrong data checksum is kDamaged.
  using PageTaker = std::function<bool(uint32_t block, ByteView page, PageKind kind)>;

  TableFiles(Directory& data, const ControlFile& control)
      : data_(data),
        file_bytes_(std::max<uint64_t>(control.blocks_per_table_file, 1) * kPageBytes),
        has_checksums_(control.has_data_checksums) {}

  // As the server does, it ends with the first file that is not full. Throws std::system_error.
  void ForEachPage(const std::string& path, const PageTaker& take, uint32_t first = 0,
                   uint32_t end = UINT32_MAX) const;
  // For a table that is about to be read with many others.
  void ReadAhead(const std::string& path, uint64_t bytes) const;
  bool IsCached(const std::string& path) const;
  // Empty unless it is there, and sound. `path` may be that of a visibility map.
  Bytes ReadPage(const std::string& path, uint32_t block) const;
  // The file and the offset.
  std::pair<std::string, uint64_t> PlaceOf(const std::string& path, uint32_t block) const;
  uint64_t file_bytes() const { return file_bytes_; }

 private:
  PageKind KindOf(ByteView page, uint32_t block) const;

  Directory& data_;
  const uint64_t file_bytes_;
  const bool has_checksums_;
};

}  // namespace clogfs
