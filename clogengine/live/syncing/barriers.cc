#include "clogengine/live/syncing/barriers.h"

#include <spdlog/spdlog.h>

#include <limits>

#include "iosched/descriptor.h"

namespace clogfs {
namespace {

constexpr size_t kSuspectsInAStep = 32;

}  // namespace

void Barriers::Look() {
  const std::lock_guard lock(mutex_);
  const NativeChanges changes = watch_.Take();
  ++looks_;
  for (const SegmentId segment : changes.written) written_.listed[segment] = looks_;
  if (changes.renamed.empty() && !changes.incomplete) return;

  for (const SegmentId segment : changes.renamed) renamed_.listed[segment] = looks_;
  const std::shared_ptr<SecondCopy> copy = lifecycle_.Copy();
  if (changes.incomplete && copy) {
    for (const SegmentId segment : copy->Segments()) renamed_.listed[segment] = looks_;
  }
  for (auto& [slru, native] : natives_) native.CloseReplacedFiles();
  journal_.debts().NoteLostNames(HasLostNames());
}

bool Barriers::Mend(Suspects& suspects, size_t most) {
  std::unique_lock lock(mutex_);
  auto& listed = suspects.listed;
  const std::vector<std::pair<SegmentId, uint64_t>> batch(
      listed.begin(), std::next(listed.begin(), std::min(most, listed.size())));
  for (const auto& [segment, look] : batch) {
    lock.unlock();
    try {
      std::invoke(suspects.remedy, healer_, segment);
    } catch (const std::system_error& error) {
      spdlog::error("a segment that changed beneath the mounts is not healed: {}", error.what());
    }
    if (journal_.SyncDue()) journal_.SyncAll();
    lock.lock();
    const auto suspect = listed.find(segment);
    if (suspect != listed.end() && suspect->second == look) listed.erase(suspect);
  }
  return !batch.empty();
}

bool Barriers::RestoreNames() {
  Look();
  if (!lifecycle_.Now().GatedServerRuns()) {
    // No WAL has a tool's writes. It is told once, as the kernel would have told it.
    const bool any_lost = journal_.debts().AnyLost();
    ForgetLostWrites();
    if (any_lost) TakeoverDebts::ThrowLost();
    return false;
  }
  const bool any = Mend(renamed_, std::numeric_limits<size_t>::max());
  RequireNoLostWrites();
  return any;
}

void Barriers::RequireNoLostWrites() {
  journal_.debts().RequireNoneLost();
  for (auto& [slru, native] : natives_) {
    for (const std::string& name : native.LostNames()) {
      const std::optional<SegmentId> segment = ParseSegmentName(slru, name);
      if (segment && healer_.Reclaim(*segment)) continue;
      // Meanwhile it may have been restored, and then have left the copy.
      if (segment && native.LostNames().contains(name)) {
        ThrowErrno(EIO, "sync the deleted or replaced segment", native.PathOf(name));
      }
      native.ForgetLostName(name);
    }
  }
  journal_.debts().NoteLostNames(HasLostNames());
}

bool Barriers::HasLostWrites() { return journal_.debts().AnyLost() || HasLostNames(); }

bool Barriers::HasLostNames() {
  return std::any_of(natives_.begin(), natives_.end(),
                     [](auto& native) { return !native.second.LostNames().empty(); });
}

void Barriers::ForgetLostWrites() {
  journal_.debts().ForgetLost();
  for (auto& [slru, native] : natives_) {
    for (const std::string& name : native.LostNames()) native.ForgetLostName(name);
  }
}

void Barriers::Sync(SyncScope scope) {
  ++barriers_running_;
  const std::shared_ptr<void> running(nullptr, [this](void*) { --barriers_running_; });
  const Clock::Date start = clock_.FileTime();
  std::map<Slru, uint64_t> marks;
  for (auto& [slru, native] : natives_) marks[slru] = native.Mark();
  RestoreNames();
  journal_.Sync(scope);
  if (RestoreNames()) journal_.Sync(scope);
  for (auto& [slru, native] : natives_) native.Settle(marks[slru]);
  journal_.debts().SettleNames(start);
}

bool Barriers::IsDurable(SyncScope scope) {
  Look();
  {
    const std::lock_guard lock(mutex_);
    if (!renamed_.listed.empty()) return false;
  }
  // In this order: mending leaves its writes dirty before it takes a segment off either list.
  return !HasLostWrites() && journal_.IsDurable(scope);
}

bool Barriers::Step() {
  Look();
  return Mend(renamed_, kSuspectsInAStep) || Mend(written_, kSuspectsInAStep);
}

}  // namespace clogfs
