// Evidence that says just what a test tells it to, so that the judge's rules need no disk.

#pragma once

#include "clogengine/audit/evidence/evidence.h"

namespace clogfs::sim {

struct GivenEvidence final : Evidence {
  const RecentWal& Recent() override { return recent; }
  std::set<PageId> WhichWereUsed(const std::map<PageId, bool>& pages) override {
    std::set<PageId> used;
    for (const auto& [page, is_present] : pages) {
      if (was_used(page)) used.insert(page);
    }
    return used;
  }
  std::optional<CopiedPage> CopyOf(PageId page, bool /*truncated*/) override {
    return copies.contains(page.page) ? std::optional(copies[page.page]) : std::nullopt;
  }
  std::optional<CopiedPage> FullerCopyOf(PageId page, ByteView native) override {
    const std::optional<CopiedPage> copy = CopyOf(page, false);
    return copy && copy->image != native ? copy : std::nullopt;
  }
  Claim ClaimFor(Slru /*slru*/, WideEntry entry) const override {
    return claims.contains(entry) ? claims.at(entry) : Claim();
  }
  uint8_t UseOf(Xid xid) const override { return uses.contains(xid) ? uses.at(xid) : 0; }
  std::vector<BackupSegment> BackupsOf(SegmentId /*segment*/) override { return backups; }
  bool IsPrepared(Xid xid) const override { return prepared.contains(xid); }
  std::optional<Xid> UnusedFrom() const override { return unused_from; }
  const Coverage& coverage() const override { return seen; }

  RecentWal recent{kPostgres18, 0};
  std::function<bool(PageId)> was_used = [](PageId) { return false; };
  std::map<PageNumber, CopiedPage> copies;
  std::map<WideEntry, Claim> claims;
  std::map<Xid, uint8_t> uses;
  std::vector<BackupSegment> backups;
  std::set<Xid> prepared;
  std::optional<Xid> unused_from;
  Coverage seen{.has_read_rows = true};
};

// Of a cluster whose XIDs run from 3 to `next_xid`.
inline Bounds BoundsUpTo(Xid next_xid, Bounds bounds = {}) {
  bounds.start.version = kPostgres18;
  bounds.control.next_xid = next_xid;
  bounds.control.oldest_xid = 3;
  for (const Slru slru : SlrusOf(kPostgres18)) bounds.slrus[slru] = BoundsOf(bounds.control, slru);
  return bounds;
}

}  // namespace clogfs::sim
