#include "clogengine/state/provenance.h"

#include <algorithm>
#include <bit>

#include "clogengine/base/encoding.h"
#include "clogengine/pg/page_content.h"

namespace clogfs {

FileStamp StampOf(const FileStatus& status) {
  Bytes identity;
  Put<uint64_t>(identity, status.st_ino);
  Put<uint64_t>(identity, status.st_size);
  Put<uint64_t>(identity, status.st_ctim.tv_sec);
  return FileStamp{Crc32c(identity)} << 32 | FileStamp{1} << 31 | status.st_ctim.tv_nsec;
}

void LateXids::Add(Xid first, Mask mask) {
  if (mask == 0) return;
  if (masks.empty() || masks.back().first < first) {
    masks.emplace_back(first, mask);
    return;
  }
  const auto at = std::ranges::lower_bound(masks, std::pair(first, Mask{0}));
  if (at->first == first) {
    at->second |= mask;
  } else {
    masks.emplace(at, first, mask);
  }
}

LateXids::Mask LateXids::MaskAt(Xid first) const {
  const auto at = std::ranges::lower_bound(masks, std::pair(first, Mask{0}));
  return at != masks.end() && at->first == first ? at->second : 0;
}

void Provenance::NoteFound(SegmentId segment, uint64_t offset, ByteView bytes) {
  for (PageNumber page = PagesIn(offset); page < (offset + bytes.size()) / kPageBytes; ++page) {
    const ByteView image = bytes.substr(page * kPageBytes - offset, kPageBytes);
    found_blank[page] = IsBlank(image);
    // Someone has brought a better page.
    if (condemned[page] && !found_blank[page] && IsPossible({segment, page}, image)) {
      condemned.reset(page);
    }
  }
  const size_t last = bytes.find_last_not_of('\0');
  if (last == ByteView::npos) return;
  const uint32_t used = std::bit_width(static_cast<unsigned char>(bytes[last]));
  found_bits = std::max<uint32_t>(found_bits, 8 * (offset + last) + used);
}

FileStamp VouchFor(SegmentId segment, const Provenance& provenance, ByteView content,
                   const FileStatus& status, std::chrono::system_clock::time_point now) {
  // The kernel's clock ticks at least every 10 ms. Some filesystems keep whole seconds only.
  const std::chrono::milliseconds tick(status.st_ctim.tv_nsec != 0 ? 20 : 2000);
  if (ChangeTimeOf(status) + tick > now) return kNoStamp;
  for (PageNumber page = 0; page < PagesIn(content.size()) && provenance.IsFound(page); ++page) {
    if (!IsPossible({segment, page}, PageOf(content, page))) return kNoStamp;
  }
  return StampOf(status);
}

}  // namespace clogfs
