# Looking for damage, and mending it, with or without a daemon.
add_library(audit STATIC
  check.cc
  directories.cc
  engine_survey.cc
  explain.cc
  finding.cc
  heap_page.cc
  horizons.cc
  inquiry.cc
  judgement.cc
  last_reset.cc
  native_survey.cc
  needs.cc
  references.cc
  repair.cc
  repair_plan.cc
  sources.cc
  inspector.cc
  survey.cc
  table_files.cc
  undo_folder.cc
  wal_scan.cc
  witnesses.cc)
target_link_libraries(audit PUBLIC clogengine)
