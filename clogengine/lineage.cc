#include "clogengine/lineage.h"

#include <algorithm>

namespace clogfs {
namespace {

// A starting server writes postmaster.pid a moment before it reads pg_control.
constexpr auto kServerStartGrace = std::chrono::seconds(2);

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
  protection_.Void(*doubt);
  kernel_cache_.StartDropping();
  return false;
}

}  // namespace clogfs
