#include "clogengine/pg/heap/table_files.h"

#include <fmt/core.h>

#include "clogengine/base/encoding.h"
#include "clogengine/pg/heap/page_checksum.h"
#include "clogengine/pg/page_content.h"

namespace clogfs {

void TableFiles::ForEachPage(const std::string& path, const PageTaker& take) const {
  constexpr uint64_t kReadBytes = 32 * kPageBytes;
  uint32_t block = 0;
  for (uint64_t size = file_bytes_; size == file_bytes_;) {
    const std::string name = PlaceOf(path, block).first;
    if (block > 0 && !data_.Stat(name)) return;
    const std::unique_ptr<File> file = data_.Open(name, Access::kRead);
    size = file->Stat().st_size;
    for (uint64_t offset = 0; offset < size; offset += kReadBytes) {
      const Bytes pages = file->Read(offset, std::min(kReadBytes, size - offset));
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
