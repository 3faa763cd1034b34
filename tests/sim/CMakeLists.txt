add_library(clogfs_sim STATIC
  cached_file.cc
  cluster.cc
  content.cc
  disk_image.cc
  scheduler.cc
  sim_disk.cc
  sim_handles.cc
  sim_keeper.cc
  sim_native_watch.cc
  sim_store.cc)
target_link_libraries(clogfs_sim PUBLIC audit)
# A task that would block passes the baton on instead. See scheduler.h.
target_link_options(clogfs_sim INTERFACE
  LINKER:--undefined=__wrap_pthread_mutex_lock
  LINKER:--wrap=pthread_mutex_lock
  LINKER:--wrap=_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE)

add_library(clogfs_sim_checks STATIC
  crash_states.cc
  damage.cc
  damage_stage.cc
  damage_trial.cc
  file_requests.cc
  ledger.cc
  model.cc
  native_check.cc
  random_history.cc
  recovery_check.cc
  restore_trial.cc
  run.cc
  sequences.cc
  stamps.cc
  step.cc
  workload.cc)
target_link_libraries(clogfs_sim_checks PUBLIC clogfs_sim)

add_executable(clogfs-sim campaign_main.cc)
target_link_libraries(clogfs-sim PRIVATE clogfs_sim_checks CLI11::CLI11)

add_executable(sim_tests
  interrupted_mount_test.cc
  promises_test.cc
  scenarios_test.cc
  takeover_test.cc
  world_test.cc)
target_link_libraries(sim_tests PRIVATE clogfs_sim_checks GTest::gtest_main)
add_test(NAME sim_tests COMMAND sim_tests)
# Sanitizers make it ten times as slow.
set_tests_properties(sim_tests PROPERTIES LABELS sim TIMEOUT 3600)
start_early_if_long(sim_tests)
