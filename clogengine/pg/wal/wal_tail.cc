#include "clogengine/pg/wal/wal_tail.h"

#include <chrono>

#include "clogengine/base/encoding.h"

namespace clogfs {

WalTail::WalTail(const WalArchives& own, const ControlFile& control)
    : reader_(own, control, own.empty() ? 0 : NewestTimeline(*own.front())) {
  if (own.empty()) throw Malformed("the WAL of PostgreSQL 9.4 has another format");
  const std::optional<WalLocation> newest = reader_.OutermostSegment(true);
  if (!newest) throw Malformed("no WAL file is in use");
  reader_.Seek(reader_.LastPageOf(*newest));
  Advance([](const WalRecord&) {});
}

void WalTail::Advance(const std::function<void(const WalRecord&)>& take) {
  // A server that writes faster than we read must not keep us here.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  while (std::chrono::steady_clock::now() < deadline) {
    const std::optional<WalRecord> record = reader_.Next();
    if (!record) return;
    take(*record);
  }
}

}  // namespace clogfs
