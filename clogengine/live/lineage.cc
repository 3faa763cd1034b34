#include "clogengine/live/lineage.h"

#include <algorithm>

namespace clogfs {
namespace {

// A starting server writes postmaster.pid a moment before it reads pg_control.
constexpr auto kServerStartGrace = std::chrono::seconds(2);
constexpr auto kLifeOfAHearing = std::chrono::seconds(1);

}  // namespace

bool Lineage::ServerStaysUngated() {
  const Clock::Instant deadline = world_.clock.Now() + kServerStartGrace;
  while (lifecycle_.UngatedServerRuns()) {
    if (world_.clock.Now() >= deadline) return true;
    world_.clock.Sleep(std::chrono::milliseconds(5));
  }
  return false;
}

std::shared_ptr<SecondCopy> Lineage::TrustedCopy() {
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  const bool ungated_server_runs = lifecycle_.UngatedServerRuns();
  return copy && !DoubtAbout({control_.IsRecordedIn(*copy), ungated_server_runs}) ? copy : nullptr;
}

bool Lineage::Confirm(const SecondCopy& copy) {
  // In this order: a server that ran without clogfs and has just gone left its mark on pg_control.
  const bool ungated_server_runs = ServerStaysUngated();
  const std::optional<const char*> doubt =
      DoubtAbout({control_.IsRecordedIn(copy), ungated_server_runs});
  if (lifecycle_.Copy().get() != &copy) return false;
  if (!doubt) return true;
  lifecycle_.VoidUntilServer(*doubt);
  world_.kernel_cache.StartDropping();
  return false;
}

Hearing Lineage::Hear(SecondCopy& copy) {
  const std::optional<ControlFile> control = ParseControlFile(control_.Image(), world_.version);
  if (!control || lifecycle_.Now().provisional) return {{}, {.confirms_copy = false}};
  Hearing hearing{Witness::Of(*control, world_.read_wal)};
  hearing.testimony = Testify(hearing.witness, copy);
  return hearing;
}

std::shared_ptr<const Hearing> Lineage::HearLately(SecondCopy& copy) {
  const std::lock_guard lock(hearing_mutex_);
  if (last_heard_.lock() != copy.log() || world_.clock.Now() >= hearing_expires_) {
    last_hearing_ = std::make_shared<const Hearing>(Hear(copy));
    last_heard_ = copy.log();
    hearing_expires_ = world_.clock.Now() + kLifeOfAHearing;
  }
  return last_hearing_;
}

void Lineage::Lose(SecondCopy& copy, const Testimony& testimony) {
  if (lifecycle_.Copy().get() != &copy) return;
  for (const PagesRecord& record : testimony.corrections) journal_.LogAndPublish(copy, record);
  lifecycle_.VoidUntilServer(kRestoredFiles);
  world_.kernel_cache.StartDropping();
}

}  // namespace clogfs
