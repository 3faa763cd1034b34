find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# Scratch files, and what a test does when it cannot run.
add_library(test_files STATIC files.cc)
target_link_libraries(test_files PUBLIC lab_rig GTest::gtest)

# For suites that mount: a main that runs them in a sandbox, and a fixture with a cluster.
add_library(sandboxed_test_main STATIC cluster_fixture.cc sandboxed_test_main.cc)
target_link_libraries(sandboxed_test_main PUBLIC test_files)
add_dependencies(sandboxed_test_main clogfs)

add_library(workload STATIC postgres/workload.cc)
target_link_libraries(workload PUBLIC lab_rig GTest::gtest)

# ctest starts the dearest first, so that no long suite is left to run alone at the end.
set(short_to_long fusefs keeper postgres monitoring cli tools coverage twin crash sim revival audit lab)
function(start_early_if_long name)
  string(REPLACE _tests "" suite ${name})
  list(FIND short_to_long ${suite} rank)
  math(EXPR cost "100 * (${rank} + 1) + 1")
  set_tests_properties(${name} PROPERTIES COST ${cost})
endfunction()

# add_suite(NAME SOURCES file... LIBRARIES target...)
function(add_suite name)
  cmake_parse_arguments(PARSE_ARGV 1 suite "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${suite_SOURCES})
  target_link_libraries(${name} PRIVATE ${suite_LIBRARIES})
  # Optimising test bodies doubles their compile time and gains nothing.
  target_compile_options(${name} PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1500)
  start_early_if_long(${name})
endfunction()

add_suite(unit_tests
  SOURCES clogengine/state/catalog_test.cc clogengine/rules/decisions_test.cc clogengine/state/intent_log_test.cc
          clogengine/rules/healing_rule_test.cc clogengine/state/page_cache_test.cc clogengine/state/trash_test.cc
          clogengine/rules/transitions_test.cc
          iosched/group_commit_test.cc iosched/linux_disk_test.cc
  LIBRARIES test_files GTest::gtest_main)
add_suite(fusefs_tests
  SOURCES fusefs/daemon/daemon_test.cc fusefs/fs/model_test.cc fusefs/mounts/moved_folder_test.cc
          fusefs/mounts/privileges_test.cc fusefs/daemon/protection_test.cc fusefs/fs/requests_test.cc
          fusefs/fs/caches_test.cc fusefs/fs/system_calls_test.cc fusefs/ipc/control_socket_test.cc
  LIBRARIES sandboxed_test_main workload fusefs rapidcheck)
add_suite(keeper_tests
  SOURCES fusefs/daemon/keeper_test.cc
  LIBRARIES sandboxed_test_main workload)
add_suite(outage_tests
  SOURCES fusefs/client/unmount_test.cc fusefs/daemon/attach_test.cc fusefs/daemon/floor_test.cc
          fusefs/daemon/upgrade_test.cc
  LIBRARIES sandboxed_test_main workload)
add_suite(hiding_tests
  SOURCES fusefs/daemon/hiding_test.cc
  LIBRARIES sandboxed_test_main)
add_suite(cli_tests
  SOURCES cli/naming_test.cc cli/program_test.cc cli/race_test.cc cli/run_test.cc
          cli/namespaces_test.cc
  LIBRARIES tools_fixture)
add_suite(monitoring_tests
  SOURCES cli/cron_test.cc cli/doctor/doctor_test.cc cli/status_test.cc cli/trace_test.cc
          fusefs/report/daemon_log_test.cc fusefs/report/history_test.cc
  LIBRARIES sandboxed_test_main cli)
target_compile_definitions(monitoring_tests PRIVATE CLOGFS_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Apart, and with no mount, so that it is quick to build with a sanitizer.
add_suite(race_tests
  SOURCES clogengine/live/healing_race_test.cc
  LIBRARIES test_files clogfs_sim GTest::gtest_main)
add_suite(postgres_tests
  SOURCES clogengine/pg/control_file_test.cc postgres/server_test.cc
          postgres/outside_changes_test.cc
  LIBRARIES sandboxed_test_main workload)

add_subdirectory(clogengine/audit)
add_subdirectory(compatibility)
add_subdirectory(crash)
add_subdirectory(fuzz)
add_subdirectory(healing)
add_subdirectory(lab)
add_subdirectory(sim)
add_subdirectory(tools)
