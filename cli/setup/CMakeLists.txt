add_library(setup STATIC
  changes.cc
  host_files.cc
  patroni.cc
  setup_plan.cc
  setup_signs.cc
  stored_tuning.cc
  units.cc)
target_link_libraries(setup PUBLIC fusefs)
