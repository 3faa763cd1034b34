#include "cli/doctor/load_sample.h"

#include <fmt/core.h>

#include <bitset>
#include <fstream>
#include <sstream>
#include <thread>

#include "cli/doctor/wal_tail.h"
#include "clogengine/encoding.h"
#include "fusefs/process_title.h"
#include "iosched/linux_disk.h"

namespace clogfs::doctor {
namespace {

constexpr int kLooksPerSecond = 10;

// From rmgrlist.h, xact.h, multixact.h, xlogrecord.h and proc.h. The same from 9.5 to 18.
constexpr uint8_t kTransactionManager = 1;
constexpr uint8_t kMultixactManager = 6;
constexpr uint8_t kOperationMask = 0x70;
constexpr uint8_t kHasInfo = 0x80;
enum : uint8_t { kCommit = 0x00, kAbort = 0x20, kAssignment = 0x50 };
enum : uint8_t { kZeroOffsetPage = 0x00, kZeroMemberPage = 0x10 };
enum : uint32_t { kHasDatabase = 1, kHasSubtransactions = 2 };
enum : uint8_t { kTopXidTag = 252, kOriginTag = 253, kLongDataTag = 254 };
constexpr uint32_t kCachedSubtransactions = 64;

// For a record that refers to no block.
Decoder MainData(const WalRecord& record) {
  Decoder body(record.body);
  auto tag = body.Get<uint8_t>();
  for (; tag == kTopXidTag || tag == kOriginTag; tag = body.Get<uint8_t>()) {
    body.Take(tag == kTopXidTag ? 4 : 2);
  }
  body.Take(tag == kLongDataTag ? 4 : 1);
  return body;
}

uint32_t SubtransactionsEndedBy(const WalRecord& record) {
  if ((record.info & kHasInfo) == 0) return 0;
  Decoder data = MainData(record);
  data.Take(8);  // The time.
  const auto parts = data.Get<uint32_t>();
  if ((parts & kHasDatabase) != 0) data.Take(8);
  return (parts & kHasSubtransactions) != 0 ? data.Get<uint32_t>() : 0;
}

class WalCounts {
 public:
  void Add(const WalRecord& record) {
    // Counting is safe from one old transaction's record, as a difference of XIDs would not be.
    if (record.xid != 0) xids_[record.xid / kChunk].set(record.xid % kChunk);
    const uint8_t operation = record.info & kOperationMask;
    if (record.resource_manager == kMultixactManager) {
      totals_.offset_pages += operation == kZeroOffsetPage;
      totals_.member_pages += operation == kZeroMemberPage;
    }
    if (record.resource_manager != kTransactionManager) return;
    if (operation == kCommit || operation == kAbort) {
      const uint32_t count = SubtransactionsEndedBy(record);
      totals_.subtransactions += count;
      totals_.subtransaction_overflows += count > kCachedSubtransactions;
    } else if (operation == kAssignment) {  // This shows a transaction that is still open.
      Decoder data = MainData(record);
      data.Take(sizeof(Xid));
      totals_.subtransaction_overflows += data.Get<uint32_t>() >= kCachedSubtransactions;
    }
  }

  WalRates Over(double seconds) const {
    double xids = 0;
    for (const auto& [chunk, seen] : xids_) xids += static_cast<double>(seen.count());
    return {xids / seconds, totals_.subtransactions / seconds,
            totals_.subtransaction_overflows / seconds, totals_.offset_pages / seconds,
            totals_.member_pages / seconds};
  }

 private:
  static constexpr uint32_t kChunk = 4096;
  std::map<uint32_t, std::bitset<kChunk>> xids_;
  WalRates totals_;
};

std::string FirstLine(pid_t process, const char* file) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/{}", process, file)), line);
  return line;
}

std::vector<pid_t> BackendsOf(pid_t postmaster) {
  std::vector<pid_t> backends;
  for (const DirectoryEntry& entry : OpenLinuxDirectory("/proc")->List(".")) {
    const pid_t process = std::atoi(entry.name.c_str());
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
  with_wal([&] { wal.emplace(data); });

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
    with_wal([&] { wal->Advance([&](const WalRecord& record) { counts.Add(record); }); });
  } while (steady_clock::now() < start + duration);

  sample.locks.waiting_backends /= looks;
  sample.locks.contended_share /= looks;
  const std::chrono::duration<double> elapsed = steady_clock::now() - start;
  if (sample.why_no_rates.empty()) sample.rates = counts.Over(elapsed.count());
  return sample;
}

}  // namespace clogfs::doctor
