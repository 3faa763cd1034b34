#include "clogengine/pg/heap/table_files.h"

#include <fmt/core.h>

#include "clogengine/base/encoding.h"
#include "clogengine/pg/heap/page_checksum.h"
#include "clogengine/pg/page_content.h"

namespace clogfs {

void TableFiles::ForEachPage(const std::string& path, const PageTaker& take, uint32_t first,
                             uint32_t end) const {
  constexpr uint64_t kReadBytes = 32 * kPageBytes;
  constexpr uint64_t kAheadBytes = 4 * kMiB;
  Bytes pages;
  uint32_t block = first;
  for (uint64_t size = file_bytes_; size == file_bytes_ && block < end;) {
    const auto [name, start] = PlaceOf(path, block);
    if (name != path && !data_.Stat(name)) return;
    const std::unique_ptr<File> file = data_.Open(name, Access::kRead);
    size = std::min<uint64_t>(file->Stat().st_size, start + uint64_t{end - block} * kPageBytes);
    for (uint64_t offset = start; offset < size; offset += kReadBytes) {
      if ((offset - start) % kAheadBytes == 0 && size - offset > kReadBytes)
        clogfs::ReadAhead(*file, offset, std::min(2 * kAheadBytes, size - offset));
      file->ReadInto(offset, std::min(kReadBytes, size - offset), pages);
      if (pages.empty()) return;  // The server has just cut it.
      for (PageNumber index = 0; index < PagesIn(pages.size()); ++index, ++block) {
        ByteView page = PageOf(pages, index);
        PageKind kind = KindOf(page, block);
        Bytes again;
        if (kind == PageKind::kDamaged) {  // A read can race the server's write.
          page = again = file->Read(offset + index * kPageBytes, kPageBytes);
          kind = KindOf(page, block);
        }
        if (!take(block, page, kind)) return;
      }
    }
  }
}

void TableFiles::ReadAhead(const std::string& path, uint64_t bytes) const try {
  clogfs::ReadAhead(*data_.Open(path, Access::kRead), 0, bytes);
} catch (const std::system_error&) {
  // The read itself will tell.
}

bool TableFiles::IsCached(const std::string& path) const try {
  return data_.Open(path, Access::kRead)->IsCached(0);
} catch (const std::system_error&) {
  return true;
}

PageKind TableFiles::KindOf(ByteView page, uint32_t block) const {
  // A full disk can leave a part of a new page.
  if (page.size() < kPageBytes && IsBlank(page)) return PageKind::kNew;
  const PageKind kind = KindOfPage(page);
  if (kind == PageKind::kNew || kind == PageKind::kDamaged || !has_checksums_) return kind;
  const bool verifies = GetAt<uint16_t>(page, kPageChecksumAt) == PageChecksum(page, block);
  return verifies ? kind : PageKind::kDamaged;
}

std::pair<std::string, uint64_t> TableFiles::PlaceOf(const std::string& path,
                                                     uint32_t block) const {
  const uint64_t number = block * kPageBytes / file_bytes_;
  return {number == 0 ? path : fmt::format("{}.{}", path, number),
          block * kPageBytes % file_bytes_};
}

Bytes TableFiles::ReadPage(const std::string& path, uint32_t block) const {
  const auto [file, offset] = PlaceOf(path, block);
  const Bytes page = ReadIfPossible(data_, file, offset, kPageBytes);
  return page.size() == kPageBytes && KindOf(page, block) != PageKind::kDamaged ? page : Bytes();
}

}  // namespace clogfs
