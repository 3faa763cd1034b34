#include "clogengine/live/healing/scrubber.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <iterator>
#include <utility>

namespace clogfs {
namespace {

// Unused allowance builds up for no longer than this.
constexpr auto kLongestBurst = std::chrono::milliseconds(100);
// A server that runs one barrier after another still lets a segment through this often.
constexpr auto kLongestPause = std::chrono::seconds(1);

}  // namespace

void Scrubber::Restart() {
  in_pass_ = false;
  next_pass_ = {};
}

void Scrubber::BeginPass(const SecondCopy& copy) {
  const std::vector<SegmentId> listed = files_.List();
  remaining_.clear();
  std::ranges::set_union(listed, copy.Segments(), std::back_inserter(remaining_));
  // pg_xact goes first: it is the smallest, and matters most.
  std::ranges::reverse(remaining_);
  in_pass_ = true;
  const std::lock_guard lock(progress_mutex_);
  progress_.segments_done = 0;
  progress_.segments = remaining_.size();
}

// The server has first call on the log, and its barriers on the disk.
bool Scrubber::MustGiveWay(const SecondCopy& copy, Clock::Instant now) const {
  return copy.Fill() >= kFlushAtFill || lifecycle_.Now().Resting() ||
         (barriers_.BarrierRuns() && now < last_scrub_ + kLongestPause);
}

uint64_t Scrubber::Scrub(SegmentId segment) {
  try {
    return healer_.Scrub(segment);
  } catch (const std::system_error& error) {
    spdlog::error("scrubbing failed: {}", error.what());
    return kSegmentBytes;
  }
}

// As fast as the catalog takes them, since they are unprotected meanwhile.
bool Scrubber::RecordWhatWasLeftOut(const SecondCopy& copy) {
  const Clock::Instant end = clock_.Now() + kLongestBurst;
  while (copy.Fill() < kFlushAtFill && clock_.Now() < end) {
    const std::optional<SegmentId> segment = left_out_.Take();
    if (!segment) {
      if (const uint64_t count = std::exchange(caught_up_with_, 0); count > 0) {
        spdlog::info("copied {} segments that were written faster than the copy could follow",
                     count);
      }
      return false;
    }
    Scrub(*segment);
    ++caught_up_with_;
  }
  return true;
}

bool Scrubber::Step(const SecondCopy& copy) {
  if (RecordWhatWasLeftOut(copy)) return true;
  const Clock::Instant now = clock_.Now();
  if (!in_pass_ && now < next_pass_) return false;
  if (!in_pass_) BeginPass(copy);

  paid_until_ = std::max(paid_until_, now - kLongestBurst);
  // On a disk that is slower than the rate, the rest of the background work must still get a turn.
  while (!remaining_.empty() && paid_until_ <= now && clock_.Now() < now + kLongestBurst &&
         !MustGiveWay(copy, now)) {
    const uint64_t bytes = std::max(kPageBytes, Scrub(remaining_.back()));
    remaining_.pop_back();
    last_scrub_ = now;
    paid_until_ +=
        std::chrono::nanoseconds(bytes * std::nano::den / settings_.scrub_bytes_per_second);
  }

  const std::lock_guard lock(progress_mutex_);
  progress_.segments_done = progress_.segments - remaining_.size();
  if (!remaining_.empty()) return true;
  in_pass_ = false;
  next_pass_ = now + settings_.scrub_interval;
  ++progress_.passes;
  progress_.last_pass_ended = clock_.Today();
  return false;
}

ScrubProgress Scrubber::Progress() const {
  const std::lock_guard lock(progress_mutex_);
  return progress_;
}

}  // namespace clogfs
