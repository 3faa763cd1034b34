#include "cli/doctor/verdict.h"

#include <fmt/core.h>

#include "clogengine/pg/entries.h"

namespace clogfs::doctor {
namespace {

using Gain = Verdict::Gain;

// A few times what an eviction costs through FUSE.
constexpr Seconds kNoticeableFsync = std::chrono::microseconds(250);
constexpr double kNoticeableStallsPerSecond = 1.0 / 60;
constexpr double kNoticeableShare = 0.01;
// Between the quartiles. A steady disk that lies near a threshold still gets an answer.
constexpr double kNoisySpread = 2;
constexpr double kNoticeableWaiters = 0.5;
constexpr double kNoticeableContention = 0.25;

// Each new page pushes an old one out, and that costs an fsync unless a checkpoint has written it
// since. So a cache's worth of pages is free in each checkpoint interval.
double StallsPerSecond(const Evidence& evidence, const WalRates& rates) {
  const ServerSettings& settings = evidence.settings;
  const double stamped_xids = settings.track_commit_timestamp ? rates.xids : 0;
  const std::map<Slru, double> new_pages = {
      {Slru::kXact, rates.xids / EntriesPerPage(Slru::kXact)},
      {Slru::kCommitTs, stamped_xids / EntriesPerPage(Slru::kCommitTs)},
      {Slru::kOffsets, rates.offset_pages},
      {Slru::kMembers, rates.member_pages}};
  double stalls = 0;
  for (const auto& [slru, pages] : new_pages) {
    const double buffers = SlruBuffers(slru, evidence.version, settings.shared_buffer_pages);
    stalls += std::max(0.0, pages - buffers / Seconds(settings.checkpoint_timeout).count());
    if (evidence.standby)
      stalls += pages;  // Replay also writes and fsyncs each page as it is made.
  }
  return stalls;
}

std::string HowOften(double per_second) {
  if (per_second >= 10) return fmt::format("{:.0f} times a second", per_second);
  if (per_second >= 1) return fmt::format("{:.1f} times a second", per_second);
  return fmt::format("once every {:.1f} s", 1 / per_second);
}

std::string NoGain(std::string_view reason) {
  return fmt::format("You would gain no speed here: {}.", reason);
}

Finding JudgeSubtransactions(const WalRates& rates, PostgresVersion version) {
  if (rates.subtransaction_overflows == 0) {
    return {"subtransactions", Level::kOk,
            fmt::format("{:.0f} a second, and no transaction was seen with more than 64.",
                        rates.subtransactions)};
  }
  return {"subtransactions", Level::kWarning,
          "Transactions have 64 or more subtransactions. Past 64, every session has to look XIDs "
          "up in pg_subtrans, which is never fsynced. clogfs will not help with that.",
          fmt::format("Use fewer SAVEPOINTs and EXCEPTION blocks in a transaction, turn off a "
                      "driver's automatic savepoints, and keep transactions short. {}aise "
                      "subtransaction_buffers.",
                      version < PostgresVersion{1700} ? "From PostgreSQL 17, r" : "R")};
}

Finding JudgeLocks(const LockWaits& locks, const ServerSettings& settings) {
  if (!settings.update_process_title) {
    return {"locks", Level::kNote,
            "Waits for locks do not show while update_process_title is off."};
  }
  const std::string seen = fmt::format(
      "On average {:.1f} sessions wait for row, table or advisory locks.", locks.waiting_backends);
  if (locks.waiting_backends < kNoticeableWaiters) return {"locks", Level::kOk, seen};
  return {"locks", Level::kWarning, seen + " clogfs will not help with that.",
          "Find the holders in pg_locks, shorten their transactions, and spread updates of hot "
          "rows."};
}

// Backends also queue behind an eviction's fsync, and that much clogfs does cure.
Finding JudgeLightweightLocks(const LockWaits& locks, double stalled_share) {
  const std::string seen =
      fmt::format("Sessions queue for locks inside the server {:.0f}% of the time.",
                  100 * locks.contended_share);
  if (locks.contended_share < std::max(kNoticeableContention, 2 * stalled_share)) {
    return {"lightweight_locks", Level::kOk, seen};
  }
  return {
      "lightweight_locks", Level::kWarning,
      fmt::format("{} SLRU fsyncs explain about {:.0f}%, and clogfs will not help with the rest.",
                  seen, 100 * stalled_share),
      "wait_event in pg_stat_activity names the lock. For WAL locks, use a faster WAL disk or "
      "synchronous_commit = off. For SLRU locks, raise the SLRU buffers of PostgreSQL 17. For "
      "others, pool connections."};
}

Verdict JudgeByOneTime(const Evidence& evidence) {
  if (evidence.version >= kPostgres14) {
    return {Gain::kNone, NoGain("from PostgreSQL 14 on, transactions do not wait for SLRU fsyncs"),
            0, 0};
  }
  if (!evidence.settings.fsync) return {Gain::kNone, NoGain("fsync is off"), 0, 0};

  Verdict verdict;
  if (evidence.rates) verdict.stalls_per_second = StallsPerSecond(evidence, *evidence.rates);
  if (!evidence.fsync_time) {
    verdict.summary = "The gain is not known, because the disk could not be measured.";
    return verdict;
  }
  const double stalls = verdict.stalls_per_second.value_or(0);
  const double share = std::min(1.0, stalls * evidence.fsync_time->count());
  const double fsync_ms = 1000 * evidence.fsync_time->count();
  if (evidence.rates) verdict.stalled_share = share;

  if (*evidence.fsync_time < kNoticeableFsync) {
    verdict.gain = Gain::kNone;
    verdict.summary = NoGain(fmt::format("this disk fsyncs in {:.2f} ms", fsync_ms));
  } else if (!evidence.rates) {
    verdict.summary =
        "The gain is not known without the XID rate. Run this while the server is busy, or give "
        "--xid-rate.";
  } else if (stalls < kNoticeableStallsPerSecond) {
    verdict.gain = Gain::kNone;
    verdict.summary = NoGain(fmt::format(
        "at {:.0f} XIDs a second, the server stalls for an SLRU fsync less than once a minute. If "
        "it is busier at other times, run this then",
        evidence.rates->xids));
  } else {
    verdict.gain = share < kNoticeableShare ? Gain::kLatency : Gain::kThroughput;
    verdict.summary = fmt::format(
        "Without clogfs, {} for {:.1f} ms about {}, which is {:.2f}% of the time.\nclogfs removes "
        "those stalls. {}",
        evidence.standby ? "replay stalls" : "transactions stall", fsync_ms, HowOften(stalls),
        100 * share,
        share < kNoticeableShare
            ? "Expect a shorter tail of latency, and no more throughput."
            : "Expect a shorter tail of latency, and up to that much time back.");
  }
  return verdict;
}

}  // namespace

uint64_t SlruBuffers(Slru slru, PostgresVersion version, uint64_t shared_buffer_pages) {
  switch (slru) {
    case Slru::kXact:
      return std::clamp<uint64_t>(shared_buffer_pages / 512, 4, version < kPostgres96 ? 32 : 128);
    case Slru::kCommitTs:
      return std::clamp<uint64_t>(shared_buffer_pages / 1024, 4, 16);
    default:
      return slru == Slru::kOffsets ? 8 : 16;
  }
}

Verdict Judge(const Evidence& evidence) {
  Verdict verdict = JudgeByOneTime(evidence);
  const auto gain_at = [&](Seconds time) {
    Evidence supposed = evidence;
    supposed.fsync_time = time;
    return JudgeByOneTime(supposed).gain;
  };
  const auto [low, high] = evidence.fsync_quartiles;
  if (high <= kNoisySpread * low || gain_at(low) == gain_at(high)) return verdict;
  verdict.gain = Gain::kUnknown;
  verdict.summary = fmt::format(
      "clogfs cannot tell whether you would gain: a quarter of the test's fsyncs took under {:.2f} "
      "ms and a quarter over {:.2f} ms, which give different answers. Run this again.",
      1000 * low.count(), 1000 * high.count());
  return verdict;
}

Findings JudgeOtherCauses(const Evidence& evidence, const Verdict& verdict) {
  if (!evidence.locks) return {};
  Findings findings;
  if (evidence.rates) findings.push_back(JudgeSubtransactions(*evidence.rates, evidence.version));
  findings.push_back(JudgeLocks(*evidence.locks, evidence.settings));
  findings.push_back(JudgeLightweightLocks(*evidence.locks, verdict.stalled_share.value_or(0)));
  return findings;
}

}  // namespace clogfs::doctor
