#include "cli/doctor/load_sample.h"

#include <fmt/core.h>

#include <fstream>
#include <sstream>
#include <thread>

#include "clogengine/audit/cluster/native_survey.h"
#include "clogengine/base/numbers.h"
#include "clogengine/pg/process_title.h"
#include "clogengine/pg/wal/wal_records.h"
#include "clogengine/pg/wal/wal_tail.h"
#include "iosched/linux_disk.h"

namespace clogfs::doctor {
namespace {

constexpr int kLooksPerSecond = 10;

// PGPROC_MAX_CACHED_SUBXIDS, which is the same from 9.5 to 19.
constexpr uint32_t kCachedSubtransactions = 64;

std::string FirstLine(pid_t process, const char* file) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/{}", process, file)), line);
  return line;
}

std::vector<pid_t> BackendsOf(pid_t postmaster) {
  std::vector<pid_t> backends;
  for (const DirectoryEntry& entry : OpenLinuxDirectory("/proc")->List(".")) {
    const pid_t process = LeadingNumber<pid_t>(entry.name);
    const std::string status = process > 0 ? FirstLine(process, "stat") : "";
    char state = 0;
    pid_t parent = 0;
    std::istringstream(status.substr(status.rfind(')') + 1)) >> state >> parent;
    if (parent == postmaster && RoleIn(ReadProcessTitle(process)) == "backend") {
      backends.push_back(process);
    }
  }
  return backends;
}

// A backend sleeps on a semaphore only for a lightweight lock. It polls for everything else.
bool SleepsOnSemaphore(pid_t backend) {
  const std::string kernel_function = FirstLine(backend, "wchan");
  return kernel_function.find("futex") != std::string::npos ||
         kernel_function.find("semtimedop") != std::string::npos;
}

}  // namespace

void WalCounts::Add(const WalRecord& record, PostgresVersion version) {
  // Counting is safe from one old transaction's record, as a difference of XIDs would not be.
  if (record.xid != 0) xids_[record.xid / kChunk].set(record.xid % kChunk);
  totals_.offset_pages += BeginsMultixactPage(record, Slru::kOffsets);
  totals_.member_pages += BeginsMultixactPage(record, Slru::kMembers);
  if (const std::optional<TransactionEnd> end = DecodeTransactionEnd(record, version)) {
    totals_.subtransactions += static_cast<double>(end->subtransactions.count);
    totals_.subtransaction_overflows += end->subtransactions.count > kCachedSubtransactions;
  }
  totals_.subtransaction_overflows += DecodeAssignment(record) >= kCachedSubtransactions;
}

WalRates WalCounts::Over(double seconds) const {
  double xids = 0;
  for (const auto& [chunk, seen] : xids_) xids += static_cast<double>(seen.count());
  return {xids / seconds, totals_.subtransactions / seconds,
          totals_.subtransaction_overflows / seconds, totals_.offset_pages / seconds,
          totals_.member_pages / seconds};
}

LoadSample SampleLoad(const DataDirectory& data, pid_t postmaster, std::chrono::seconds duration) {
  using std::chrono::steady_clock;
  LoadSample sample;
  std::optional<WalTail> wal;
  const auto with_wal = [&](const std::function<void()>& step) {
    try {
      if (sample.why_no_rates.empty()) step();
    } catch (const std::exception& error) {
      sample.why_no_rates = error.what();
    }
  };
  with_wal([&] {
    const std::unique_ptr<Directory> folder = OpenLinuxDirectory(data.path);
    wal.emplace(OwnWal(*folder, data.version),
                RequireUsableControlFile(data, ReadControlImage(data, *folder)));
  });

  WalCounts counts;
  std::vector<pid_t> backends;
  const auto start = steady_clock::now();
  int looks = 0;
  do {
    std::this_thread::sleep_for(std::chrono::milliseconds(1000 / kLooksPerSecond));
    if (looks++ % kLooksPerSecond == 0) backends = BackendsOf(postmaster);
    int on_semaphores = 0;
    for (const pid_t backend : backends) {
      const bool waits = WaitsForLock(ReadProcessTitle(backend));
      sample.locks.waiting_backends += waits;
      on_semaphores += !waits && SleepsOnSemaphore(backend);
    }
    sample.locks.contended_share += on_semaphores >= 2;
    with_wal(
        [&] { wal->Advance([&](const WalRecord& record) { counts.Add(record, data.version); }); });
  } while (steady_clock::now() < start + duration);

  sample.locks.waiting_backends /= looks;
  sample.locks.contended_share /= looks;
  const std::chrono::duration<double> elapsed = steady_clock::now() - start;
  if (sample.why_no_rates.empty()) sample.rates = counts.Over(elapsed.count());
  return sample;
}

}  // namespace clogfs::doctor
