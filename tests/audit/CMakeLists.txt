add_suite(audit_tests
  SOURCES commands_test.cc
  LIBRARIES sandboxed_test_main workload)
add_suite(audit_sim_tests
  SOURCES decisions_test.cc
  LIBRARIES audit clogfs_sim GTest::gtest_main)
