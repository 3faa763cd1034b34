#include "lab/crash/aim.h"

#include <fmt/core.h>

#include "clogengine/pg/data_directory.h"
#include "lab/disk/disk_script.h"

namespace clogfs::lab {
namespace {

// What a file in pg_twophase starts with.
Bytes TwoPhaseMagic(PostgresVersion version) {
  const char lowest = version < kPostgres96 ? 0x32 : version < kPostgres11 ? 0x33 : 0x34;
  return lowest + Bytes("\x45\xF9\x57");
}

}  // namespace

std::string_view AimName(Aim aim) {
  constexpr std::array kNames = {"at any write",
                                 "at any flush",
                                 "inside a barrier",
                                 "between a barrier and pg_control",
                                 "between pg_twophase and pg_control",
                                 "during a catalog flush",
                                 "during an unmount",
                                 "during a new worker's takeover",
                                 "during a new keeper's takeover",
                                 "during an attach",
                                 "during an upgrade",
                                 "after an unmount under the server",
                                 "after dead mounts were cleared",
                                 "during clogfs's recovery",
                                 "during the server's recovery",
                                 "during or just after a promotion",
                                 "during a point-in-time recovery",
                                 "at any moment"};
  return kNames.at(static_cast<size_t>(aim));
}

Sights::Sights(const Cluster& prepared)
    : version_(prepared.postgres().version),
      control_prefix_(ReadFile(prepared.data() / kControlFilePath).substr(0, 16)) {}

std::string Sights::TriggerFor(Aim aim, const Mount* clogfs, Dice& dice) const {
  const auto trigger = [&](const char* kind, uint64_t least, uint64_t most,
                           const std::string& condition = "") {
    return fmt::format("cut {} {} {}", kind, dice.Between(least, most), condition);
  };
  switch (aim) {
    case Aim::kAnyWrite:
      return trigger("write", 1, 200);
    case Aim::kAnyFlush:
      return trigger("flush", 1, 30);
    case Aim::kBeforeControlWrite:
      return trigger("any", 1, 1, "after-sector " + Hex(control_prefix_));
    case Aim::kAfterTwoPhase:
      // The file's own fsync takes up to two flushes.
      return trigger("flush", 2, 4, "after-sector " + Hex(TwoPhaseMagic(version_)));
    case Aim::kCatalogFlush:
      // Each of RocksDB's table files ends with its properties. The manifest is written next.
      return clogfs ? trigger("flush", 1, 6, "after-bytes " + Hex("rocksdb.block.based")) : "";
    case Aim::kInsideBarrier:
    case Aim::kUnmount:
      if (clogfs == nullptr) return "";
      return trigger("any", 1, aim == Aim::kUnmount ? 8 : 20,
                     fmt::format("while-syncing {}", clogfs->Count("worker_pid")));
    case Aim::kTakeover:
    case Aim::kKeeperTakeover:
    case Aim::kUpgrade:
      return trigger("flush", 1, 8);
    case Aim::kAttach:
    case Aim::kAfterUnmount:
      return trigger("flush", 1, 60);
    default:
      return "";
  }
}

std::string Sights::TriggerInRecovery(Aim aim, Dice& dice) const {
  if (aim == Aim::kClogfsRecovery) return fmt::format("cut flush {}", dice.Between(1, 16));
  if (aim == Aim::kPromotion) return fmt::format("cut flush {}", dice.Between(1, 40));
  if (aim == Aim::kPointInTimeRecovery) {
    return fmt::format("cut flush {} after-sector {}", dice.Between(1, 120), Hex(control_prefix_));
  }
  // A starting server syncs every file, then writes pg_control, and then replays.
  return fmt::format("cut any {} after-sector {}", dice.Between(1, 60), Hex(control_prefix_));
}

}  // namespace clogfs::lab
