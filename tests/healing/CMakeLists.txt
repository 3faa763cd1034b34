add_suite(healing_tests
  SOURCES in_memory.cc mishaps_test.cc no_harm_test.cc seeded_damage_test.cc
  LIBRARIES sandboxed_test_main workload)

add_suite(twin_tests
  SOURCES in_memory.cc restore_test.cc restraint_test.cc start_gate_test.cc
  LIBRARIES sandboxed_test_main lab)
