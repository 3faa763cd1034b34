add_library(tools_fixture STATIC scratch_system.cc tools_fixture.cc)
target_link_libraries(tools_fixture PUBLIC sandboxed_test_main workload fusefs)
target_compile_options(tools_fixture PRIVATE -O0)
target_compile_definitions(tools_fixture PUBLIC CLOGFS_BUILD_DIR="${PROJECT_BINARY_DIR}"
  CLOGFS_CMAKE="${CMAKE_COMMAND}" CLOGFS_CPACK="${CMAKE_CPACK_COMMAND}")
add_dependencies(tools_fixture clogfs-lab man_pages)

add_suite(tools_tests
  SOURCES data_tools_test.cc enable_test.cc installed_files_test.cc systemd_test.cc watch_test.cc
  LIBRARIES tools_fixture)
target_compile_definitions(tools_tests PRIVATE CLOGFS_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_suite(container_tests
  SOURCES container_test.cc
  LIBRARIES tools_fixture)
target_compile_definitions(container_tests PRIVATE CLOGFS_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# Not for ctest: scripts/test-tools.sh installs what these need, and runs them.
add_executable(slow_tools_tests EXCLUDE_FROM_ALL package_test.cc patroni_test.cc pgbackrest_test.cc)
target_link_libraries(slow_tools_tests PRIVATE tools_fixture)
target_compile_options(slow_tools_tests PRIVATE -O0)

# Nor is this: scripts/test-systemd.sh runs it in a guest.
add_executable(systemd_guest_tests EXCLUDE_FROM_ALL systemd_guest_test.cc)
target_link_libraries(systemd_guest_tests PRIVATE test_files GTest::gtest_main)
target_compile_options(systemd_guest_tests PRIVATE -O0)
