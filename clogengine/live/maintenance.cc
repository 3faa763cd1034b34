#include "clogengine/live/maintenance.h"

#include <spdlog/spdlog.h>

#include <utility>

namespace clogfs {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr milliseconds kIdleStep(250);
constexpr milliseconds kBusyStep(50);
constexpr uint64_t kMostBytesFilledPerMs = 2 * kMiB;  // By a server, with no request to us.
constexpr seconds kFlushInterval(60);
constexpr seconds kAdoptionInterval(5);
constexpr int kMostDoublings = 4;

}  // namespace

Maintenance::Pause Maintenance::Step() {
  const bool owed = owes_a_step_;
  const bool busy = Attempt([this] { return Work(); });
  if (owed) owes_a_step_ = false;
  if (busy) return {kBusyStep, kBusyStep};
  return {kIdleStep, kIdleStep + milliseconds(1 + room_.SpareBytes() / kMostBytesFilledPerMs)};
}

void Maintenance::AwaitRest() {
  Attempt([this] { return lifecycle_.Now().Resting() && Work(); });
}

// Returns whether more work is waiting.
bool Maintenance::Attempt(const std::function<bool()>& work) {
  const std::lock_guard lock(step_mutex_);
  try {
    const bool busy = work();
    last_failure_.clear();
    return busy;
  } catch (const std::runtime_error& error) {
    if (std::exchange(last_failure_, error.what()) != error.what()) {
      spdlog::error("background work failed: {}", error.what());
    }
    return false;
  }
}

void Maintenance::AdmitServer(bool starting) {
  const std::lock_guard lock(step_mutex_);
  recovery_.AdmitServer(starting);
  next_adoption_ = {};
  owes_a_step_ = true;
}

bool Maintenance::Work() {
  journal_.SyncNoteIfDue();
  const EngineState state = lifecycle_.Now();
  if (state.Resting()) {
    Rest();
    // A server cannot start on a full disk.
    if (StateFolder::WhyUnusable(global_).empty() && room_.IsCrowdedOut()) KeepReserve();
    return false;
  }
  paused_ = false;

  bool hurries = false;
  if (!state.unmounting) {
    hurries = barriers_.Step();
    if (StateFolder::WhyUnusable(global_).empty()) KeepReserve();
    AdoptIfDue();
  }
  std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  if (!copy) return false;
  // The server can fill what is left in a moment.
  hurries |= room_.IsClose();
  std::string harm = lifecycle_.folder().Harm();
  if (harm.empty()) harm = FlushIfDue(*copy);
  if (harm.empty()) return !state.unmounting && (scrubber_.Step(*copy) || hurries);
  copy.reset();
  protection_.GiveUpState(harm);
  if (!state.unmounting) AdoptIfDue();
  return false;
}

// A trash that cannot be pruned must not hold up the flush, for which writes wait.
void Maintenance::KeepReserve() try {
  trash_.Prune();
  std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  const bool could_grow = room_.MayGrow();
  const Crowding crowding = room_.Keep(copy ? copy->log()->capacity() : 0);
  if (!could_grow && room_.MayGrow()) scrubber_.Restart();
  const bool gives_up = std::exchange(copy, nullptr) && crowding == Crowding::kGiveUp;
  if (gives_up) protection_.GiveUpState(Room::kTooLittle);
  if (crowding != Crowding::kNone) DiscardVoidState();
} catch (const std::system_error& error) {
  if (std::exchange(last_room_failure_, error.what()) != error.what()) {
    spdlog::error("cannot free room: {}", error.what());
  }
}

void Maintenance::DiscardVoidState() {
  if (lifecycle_.Copy() || !lifecycle_.CloseVoidedCopy()) return;
  lifecycle_.MakeVoidDurable();
  lifecycle_.folder().Discard();
}

void Maintenance::LeaveRoom() {
  Attempt([this] {
    if (room_.IsClose() && StateFolder::WhyUnusable(global_).empty()) DiscardVoidState();
    return false;
  });
}

// Tools such as pg_rewind may now delete the state, and fail if new files keep appearing in it.
void Maintenance::Rest() {
  if (std::exchange(paused_, true)) return;
  lifecycle_.CloseVoidedCopy();
  if (const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy()) copy->SetPaused(true);
  spdlog::info("waiting for a server to start");
  journal_.SyncAll();
}

void Maintenance::AdoptIfDue() {
  if (lifecycle_.Copy() || clock_.Now() < next_adoption_) return;
  const Protection::Adoption adoption = protection_.Adopt(lifecycle_.UngatedServerRuns());
  if (adoption == Protection::Adoption::kMustWait) return;
  // An attempt that fails may first have written a whole log.
  const bool failed = adoption == Protection::Adoption::kFailed;
  failed_adoptions_ = failed ? std::min(failed_adoptions_ + 1, kMostDoublings + 1) : 0;
  next_adoption_ = clock_.Now() + kAdoptionInterval * (1 << std::max(failed_adoptions_ - 1, 0));
  if (failed) return;
  scrubber_.Restart();
  journal_.SyncAll();
}

// Returns why it failed, if it did.
std::string Maintenance::FlushIfDue(SecondCopy& copy) {
  copy.SetPaused(false);
  if (copy.Fill() >= kFlushAtFill) {
    journal_.SyncAll();
  } else if (clock_.Now() < next_flush_) {
    return {};
  }
  next_flush_ = clock_.Now() + kFlushInterval;
  try {
    copy.Flush([this] { lifecycle_.changes().Ring(); });
    return {};
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

}  // namespace clogfs
