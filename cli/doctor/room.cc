#include "cli/doctor/room.h"

#include <fmt/core.h>

#include "clogengine/base/settings.h"
#include "clogengine/rules/reserve.h"
#include "clogengine/state/state_paths.h"
#include "iosched/linux_disk.h"

namespace clogfs::doctor {
namespace {

// A new log takes at most a quarter of the room, and at least 4 MiB.
constexpr uint64_t kLeastRoom = 16 * kMiB;

uint64_t Mib(uint64_t bytes) { return (bytes + kMiB / 2) / kMiB; }

// A daemon may be removing files meanwhile, and others' state may be closed to us.
uint64_t BytesIfReadable(Directory& global, const std::string& path) try {
  return TreeBytes(global, path);
} catch (const std::system_error&) {
  return 0;
}

}  // namespace

Finding JudgeRoom(const Room& room) {
  const uint64_t without_state = room.free + room.state_now;
  const uint64_t allowed = without_state - std::min(without_state, room.reserve);
  const uint64_t most = room.log + room.slrus + room.trash;
  const std::string figures = fmt::format(
      "The state takes {} MiB, and can grow to {} MiB: {} of log, {} of copy if no page "
      "compresses, "
      "and {} of trash. It may use {} MiB, above a reserve of {} MiB for the server",
      Mib(room.state_now), Mib(most), Mib(room.log), Mib(room.slrus), Mib(room.trash), Mib(allowed),
      Mib(room.reserve));
  // The copy grows only while a full log would still fit into it.
  if (allowed >= most + room.log) return {"room", Level::kOk, figures + ", so it fits."};
  if (allowed >= 2 * room.log + room.slrus) {
    return {"room", Level::kNote, figures + ", so the copy fits, and the trash will keep less."};
  }
  if (allowed >= kLeastRoom) {
    return {"room", Level::kWarning, figures + ", so the copy may not fit.",
            "Make room. The pages that do not fit stay unprotected."};
  }
  return {"room", Level::kWarning, figures + ", so not even the log fits.",
          "Make room. Until then nothing can be protected."};
}

Finding CheckRoom(const DataDirectory& data, std::optional<uint64_t> reserve) try {
  const EngineSettings defaults;
  const std::unique_ptr<Directory> global = OpenLinuxDirectory(data.PathOf("global"));
  const uint64_t log = BytesIfReadable(*global, LocateOrNew(*global, StatePart::kLog));
  Room room{.log = log != 0 ? log : defaults.log_bytes,
            .trash = std::max(defaults.trash_bytes,
                              BytesIfReadable(*global, LocateOrNew(*global, StatePart::kTrash))),
            .state_now = BytesIfReadable(*global, kStateFolder),
            .free = FreeBytes(*global)};
  for (const Slru slru : SlrusOf(data.version)) {
    const auto folder = OpenLinuxDirectory(data.PathOf(SlruPath(slru, data.version)));
    for (const DirectoryEntry& entry : folder->List(".")) {
      if (ParseSegmentName(slru, entry.name)) room.slrus += folder->SizeOf(entry.name).value_or(0);
    }
  }
  const DiskSpace disk = global->Space();
  room.reserve = reserve.value_or(DefaultReserve(disk.f_blocks * disk.f_frsize,
                                                 room.free + room.state_now, kLeastReserveBytes));
  return JudgeRoom(room);
} catch (const std::system_error& error) {
  return {"room", Level::kNote, fmt::format("The state's size is not known: {}.", error.what())};
}

}  // namespace clogfs::doctor
