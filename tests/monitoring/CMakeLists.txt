add_suite(monitoring_tests
  SOURCES daemon_log_test.cc doctor_test.cc history_test.cc status_test.cc trace_test.cc
  LIBRARIES sandboxed_test_main cli)
target_compile_definitions(monitoring_tests PRIVATE CLOGFS_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
