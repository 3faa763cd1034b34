add_library(iosched STATIC
  descriptor.cc
  disk.cc
  group_commit.cc
  linux_disk.cc
  pool_disk.cc
  tracked_file.cc
  uring_disk.cc)
target_link_libraries(iosched PUBLIC Threads::Threads PRIVATE PkgConfig::uring)
