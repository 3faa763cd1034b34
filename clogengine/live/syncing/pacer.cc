#include "clogengine/live/syncing/pacer.h"

#include <spdlog/spdlog.h>

#include <utility>

namespace clogfs {
namespace {

constexpr std::chrono::milliseconds kPacingInterval(250);
constexpr size_t kFilesPacedAtOnce = 32;

}  // namespace

std::chrono::milliseconds Pacer::Step() {
  try {
    if (!lifecycle_.Now().Resting()) Work();
    last_failure_.clear();
  } catch (const std::runtime_error& error) {
    if (std::exchange(last_failure_, error.what()) != error.what()) {
      spdlog::error("background work failed: {}", error.what());
    }
  }
  return kPacingInterval;
}

void Pacer::Work() {
  if (journal_.SyncDue()) journal_.SyncAll();
  if (clock_.Now() < next_writeback_) return;
  next_writeback_ = clock_.Now() + kPacingInterval;
  if (const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy()) copy->log()->ReadAhead();
  if (settings_.pace_writeback) journal_.group().Pace(kFilesPacedAtOnce);
}

}  // namespace clogfs
