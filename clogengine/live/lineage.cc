#include "clogengine/live/lineage.h"

#include <algorithm>

namespace clogfs {
namespace {

// A starting server writes postmaster.pid a moment before it reads pg_control.
constexpr auto kServerStartGrace = std::chrono::seconds(2);
constexpr auto kLifeOfAHearing = std::chrono::seconds(1);

}  // namespace

bool NativeControl::IsRecordedIn(const SecondCopy& copy) {
  return With([&](File& file) {
    const std::vector<Bytes> images = copy.Control().images;
    return std::find(images.begin(), images.end(), ImageOf(file)) != images.end();
  });
}

bool Lineage::ServerStaysUngated() {
  const Clock::Instant deadline = clock_.Now() + kServerStartGrace;
  while (servers_.UngatedServerRuns()) {
    if (clock_.Now() >= deadline) return true;
    clock_.Sleep(std::chrono::milliseconds(5));
  }
  return false;
}

bool Lineage::Confirm(const SecondCopy& copy) {
  // In this order: a server that ran without clogfs and has just gone left its mark on pg_control.
  const bool ungated_server_runs = ServerStaysUngated();
  const std::optional<const char*> doubt =
      DoubtAbout({control_.IsRecordedIn(copy), ungated_server_runs});
  if (protection_.Copy().get() != &copy) return false;
  if (!doubt) return true;
  protection_.VoidUntilServer(*doubt);
  kernel_cache_.StartDropping();
  return false;
}

Hearing Lineage::Hear(SecondCopy& copy) {
  const std::optional<ControlFile> control = ParseControlFile(control_.Image(), version_);
  if (!control || protection_.Provisional()) return {{}, {.confirms_copy = false}};
  Hearing hearing{Witness::Of(*control, read_wal_)};
  hearing.testimony = Testify(hearing.witness, copy);
  return hearing;
}

std::shared_ptr<const Hearing> Lineage::HearLately(SecondCopy& copy) {
  const std::lock_guard lock(hearing_mutex_);
  if (last_heard_.lock() != copy.log() || clock_.Now() >= hearing_expires_) {
    last_hearing_ = std::make_shared<const Hearing>(Hear(copy));
    last_heard_ = copy.log();
    hearing_expires_ = clock_.Now() + kLifeOfAHearing;
  }
  return last_hearing_;
}

void Lineage::Lose(SecondCopy& copy, const Testimony& testimony) {
  if (protection_.Copy().get() != &copy) return;
  for (const PagesRecord& record : testimony.corrections) protection_.LogAndPublish(copy, record);
  protection_.VoidUntilServer(kRestoredFiles);
  kernel_cache_.StartDropping();
}

}  // namespace clogfs
