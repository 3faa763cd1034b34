// All that --format json prints. json_schema.h explains the notation.

#pragma once

namespace clogfs::test {

inline constexpr const char* kStatusKeys = R"(
  verdict                          string
  mounted                          boolean
  dead_mounts                      boolean
  server_running                   boolean
  server_bypassing                 boolean
  data_directory                   string
  postgres_version                 string
  log_file                         string
  server_pid                       integer null
  xid_space_used                   float null
  multixact_space_used             float null
  member_space_used                float null
  last_stop                        "clean" "died" "reboot" null
  daemon_deaths                    integer null
  last_death_timestamp_seconds     integer null
  lifetime_pages_healed            integer null
  last_healing_timestamp_seconds   integer null
  clogfs_version                   string null
  mode                             "checkpoint" "strict" null
  sync_method                      string null
  mounts_hidden                    boolean null
  exposed_pids                     null
  exposed_pids[]                   integer
  doubt                            string null
  keeper_pid                       integer null
  spare_pid                        integer null
  keeper_restarts                  integer null
  upgrades                         integer null
  checkpoints_awaited              integer null
  reserve_bytes                    integer null
  copy_may_grow                    boolean null
  worker_pid                       integer null
  worker_restarts                  integer null
  deferring                        boolean null
  resting                          boolean null
  protected                        boolean null
  unprotected_reason               string null
  fuse_requests                    integer null
  page_writes                      integer null
  control_writes                   integer null
  fsyncs_received                  integer null
  fsyncs_deferred                  integer null
  barriers                         integer null
  barriers_failed                  integer null
  files_synced                     integer null
  largest_barrier_files            integer null
  pages_recorded                   integer null
  pages_unprotected                integer null
  pages_healed                     integer null
  pages_lost                       integer null
  pages_damaged                    integer null
  copies_mended                    integer null
  adoptions                        integer null
  scrub_passes                     integer null
  scrub_segments                   integer null
  scrub_segments_done              integer null
  last_scrub_timestamp_seconds     integer null
  healed_segments                  null
  healed_segments[].file           string
  healed_segments[].timestamp_seconds   integer
  healed_segments[].pages_healed   integer
  healed_segments[].was_missing    boolean
  lost_segments                    null
  lost_segments[].file             string
  lost_segments[].page_numbers[]   integer
  lost_segments[].entry            "XID" "multixact" "member"
  lost_segments[].first            integer
  lost_segments[].last             integer
  damaged_segments                 null
  damaged_segments[].file          string
  damaged_segments[].page_numbers[]   integer
  damaged_segments[].entry         "XID" "multixact" "member"
  damaged_segments[].first         integer
  damaged_segments[].last          integer
  replaced_segments                null
  replaced_segments[].file         string
  replaced_segments[].page_numbers[]   integer
  replaced_segments[].entry        "XID" "multixact" "member"
  replaced_segments[].first        integer
  replaced_segments[].last         integer
  latencies                        null
  latencies{}                      "read" "write" "deferred_fsync" "fsync" "barrier"
  latencies{}                      "control_write" "control_fsync"
  latencies{}.count                integer
  latencies{}.sum_seconds          float
  latencies{}.buckets{}            "1e-05" "2.5e-05" "5e-05" "0.0001" "0.00025" "0.0005"
  latencies{}.buckets{}            "0.001" "0.0025" "0.005" "0.01" "0.025" "0.05"
  latencies{}.buckets{}            "0.1" "0.25" "0.5" "1" "2.5" "5" "10"
  latencies{}.buckets{}*           integer
)";

inline constexpr const char* kTraceEventKeys = R"(
  time_us       integer
  duration_us   integer
  operation     "write" "fsync" "barrier"
  result        "written" "deferred" "synced" "failed"
  error?        string
  pid?          integer
  process?      string
  file?         string
  bytes?        integer
  page?         integer
  pages?        integer
  entry?        "XID" "multixact" "member"
  first?        integer
  last?         integer
  files?        integer
)";

inline constexpr const char* kTraceNoticeKeys = R"(
  notice   "started" "lost" "worker_restarted" "unmounted"
  lines?   integer
)";

