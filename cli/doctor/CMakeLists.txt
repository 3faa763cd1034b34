add_library(doctor STATIC
  cluster_checks.cc
  examination.cc
  fsync_probe.cc
  load_sample.cc
  machine_checks.cc
  room.cc
  server_settings.cc
  verdict.cc)
target_link_libraries(doctor PUBLIC fusefs setup)
