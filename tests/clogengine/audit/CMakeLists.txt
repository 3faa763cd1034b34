add_suite(audit_tests
  SOURCES audit_fixture.cc causes_test.cc check_test.cc explain_test.cc no_false_alarm_test.cc
          repair_test.cc unprotected_test.cc ../pg/wal_test.cc
  LIBRARIES sandboxed_test_main workload audit)
add_suite(rescue_tests
  SOURCES hints_test.cc impact_test.cc rescue_fixture.cc rescue_test.cc
  LIBRARIES sandboxed_test_main workload)
add_suite(coverage_tests
  SOURCES damaged_rows_test.cc doubts_test.cc failed_sources_test.cc foreign_links_test.cc
          jobs_test.cc long_records_test.cc sound_clusters_test.cc unfinished_repair_test.cc unread_tables_test.cc
  LIBRARIES sandboxed_test_main workload)
add_suite(revival_tests
  SOURCES choices_test.cc rehearsal_test.cc revival_test.cc
  LIBRARIES sandboxed_test_main workload)
add_suite(agreement_tests
  SOURCES agreement_test.cc
  LIBRARIES sandboxed_test_main workload lab)
add_suite(audit_sim_tests
  SOURCES check_decisions_test.cc distrusted_copy_test.cc entry_rules_test.cc
          ../pg/page_content_test.cc ../pg/postgres19_test.cc page_edits_test.cc planner_test.cc
          repair_decisions_test.cc
  LIBRARIES audit clogfs_sim GTest::gtest_main)
