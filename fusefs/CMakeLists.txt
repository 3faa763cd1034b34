add_library(fusefs STATIC
  cache_dropper.cc
  cache_warden.cc
  channel.cc
  cluster_view.cc
  control_socket.cc
  daemon_log.cc
  daemon_start.cc
  directory_fs.cc
  fsync_queue.cc
  gate_fs.cc
  inheritance.cc
  keeper.cc
  mount_sites.cc
  mount_table.cc
  mounted_engine.cc
  node_table.cc
  owner.cc
  process_title.cc
  pulse.cc
  replies.cc
  session.cc
  signals.cc
  status_parts.cc
  status_report.cc
  survey_request.cc
  tenant.cc
  trace_feed.cc
  trace_line.cc
  unmount.cc
  worker.cc)
target_link_libraries(fusefs
  PUBLIC audit clogengine nlohmann_json::nlohmann_json
  PRIVATE PkgConfig::fuse3 PkgConfig::mount)

# Filesystems that only the lab mounts.
add_library(lab_filesystems STATIC bare_fs.cc served_file.cc)
target_link_libraries(lab_filesystems PUBLIC fusefs PRIVATE PkgConfig::fuse3)
