#include "lab/crash/server_faults.h"

#include <fmt/core.h>

#include <fstream>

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

bool OverlooksTwoPhaseFile(const Cluster& server) {
  return server.LogSinceLaunch().find("could not remove file \"pg_twophase/FFFFFFFF") !=
         std::string::npos;
}

}  // namespace clogfs::lab
