# Looking for damage, and mending it, with or without a daemon.
add_library(audit STATIC
  check.cc
  engine_survey.cc
  explain.cc
  finding.cc
  judgement.cc
  native_survey.cc
  needs.cc
  repair.cc
  repair_plan.cc
  sources.cc
  survey.cc
  undo_folder.cc
  wal_scan.cc)
target_link_libraries(audit PUBLIC clogengine)