// The values of "kind" are pinned by name in json_test.cc, like those of explain's "status".
inline constexpr const char* kCheckKeys = R"(
  ok                          boolean
  data_directory              string
  postgres_version            string
  mounted                     boolean
  server_running              boolean
  checksums_verified          boolean
  unverified_reason           string null
  segments                    integer
  pages                       integer
  pages_verified              integer
  errors                      integer
  warnings                    integer
  findings[].severity         "error" "warning" "note"
  findings[].kind             string
  findings[].file             string
  findings[].last_file        string
  findings[].page_numbers[]   integer
  findings[].entry            "XID" "multixact" "member" null
  findings[].first            integer null
  findings[].last             integer null
  findings[].message          string
  findings[].hint             string
  deep                        boolean
  evidence[].source           string
  evidence[].kind             "wal" "rows"
  evidence[].standing         "proven"
  evidence[].remark           null
)";

inline constexpr const char* kExplainKeys = R"(
  xid           integer
  full_xid      integer null
  status        string
  commit_time   string null
  file          string
  page          integer
  byte          integer
  shift         integer
  bits          integer null
  may_lag       boolean
  notes[]       string
  sources[]     string
)";

inline constexpr const char* kMultixactKeys = R"(
  multixact          integer
  status             "known" "too old" "future" "invalid" "unknown"
  file               string
  page               integer
  byte               integer
  offset             integer null
  members[].xid      integer
  members[].mode     string
  members[].status   string
  sources[]          string
  notes[]            string
)";

inline constexpr const char* kImpactKeys = R"(
  data_directory                 string
  damaged_files[]                string
  complete                       boolean
  rows                           integer
  vacuum_rows                    integer
)";

// impact and repair have these.
inline constexpr const char* kSkippedKeys = R"(
  skipped[].file                 string
  skipped[].message              string
)";

// check has these too.
inline constexpr const char* kRelationKeys = R"(
  relations[].database           string null
  relations[].schema             string null
  relations[].name               string null
  relations[].toast_of           string null
  relations[].file               string
  relations[].rows               integer
  relations[].ctids[]            string
  relations[].damaged_rows       integer
  relations[].damaged_ctids[]    string
  relations[].freeze_call        string null
  relations[].kill_call          string null
  relations[].vacuum_rows        integer
  relations[].vacuum_calls[]     string
  coverage                       null
  coverage.complete              boolean
  coverage.checked[]             string
  coverage.not_checked[].file    string
  coverage.not_checked[].message string
  coverage.tables                integer null
  coverage.tables_read           integer null
)";

inline constexpr const char* kRepairKeys = R"(
  data_directory        string
  applied               boolean
  voids_state           boolean
  verified              string null
  sql_file              string null
  next_command          string null
  choices[].action      "repair" "recover"
  choices[].target      string null
  choices[].sound       boolean
  choices[].commits_lost   integer null
  choices[].message     string
  steps[].action        "restore" "undo" "accept" "create"
  steps[].action        "rebuild" "hints"
  steps[].freshness     "proven" "assumed"
  steps[].file          string
  steps[].page_numbers[]   integer
  steps[].sources[]     string
  steps[].freshness     "certain" "unproven" "stale" null
  steps[].message       string
  leftovers[].file      string
  leftovers[].message   string
  leftovers[].hint      string
  doubts[].file         string
  doubts[].message      string
  doubts[].hint         string
  entries               null
  entries{}             "proven" "unproven" "kept" "unknown" "needed" "leads"
  entries{}*            integer
  evidence[].source     string
  evidence[].kind       "wal" "backup" "rows"
  evidence[].standing   "proven" "unproven" "unused"
  evidence[].remark     string null
  evidence[].entries    integer
  disagreements[].file      string
  disagreements[].source    string
  disagreements[].other     string
  disagreements[].entries   integer
  disagreements[].first     integer
  disagreements[].message   string
  steps[].entries{}?    "proven" "unproven" "kept" "unknown" "needed" "leads"
  steps[].entries{}*?   integer
  steps[].table?        string null
  steps[].rows?         integer
)";

inline constexpr const char* kDoctorKeys = R"(
  data_directory        string
  postgres_version      string
  checks{}              "kernel" "fuse" "io_uring" "daemon" "files" "settings" "disk" "load"
  checks{}              "xid_space" "multixact_space" "member_space"
  checks{}              "subtransactions" "locks" "lightweight_locks"
  checks{}              "fuse_timeout" "room"
  checks{}.level        "ok" "note" "warning" "problem"
  checks{}.message      string
  checks{}.hint         string null
  fsync_seconds         float null
  xids_per_second       float null
  stalls_per_second     float null
  stalled_share         float null
  fsyncs_deferred_per_second   float null
  gain                  "none" "latency" "throughput" "unknown"
  summary               string
)";

}  // namespace clogfs::test
