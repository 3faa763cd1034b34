add_suite(compatibility_tests
  SOURCES command_line_test.cc crashed_format_test.cc
          format_test.cc json_schema.cc json_test.cc metrics_test.cc
  LIBRARIES sandboxed_test_main cli lab)
add_dependencies(compatibility_tests clogfs-lab)
target_compile_definitions(compatibility_tests PRIVATE CLOGFS_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
