#include "clogengine/live/maintenance.h"

#include <spdlog/spdlog.h>

namespace clogfs {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr milliseconds kIdleStep(250);
constexpr milliseconds kBusyStep(50);
constexpr milliseconds kPacingInterval(200);
constexpr size_t kFilesPacedAtOnce = 32;
constexpr seconds kFlushInterval(60);
constexpr seconds kAdoptionInterval(5);

}  // namespace

milliseconds Maintenance::Step() {
  return Attempt([this] { return Work(); }) ? kBusyStep : kIdleStep;
}

void Maintenance::AwaitRest() {
  Attempt([this] { return parts_.servers.Resting() && Work(); });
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
  parts_.recovery.AdmitServer(starting);
  next_adoption_ = {};
}

void Maintenance::SetUnmounting(bool unmounting) {
  const std::lock_guard lock(step_mutex_);
  unmounting_ = unmounting;
}

bool Maintenance::Work() {
  parts_.protection.SyncNoteIfDue();
  if (parts_.servers.Resting()) {
    Rest();
    return false;
  }
  resting_ = false;
  if (parts_.protection.BarrierDue()) parts_.protection.Barrier();
  if (parts_.settings.pace_writeback && parts_.clock.Now() >= next_pacing_) {
    next_pacing_ = parts_.clock.Now() + kPacingInterval;
    parts_.group.Pace(kFilesPacedAtOnce);
  }

  bool mending = false;
  if (!unmounting_) {
    mending = parts_.sentry.Step();
    parts_.trash.Prune();
    AdoptIfDue();
  }
  std::shared_ptr<SecondCopy> copy = parts_.protection.Copy();
  if (!copy) return false;
  const std::string harm = parts_.state.Intact() ? FlushIfDue(*copy) : "the state was deleted";
  if (harm.empty()) return !unmounting_ && (parts_.scrubber.Step(*copy) || mending);
  copy.reset();
  parts_.recovery.GiveUpState(harm);
  if (!unmounting_) AdoptIfDue();
  return false;
}

// Tools such as pg_rewind may now delete the state, and fail if new files keep appearing in it.
void Maintenance::Rest() {
  if (std::exchange(resting_, true)) return;
  parts_.protection.CloseVoidedCopy();
  if (const std::shared_ptr<SecondCopy> copy = parts_.protection.Copy()) copy->SetPaused(true);
  spdlog::info("resting until a server starts");
  parts_.protection.Barrier();
}

void Maintenance::AdoptIfDue() {
  if (parts_.protection.Copy() || parts_.clock.Now() < next_adoption_) return;
  const Recovery::Adoption adoption = parts_.recovery.Adopt();
  if (adoption == Recovery::Adoption::kMustWait) return;
  next_adoption_ = parts_.clock.Now() + kAdoptionInterval;
  if (adoption == Recovery::Adoption::kFailed) return;
  parts_.scrubber.Restart();
  parts_.protection.Barrier();  // From here on a new worker can take over.
}

// Returns why it failed, if it did.
std::string Maintenance::FlushIfDue(SecondCopy& copy) {
  copy.SetPaused(false);
  if (copy.Fill() >= kFlushAtFill) {
    parts_.protection.Barrier();
  } else if (parts_.clock.Now() < next_flush_) {
    return {};
  }
  next_flush_ = parts_.clock.Now() + kFlushInterval;
  try {
    copy.Flush();
    return {};
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

}  // namespace clogfs
