# clogfs and its servers, as the test suites drive them too.
add_library(lab_rig STATIC
  clogfs_program.cc
  crash/server_faults.cc
  live_daemon.cc
  sidecar.cc
  stand_in.cc)
target_link_libraries(lab_rig PUBLIC rig nlohmann_json::nlohmann_json)

add_library(lab STATIC
  bench/check_workload.cc
  bench/crash_workload.cc
  bench/daemon_workloads.cc
  bench/growth_workload.cc
  bench/large_slrus.cc
  bench/pgbench.cc
  bench/race.cc
  bench/rescue_workload.cc
  bench/results.cc
  bench/scale_workload.cc
  bench/server_workloads.cc
  bench/stage.cc
  bench/syscall_workloads.cc
  bench/tail_workloads.cc
  bench/wal_workload.cc
  crash/aim.cc
  crash/campaign.cc
  crash/ledger.cc
  crash/machine.cc
  crash/recovery_check.cc
  crash/scenario.cc
  crash/timelines.cc
  crash/workload.cc
  disk/disk_script.cc
  disk/lab_disk.cc
  disk/loop_device.cc
  disk/volatile_disk.cc
  drills/accident.cc
  drills/books.cc
  drills/campaign.cc
  drills/follower.cc
  drills/verdict.cc
  fs/bare_fs.cc
  fs/served_file.cc
  mishaps/campaign.cc
  mishaps/clogfs_operator.cc
  mishaps/files.cc
  mishaps/load.cc
  mishaps/origins.cc
  mishaps/plan.cc
  mishaps/refusal.cc
  mishaps/sequence.cc
  mishaps/truth.cc
  outages/dirty_data.cc
  outages/outages.cc
  rescues/campaign.cc
  rescues/load.cc
  rescues/obstacle.cc
  rescues/past.cc
  rescues/sabotage.cc
  rescues/truth.cc
  soak/gauges.cc
  soak/harm.cc
  soak/load.cc
  soak/soak.cc
  usage.cc)
target_link_libraries(lab PUBLIC lab_rig fusefs PRIVATE PkgConfig::fuse3)

add_executable(clogfs-lab
  altered_mount_command.cc
  bench_command.cc
  crash_command.cc
  demo_command.cc
  disk_command.cc
  main.cc
  mishaps_command.cc
  outages_command.cc
  rescues_command.cc
  soak_command.cc)
target_link_libraries(clogfs-lab PRIVATE lab cli)
add_dependencies(clogfs-lab clogfs clogfs-crash)
install(TARGETS clogfs-lab)
