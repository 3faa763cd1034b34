#include "fusefs/report/daemon_history.h"

#include <spdlog/spdlog.h>

#include <fstream>
#include <sstream>

#include "clogengine/base/encoding.h"
#include "clogengine/state/state_folder.h"
#include "fusefs/mounts/daemon_lock.h"
#include "fusefs/mounts/mount_sites.h"
#include "fusefs/mounts/owner.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

using Stop = History::Stop;

constexpr size_t kBootIdBytes = 36;
constexpr size_t kCheckedBytes = 2 + kBootIdBytes + 7 * sizeof(uint64_t);

struct HistoryRecord {
  bool serving = false;
  DaemonPlace place;
  History history;
};

Bytes Encode(const HistoryRecord& record) {
  const auto& [serving, place, history] = record;
  Bytes out;
  Put<uint8_t>(out, serving ? 1 : 0);
  Put(out, history.last_stop);
  out += place.boot_id;
  out.resize(2 + kBootIdBytes);
  Put(out, place.init_start_ticks);
  Put(out, place.folder_device);
  Put(out, place.folder_inode);
  Put(out, history.deaths);
  Put<int64_t>(out, history.death_found_at);
  Put(out, history.pages_healed);
  Put<int64_t>(out, history.healed_at);
  Put(out, Crc32c(out));
  return out;
}

HistoryRecord Decode(ByteView bytes) {
  if (GetAt<uint32_t>(bytes, kCheckedBytes) != Crc32c(bytes.substr(0, kCheckedBytes))) {
    throw Malformed("the history's CRC is wrong");
  }
  Decoder in(bytes);
  HistoryRecord record;
  auto& [serving, place, history] = record;
  serving = in.Get<uint8_t>() != 0;
  history.last_stop = in.Get<Stop>();
  if (history.last_stop > Stop::kReboot) history.last_stop = Stop::kUnknown;
  const ByteView boot_id = in.Take(kBootIdBytes);
  place.boot_id = boot_id.substr(0, boot_id.find('\0'));
  place.init_start_ticks = in.Get<uint64_t>();
  place.folder_device = in.Get<uint64_t>();
  place.folder_inode = in.Get<uint64_t>();
  history.deaths = in.Get<uint64_t>();
  history.death_found_at = in.Get<int64_t>();
  history.pages_healed = in.Get<uint64_t>();
  history.healed_at = in.Get<int64_t>();
  return record;
}

uint64_t InitStartTicks() {
  constexpr int kFieldsBetweenNameAndStart = 19;
  std::ifstream file("/proc/1/stat");
  std::string text;
  std::getline(file, text, '\0');
  std::istringstream fields(text.substr(text.rfind(')') + 1));
  std::string skipped;
  for (int i = 0; i < kFieldsBetweenNameAndStart; ++i) fields >> skipped;
  uint64_t ticks = 0;
  fields >> ticks;
  return ticks;
}

DaemonPlace PresentPlace(Directory& global) {
  const FileStatus folder = global.Stat(kStateFolder).value_or(FileStatus{});
  DaemonPlace place{"", InitStartTicks(), folder.st_dev, folder.st_ino};
  std::ifstream("/proc/sys/kernel/random/boot_id") >> place.boot_id;
  return place;
}

std::optional<HistoryRecord> LoadRecord(Directory& global) try {
  StateFolder::Inspect(global);
  const std::unique_ptr<File> file =
      global.Open(Locate(global, StatePart::kHistory), Access::kRead);
  return Decode(file->Read(0, kCheckedBytes + sizeof(uint32_t)));
} catch (const std::exception&) {
  return std::nullopt;
}

// Returns whether it could.
bool SaveRecord(Directory& global, const HistoryRecord& record, bool may_create) try {
  StateFolder::Inspect(global);
  const std::string path = Locate(global, StatePart::kHistory);
  std::unique_ptr<File> file;
  try {
    file = global.Open(path, Access::kReadWrite);
  } catch (const std::system_error& error) {
    if (!may_create || error.code() == std::errc::too_many_files_open) throw;
    // One that stayed as it is would tell of a death at the next clean stop.
    if (global.Stat(path)) global.Unlink(path);
    file = global.Create(path, StateFileMode(global));
  }
  file->Write(0, Encode(record));
  return true;
} catch (const std::exception&) {
  return false;
}

bool FileIsThere(Directory& global) try {
  return Has(global, StatePart::kHistory);
} catch (const std::system_error&) {
  return false;
}

