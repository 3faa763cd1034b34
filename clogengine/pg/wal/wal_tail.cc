#include "clogengine/pg/wal/wal_tail.h"

#include <chrono>

#include "clogengine/audit/cluster/native_survey.h"
#include "clogengine/base/encoding.h"
#include "iosched/linux_disk.h"

namespace clogfs::doctor {
namespace {

WalReader ReaderOfNewestTimeline(const DataDirectory& data) {
  if (data.version < kPostgres95) throw Malformed("the WAL of PostgreSQL 9.4 has another format");
  const std::unique_ptr<Directory> folder = OpenLinuxDirectory(data.path);
  const ControlFile control = RequireUsableControlFile(data, ReadControlImage(data, *folder));
  return {*folder, data.version, control.system_id, NewestTimeline(*folder, data.version)};
}

}  // namespace

WalTail::WalTail(const DataDirectory& data) : reader_(ReaderOfNewestTimeline(data)) {
  const std::vector<WalLocation> segments = reader_.Segments();
  if (segments.empty()) throw Malformed("no WAL file is in use");
  reader_.Seek(reader_.LastPageOf(segments.back()));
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

}  // namespace clogfs::doctor
