option(CLOGFS_FUZZER "Build clogfs-fuzz, with the compiler and flags of scripts/fuzz.sh" OFF)

# Linking all of cli/ for two files would double the time that the fuzzer takes to build.
add_library(fuzz_targets STATIC
  fuzzer_hooks.cc
  postgres_targets.cc
  socket_targets.cc
  state_targets.cc
  trace_targets.cc
  ${PROJECT_SOURCE_DIR}/cli/prometheus.cc
  ${PROJECT_SOURCE_DIR}/cli/status_text.cc)
target_link_libraries(fuzz_targets PUBLIC clogfs_sim crash_states fusefs)

add_suite(fuzz_tests
  SOURCES targets_test.cc
  LIBRARIES fuzz_targets GTest::gtest_main)

if(CLOGFS_FUZZER)
  add_executable(clogfs-fuzz $<TARGET_OBJECTS:fuzz_targets>)
  target_link_libraries(clogfs-fuzz PRIVATE clogfs_sim crash_states fusefs)
  target_link_options(clogfs-fuzz PRIVATE -fsanitize=fuzzer)
endif()
