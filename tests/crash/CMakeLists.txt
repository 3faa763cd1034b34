add_suite(crash_tests
  SOURCES files_test.cc known_bugs_test.cc limits_test.cc own_use_test.cc postgres_test.cc
          report_test.cc
  LIBRARIES sandboxed_test_main pugixml::pugixml)
target_compile_definitions(crash_tests PRIVATE CLOGFS_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(crash_tests clogfs-crash)
