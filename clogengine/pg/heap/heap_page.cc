#include "clogengine/pg/heap/heap_page.h"

#include "clogengine/base/encoding.h"
#include "clogengine/pg/page_content.h"

namespace clogfs {

bool HeapRow::MayBeDeleted() const {
  return xmax != 0 && (flags & kXmaxInvalid) == 0 && !OnlyLocked();
}

std::optional<Entry> HeapRow::Multixact() const {
  if ((flags & kXmaxIsMultixact) == 0 || xmax == 0) return std::nullopt;
  return xmax;
}

RowPlace HeapRow::Successor() const {
  return {uint32_t{GetAt<uint16_t>(header, 12)} << 16 | GetAt<uint16_t>(header, 14),
          GetAt<uint16_t>(header, 16)};
}

bool HeapRow::IsHeapOnly() const { return (GetAt<uint16_t>(header, kChainFlagsAt) & 0x8000) != 0; }

bool HeapRow::HasHeapOnlySuccessor() const {
  return (GetAt<uint16_t>(header, kChainFlagsAt) & 0x4000) != 0;
}

PageKind KindOfPage(ByteView page) {
  constexpr uint16_t kSizeAndLayout = kPageBytes | 4;
  if (page.size() != kPageBytes) return PageKind::kDamaged;
  const size_t pointers_end = GetAt<uint16_t>(page, 12);
  const size_t rows_start = GetAt<uint16_t>(page, 14);
  const size_t special = GetAt<uint16_t>(page, 16);
  if (rows_start == 0) return IsBlank(page) ? PageKind::kNew : PageKind::kDamaged;
  if (GetAt<uint16_t>(page, 18) != kSizeAndLayout || pointers_end < HeapPage::kHeaderBytes ||
      pointers_end > rows_start || rows_start > special || special > kPageBytes) {
    return PageKind::kDamaged;
  }
  // Every kind of index keeps some room for itself at the end.
  return special == kPageBytes ? PageKind::kHeap : PageKind::kOther;
}

HeapPage::HeapPage(ByteView page) : page_(page) {
  if (KindOfPage(page) != PageKind::kHeap) return;
  rows_start_ = Load<uint16_t>(14);
  items_ = static_cast<uint16_t>((Load<uint16_t>(12) - kHeaderBytes) / 4);
}

}  // namespace clogfs