bool ClusterIsShutDown(const DataDirectory& data) try {
  const auto file = OpenLinuxDirectory(data.path)->Open(kControlFilePath, Access::kRead);
  const std::optional<ControlFile> control =
      ParseControlFile(file->Read(0, kControlFileBytes), data.version);
  return control && control->IsShutDown();
} catch (const std::system_error&) {
  return false;  // As behind dead mounts.
}

// The history with the end of the daemon that the record calls serving.
History Ended(const HistoryRecord& record, const DataDirectory& data, Directory& global,
              std::time_t found_at) {
  const DaemonPlace now = PresentPlace(global);
  const bool elsewhere = now.init_start_ticks != record.place.init_start_ticks;
  History history = record.history;
  history.last_stop = HowItEnded(record.place, now, elsewhere && ClusterIsShutDown(data));
  if (history.last_stop == Stop::kDied) {
    ++history.deaths;
    history.death_found_at = found_at;
  }
  return history;
}

}  // namespace

Stop HowItEnded(const DaemonPlace& then, const DaemonPlace& now, bool cluster_shut_down) {
  // A backup or a snapshot that was taken under a daemon says "serving" too.
  if (then.folder_inode != now.folder_inode) return Stop::kUnknown;
  if (!then.boot_id.empty() && !now.boot_id.empty() && then.boot_id != now.boot_id) {
    return Stop::kReboot;
  }
  if (then.folder_device != now.folder_device) return Stop::kUnknown;
  // A container ends with its server, and the kernel kills the daemon before that can stop.
  const bool other_container = then.init_start_ticks != 0 && now.init_start_ticks != 0 &&
                               then.init_start_ticks != now.init_start_ticks;
  return other_container && cluster_shut_down ? Stop::kClean : Stop::kDied;
}

std::optional<History> DaemonHistory::Read(const DataDirectory& data) try {
  const AsOwner as_owner(data);
  const std::unique_ptr<Directory> global = OpenLinuxDirectory(data.PathOf("global"));
  std::optional<HistoryRecord> record = LoadRecord(*global);
  if (record && record->serving) {
    // A daemon that cannot be reached still has the lock. One may also have stopped meanwhile.
    if (const Descriptor lock = TryDaemonLock(data)) {
      record = LoadRecord(*global);
      if (record && record->serving) return Ended(*record, data, *global, 0);
    }
  }
  return record ? std::optional(record->history) : std::nullopt;
} catch (const std::exception&) {
  return std::nullopt;
}

void DaemonHistory::Settle(const DataDirectory& data) try {
  const AsOwner as_owner(data);
  const std::unique_ptr<Directory> global = OpenLinuxDirectory(data.PathOf("global"));
  const std::optional<HistoryRecord> record = LoadRecord(*global);
  if (!record || !record->serving) return;
  SaveRecord(*global, {false, record->place, Ended(*record, data, *global, std::time(nullptr))},
             true);
} catch (const std::exception&) {
  // The caller has mounts to clear, whatever becomes of the record.
}

void DaemonHistory::AddHealed(Directory& global, uint64_t pages) {
  if (pages == 0) return;
  HistoryRecord record = LoadRecord(global).value_or(HistoryRecord{});
  record.history.pages_healed += pages;
  record.history.healed_at = std::time(nullptr);
  SaveRecord(global, record, true);
}

DaemonHistory::DaemonHistory(std::shared_ptr<Directory> global) : global_(std::move(global)) {
  const std::optional<HistoryRecord> record = LoadRecord(*global_);
  if (!record) return;
  history_ = record->history;
  if (record->serving) return;  // This worker has taken over from another.
  if (history_.last_stop == Stop::kDied) {
    spdlog::warn("the daemon before this one died ({} death(s) on record)", history_.deaths);
  } else if (history_.last_stop == Stop::kReboot) {
    spdlog::info("the daemon before this one ended in a reboot or a power cut");
  }
}

void DaemonHistory::Keep(uint64_t pages_healed, bool at_rest) {
  if (pages_healed > pages_counted_) {
    history_.pages_healed += pages_healed - pages_counted_;
    history_.healed_at = std::time(nullptr);
    pages_counted_ = pages_healed;
    written_ = false;
  }
  if (written_ && FileIsThere(*global_)) return;
  try {
    written_ = SaveRecord(*global_, {serving_, PresentPlace(*global_), history_}, !at_rest);
  } catch (const std::system_error&) {
    written_ = false;
  }
}

void DaemonHistory::Close(uint64_t pages_healed, bool at_rest) {
  serving_ = false;
  history_.last_stop = Stop::kClean;
  written_ = false;
  Keep(pages_healed, at_rest);
}

}  // namespace clogfs
