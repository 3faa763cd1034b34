#pragma once

#include <bitset>
#include <map>

#include "clogengine/pg/entries.h"

namespace clogfs {

// A bit for each XID, on those pages of pg_xact that have any.
class XidSet {
 public:
  void Add(Xid xid) { pages_[xid / kXidsPerPage].set(xid % kXidsPerPage); }

  bool Contains(Xid xid) const {
    const auto page = pages_.find(xid / kXidsPerPage);
    return page != pages_.end() && page->second[xid % kXidsPerPage];
  }

  template <typename Take>
  void ForEach(const Take& take) const {
    for (const auto& [page, bits] : pages_) {
      for (uint32_t place = 0; place < kXidsPerPage; ++place) {
        if (bits[place]) take(page * kXidsPerPage + place);
      }
    }
  }

  bool AnyOnPageOf(Xid xid) const { return pages_.contains(xid / kXidsPerPage); }
  bool Empty() const { return pages_.empty(); }

 private:
  static constexpr uint32_t kXidsPerPage = EntriesPerPage(Slru::kXact);

  std::map<uint32_t, std::bitset<kXidsPerPage>> pages_;
};

}  // namespace clogfs
