# Real processes, servers and mounts in a sandbox. The test suites use these too.
add_library(lab_rig STATIC
  clogfs_program.cc
  cluster.cc
  connection.cc
  installation.cc
  process.cc
  sandbox.cc)
target_link_libraries(lab_rig PUBLIC clogengine nlohmann_json::nlohmann_json PkgConfig::pq)

add_executable(clogfs-lab
  demo_command.cc
  main.cc)
target_link_libraries(clogfs-lab PRIVATE lab_rig command_line)
add_dependencies(clogfs-lab clogfs)
install(TARGETS clogfs-lab)
