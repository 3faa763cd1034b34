add_suite(lab_tests
  SOURCES disk_test.cc mishaps_test.cc oracle_test.cc outages_test.cc program_test.cc
  LIBRARIES sandboxed_test_main lab)
add_dependencies(lab_tests clogfs-lab)
