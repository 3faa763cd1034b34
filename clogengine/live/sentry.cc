#include "clogengine/live/sentry.h"

#include <spdlog/spdlog.h>

#include <limits>

#include "iosched/descriptor.h"

namespace clogfs {
namespace {

constexpr size_t kSuspectsInAStep = 32;

}  // namespace

void Sentry::Look() {
  const std::lock_guard lock(mutex_);
  const NativeChanges changes = watch_.Take();
  ++looks_;
  for (const SegmentId segment : changes.written) written_.listed[segment] = looks_;
  if (changes.renamed.empty() && !changes.incomplete) return;

  for (const SegmentId segment : changes.renamed) renamed_.listed[segment] = looks_;
  const std::shared_ptr<SecondCopy> copy = protection_.Copy();
  if (changes.incomplete && copy) {
    for (const SegmentId segment : copy->Segments()) renamed_.listed[segment] = looks_;
  }
  for (auto& [slru, native] : natives_) native.CloseReplacedFiles();
}

bool Sentry::Mend(Suspects& suspects, size_t most) {
  std::unique_lock lock(mutex_);
  auto& listed = suspects.listed;
  const std::vector<std::pair<SegmentId, uint64_t>> batch(
      listed.begin(), std::next(listed.begin(), std::min(most, listed.size())));
  for (const auto& [segment, look] : batch) {
    lock.unlock();
    try {
      std::invoke(suspects.remedy, mender_, segment);
    } catch (const std::system_error& error) {
      spdlog::error("a segment that changed beneath the mounts is not mended: {}", error.what());
    }
    if (protection_.BarrierDue()) protection_.Barrier();
    lock.lock();
    const auto suspect = listed.find(segment);
    if (suspect != listed.end() && suspect->second == look) listed.erase(suspect);
  }
  return !batch.empty();
}

bool Sentry::RestoreNames() {
  Look();
  if (!servers_.GatedServerRuns()) {
    ForgetLostWrites();
    return false;
  }
  const bool any = Mend(renamed_, std::numeric_limits<size_t>::max());
  RequireNoLostWrites();
  return any;
}

void Sentry::RequireNoLostWrites() {
  for (auto& [slru, native] : natives_) {
    for (const std::string& name : native.LostNames()) {
      const std::optional<SegmentId> segment = ParseSegmentName(slru, name);
      if (segment && mender_.Reclaim(*segment)) continue;
      if (segment) ThrowErrno(EIO, "sync the deleted or replaced segment", native.PathOf(name));
      native.ForgetLostName(name);
    }
  }
}

bool Sentry::HasLostWrites() {
  return std::any_of(natives_.begin(), natives_.end(),
                     [](auto& native) { return !native.second.LostNames().empty(); });
}

void Sentry::ForgetLostWrites() {
  for (auto& [slru, native] : natives_) {
    for (const std::string& name : native.LostNames()) native.ForgetLostName(name);
  }
}

void Sentry::Barrier() {
  ++barriers_running_;
  const std::shared_ptr<void> running(nullptr, [this](void*) { --barriers_running_; });
  RestoreNames();
  protection_.Barrier();
  if (RestoreNames()) protection_.Barrier();
  for (auto& [slru, native] : natives_) native.ForgetClosedFiles();
}

bool Sentry::AllDurable() {
  Look();
  {
    const std::lock_guard lock(mutex_);
    if (!renamed_.listed.empty()) return false;
  }
  // In this order: mending leaves its writes dirty before it takes a segment off either list.
  return !HasLostWrites() && protection_.AllDurable();
}

bool Sentry::Step() {
  Look();
  return Mend(renamed_, kSuspectsInAStep) || Mend(written_, kSuspectsInAStep);
}

}  // namespace clogfs
