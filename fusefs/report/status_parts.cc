#include "fusefs/report/status_parts.h"

#include <fmt/core.h>

#include "clogengine/pg/entries.h"

namespace clogfs {
namespace {

Json Histogram(const LatencyHistogram& histogram) {
  Json buckets = Json::object();
  uint64_t count = 0;
  size_t bucket = 0;
  for (const int64_t bound_us : LatencyHistogram::kBoundsUs) {
    count += histogram.CountIn(bucket++);
    buckets[fmt::format("{}", static_cast<double>(bound_us) / 1e6)] = count;
  }
  return {{"count", count + histogram.CountIn(bucket)},
          {"sum_seconds", histogram.SumSeconds()},
          {"buckets", buckets}};
}

}  // namespace

Json LatenciesJson(const Activity& activity) {
  // In the order of Event::Kind.
  constexpr std::array<const char*, Event::kKinds> kNames = {
      "read", "write", "deferred_fsync", "fsync", "control_write", "control_fsync", "barrier"};
  Json latencies;
  for (size_t kind = 0; kind < kNames.size(); ++kind) {
    latencies[kNames[kind]] = Histogram(activity.latency(static_cast<Event::Kind>(kind)));
  }
  return latencies;
}

Json HistoryJson(const std::optional<History>& history) {
  // In the order of History::Stop.
  const std::array<Json, 4> stops = {Json(), "clean", "died", "reboot"};
  const auto time = [](std::time_t seconds) { return seconds != 0 ? Json(seconds) : Json(); };
  const History known = history.value_or(History{});
  return {{"last_stop", stops.at(static_cast<size_t>(known.last_stop))},
          {"daemon_deaths", history ? Json(known.deaths) : Json()},
          {"last_death_timestamp_seconds", time(known.death_found_at)},
          {"lifetime_pages_healed", history ? Json(known.pages_healed) : Json()},
          {"last_healing_timestamp_seconds", time(known.healed_at)}};
}

Json HealedSegmentsJson(const DamageReport& damage, PostgresVersion version) {
  Json list = Json::array();
  for (const DamageReport::Healing& healing : damage.healings) {
    list.push_back({{"file", PathOf(healing.segment, version)},
                    {"timestamp_seconds", std::chrono::system_clock::to_time_t(healing.when)},
                    {"pages_healed", healing.pages},
                    {"was_missing", healing.was_missing}});
  }
  return list;
}

Json SegmentsJson(const PagesBySegment& segments, PostgresVersion version) {
  Json list = Json::array();
  for (const auto& [segment, set] : segments) {
    const std::vector<PageNumber> pages = Numbers(set);
    if (pages.empty()) continue;
    const EntryRange entries = EntriesOf(segment, pages.front(), pages.back());
    list.push_back({{"file", PathOf(segment, version)},
                    {"page_numbers", pages},
                    {"entry", EntryNoun(segment.slru)},
                    {"first", entries.first},
                    {"last", entries.last}});
  }
  return list;
}

}  // namespace clogfs
