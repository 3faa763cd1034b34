// Each Prometheus metric's name, type and labels, in each state.

#include <iomanip>
#include <sstream>

#include "cli/prometheus.h"
#include "tests/cluster_fixture.h"

namespace clogfs::test {
namespace {

using Series = std::set<std::string>;

const Series kAlways = {
    "gauge clogfs_status_timestamp_seconds data_directory",
    "gauge clogfs_status_failed data_directory",
};

const Series kOnceAsked = {
    "gauge clogfs_mounted data_directory",        "gauge clogfs_dead_mounts data_directory",
    "gauge clogfs_server_running data_directory", "gauge clogfs_server_bypassing data_directory",
    "gauge clogfs_daemon_dead data_directory",
};

const Series kOfAHistory = {
    "counter clogfs_daemon_deaths_total data_directory",
    "counter clogfs_lifetime_pages_healed_total data_directory",
};

const Series kOfADeathAndAHealing = {
    "gauge clogfs_last_death_timestamp_seconds data_directory",
    "gauge clogfs_last_healing_timestamp_seconds data_directory",
};

const Series kOfReadableFiles = {
    "gauge clogfs_xid_space_used_ratio data_directory",
    "gauge clogfs_multixact_space_used_ratio data_directory",
    "gauge clogfs_member_space_used_ratio data_directory",
};

const Series kOfADaemon = {
    "gauge clogfs_info data_directory clogfs_version postgres_version mode sync_method",
    "gauge clogfs_keeper_running data_directory",
    "gauge clogfs_deferring data_directory",
    "gauge clogfs_resting data_directory",
    "gauge clogfs_protected data_directory",
    "gauge clogfs_largest_barrier_files data_directory",
    "gauge clogfs_pages_recorded data_directory",
    "gauge clogfs_pages_unprotected data_directory",
    "gauge clogfs_pages_lost data_directory",
    "gauge clogfs_pages_damaged data_directory",
    "gauge clogfs_scrub_segments data_directory",
    "gauge clogfs_scrub_segments_done data_directory",
    "gauge clogfs_last_scrub_timestamp_seconds data_directory",
    "counter clogfs_fuse_requests_total data_directory",
    "counter clogfs_page_writes_total data_directory",
    "counter clogfs_control_writes_total data_directory",
    "counter clogfs_fsyncs_received_total data_directory",
    "counter clogfs_fsyncs_deferred_total data_directory",
    "counter clogfs_barriers_total data_directory",
    "counter clogfs_barriers_failed_total data_directory",
    "counter clogfs_files_synced_total data_directory",
    "counter clogfs_pages_healed_total data_directory",
    "counter clogfs_copies_mended_total data_directory",
    "counter clogfs_adoptions_total data_directory",
    "counter clogfs_scrub_passes_total data_directory",
    "counter clogfs_worker_restarts_total data_directory",
    "gauge clogfs_spare_running data_directory",
    "gauge clogfs_checkpoints_awaited data_directory",
    "gauge clogfs_reserve_bytes data_directory",
    "gauge clogfs_copy_may_grow data_directory",
    "counter clogfs_keeper_restarts_total data_directory",
    "counter clogfs_upgrades_total data_directory",
    // The labels' values are the keys within "latencies" in json_keys.h.
    "histogram clogfs_operation_duration_seconds_bucket data_directory operation le",
    "histogram clogfs_operation_duration_seconds_sum data_directory operation",
    "histogram clogfs_operation_duration_seconds_count data_directory operation",
};

void ExpectSeries(const std::string& text, std::initializer_list<Series> groups) {
  Series pinned;
  for (const Series& group : groups) pinned.insert(group.begin(), group.end());
  Series printed;
  std::istringstream lines(text);
  std::string type;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("# TYPE")) type = line.substr(line.rfind(' ') + 1);
    if (line.starts_with('#')) continue;
    std::istringstream sample(line);
    std::string name;
    std::getline(sample, name, '{');
    std::string series = type + " " + name;
    for (std::string label, value; std::getline(sample, label, '=') && sample >> std::quoted(value);
         sample.ignore()) {
      series += " " + label;
    }
    printed.insert(series);
  }
  for (const std::string& one : printed) EXPECT_TRUE(pinned.contains(one)) << "not pinned: " << one;
  for (const std::string& one : pinned) EXPECT_TRUE(printed.contains(one)) << "missing: " << one;
}

class MetricNames : public ClusterFixture {
 protected:
  bool NeedsServer() const override { return false; }
  std::string Scrape() const { return Clogfs({"status", "--format", "prometheus"}).out; }
};

TEST_F(MetricNames, StayAsPromised) {
  ExpectSeries(PrometheusText(data(), nullptr, {}), {kAlways});
  ExpectSeries(Scrape(), {kAlways, kOnceAsked, kOfReadableFiles});
  VisibleMount mount(data());
  ASSERT_TRUE(Eventually([&] { return mount.Count("scrub_passes") > 0; }));
  ExpectSeries(Scrape(), {kAlways, kOnceAsked, kOfReadableFiles, kOfADaemon, kOfAHistory});
  mount.KillDaemon();
  ExpectSeries(Scrape(), {kAlways, kOnceAsked, kOfAHistory});
  mount.Unmount();
  remove(Xact() / "0000");
  VisibleMount(data()).Unmount();
  ExpectSeries(Scrape(),
               {kAlways, kOnceAsked, kOfReadableFiles, kOfAHistory, kOfADeathAndAHealing});
}

}  // namespace
}  // namespace clogfs::test
