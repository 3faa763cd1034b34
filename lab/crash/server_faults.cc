#include "lab/crash/server_faults.h"

#include <fmt/core.h>

#include <fstream>

#include "clogengine/base/numbers.h"
#include "clogengine/pg/data_directory.h"

namespace clogfs::lab {

bool RecoversCommitTimes(Connection& session) {
  const int64_t release = session.Number("show server_version_num");
  if (release < 90600) return release >= 90515;
  return release < 100000 ? release >= 90611 : release >= 100006;
}

std::string StoredCommitTime(const Cluster& server, Xid xid) {
  constexpr uint32_t kEntriesPerPage = 819;
  constexpr uint32_t kEntryBytes = 10;
  const uint32_t page = xid / kEntriesPerPage;
  const SegmentId segment{Slru::kCommitTs, page / kPagesPerSegment};
  std::ifstream file(server.data() / "pg_commit_ts" / SegmentName(segment), std::ios::binary);
  int64_t microseconds = 0;
  file.seekg(page % kPagesPerSegment * kPageBytes + xid % kEntriesPerPage * kEntryBytes)
      .read(reinterpret_cast<char*>(&microseconds), sizeof microseconds);
  if (microseconds == 0) return "null::timestamptz";
  return fmt::format("timestamptz '2000-01-01 00:00+00' + interval '{} s' + interval '{} us'",
                     microseconds / 1'000'000, microseconds % 1'000'000);
}

int RemoveFutureTwoPhaseFiles(const Cluster& stopped) {
  int removed = 0;
  for (const auto& file : std::filesystem::directory_iterator(stopped.data() / "pg_twophase")) {
    const std::string name = file.path().filename();
    if (name.size() != 16) continue;
    const std::optional<ControlFile> control =
        ParseControlFile(ReadFile(stopped.data() / kControlFilePath), stopped.postgres().version);
    if (!control) break;  // The server will say so.
    const uint64_t next_xid = uint64_t{control->next_xid_epoch} << 32 | control->next_xid;
    if (LeadingNumber<uint64_t>(name, 16) >= next_xid && remove(file.path())) ++removed;
  }
  return removed;
}

}  // namespace clogfs::lab
