# Real processes, servers and mounts in a sandbox: for the crash tester, the lab and the tests.
add_library(rig STATIC
  cluster.cc
  connection.cc
  installation.cc
  overlay.cc
  process.cc
  sandbox.cc
  wire.cc)
target_link_libraries(rig PUBLIC clogengine)
