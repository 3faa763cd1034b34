add_library(fusefs STATIC
  client/cluster_view.cc
  client/status.cc
  client/unmount.cc
  daemon/daemon_start.cc
  daemon/keeper.cc
  daemon/keeper_state.cc
  daemon/launched_command.cc
  daemon/mounted_engine.cc
  daemon/signals.cc
  daemon/worker.cc
  fs/cache_dropper.cc
  fs/cache_warden.cc
  fs/directory_fs.cc
  fs/fsync_queue.cc
  fs/gate_fs.cc
  fs/heartbeat.cc
  fs/node_table.cc
  fs/replies.cc
  fs/session.cc
  ipc/channel.cc
  ipc/control_socket.cc
  mounts/mount_sites.cc
  mounts/mount_table.cc
  mounts/owner.cc
  report/daemon_history.cc
  report/daemon_log.cc
  report/status_parts.cc
  report/status_report.cc
  report/status_verdict.cc
  report/survey_request.cc
  report/system_log.cc
  report/trace_feed.cc
  report/trace_line.cc)
target_link_libraries(fusefs
  PUBLIC audit clogengine nlohmann_json::nlohmann_json
  PRIVATE PkgConfig::fuse3 PkgConfig::mount)
