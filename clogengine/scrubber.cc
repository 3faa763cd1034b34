#include "clogengine/scrubber.h"

#include <spdlog/spdlog.h>

#include <set>

namespace clogfs {
namespace {

// Unused allowance builds up for no longer than this.
constexpr auto kLongestBurst = std::chrono::milliseconds(100);

}  // namespace

std::vector<SegmentId> ListSegments(NativeDirectories& natives) {
  std::vector<SegmentId> segments;
  for (auto& [slru, native] : natives) {
    for (const DirectoryEntry& entry : native.List(".")) {
      if (const auto segment = ParseSegmentName(slru, entry.name)) segments.push_back(*segment);
    }
  }
  return segments;
}

void Scrubber::Restart() {
  in_pass_ = false;
  next_pass_ = {};
}

void Scrubber::BeginPass(const SecondCopy& copy) {
  std::set<SegmentId> segments;
  for (const SegmentId segment : ListSegments(natives_)) segments.insert(segment);
  for (const SegmentId segment : copy.Segments()) segments.insert(segment);
  // pg_xact goes first: it is the smallest, and matters most.
  remaining_.assign(segments.rbegin(), segments.rend());
  in_pass_ = true;
}

bool Scrubber::Step(const SecondCopy& copy) {
  const Clock::Instant now = clock_.Now();
  if (!in_pass_ && now < next_pass_) return false;
  if (!in_pass_) BeginPass(copy);

  paid_until_ = std::max(paid_until_, now - kLongestBurst);
  // The server's writes have first call on the log.
  while (!remaining_.empty() && paid_until_ <= now && copy.Fill() < kFlushAtFill &&
         !servers_.Resting()) {
    uint64_t bytes = kPageBytes;
    try {
      bytes = std::max(bytes, segments_.Scrub(remaining_.back()));
    } catch (const std::system_error& error) {
      spdlog::error("the scrubber {}", error.what());
    }
    remaining_.pop_back();
    paid_until_ +=
        std::chrono::nanoseconds(bytes * std::nano::den / settings_.scrub_bytes_per_second);
  }
  if (!remaining_.empty()) return true;
  in_pass_ = false;
  next_pass_ = now + settings_.scrub_interval;
  ++passes_;
  return false;
}

}  // namespace clogfs
