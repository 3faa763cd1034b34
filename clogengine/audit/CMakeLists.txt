# Looking for damage, and mending it, with or without a daemon.
add_library(audit STATIC
  cluster/bounds.cc
  cluster/engine_survey.cc
  cluster/links.cc
  cluster/native_survey.cc
  cluster/notes.cc
  cluster/survey.cc
  cluster/undo_folder.cc
  evidence/cluster_evidence.cc
  evidence/named_sources.cc
  evidence/own_copies.cc
  evidence/restore_command.cc
  evidence/row_evidence.cc
  evidence/scratch.cc
  evidence/tables.cc
  evidence/wal_evidence.cc
  judge/copy_rules.cc
  judge/directories.cc
  judge/entry_rules.cc
  judge/file_rules.cc
  judge/findings.cc
  judge/judge.cc
  judge/references.cc
  judge/row_needs.cc
  judge/row_rules.cc
  judge/start_rules.cc
  repair/hint_repair.cc
  repair/page_edits.cc
  repair/planner.cc
  repair/repairer.cc
  repair/rescue.cc
  repair/unique_keys.cc
  report/check.cc
  report/explain.cc
  report/gate.cc
  report/impact.cc)
target_link_libraries(audit PUBLIC clogengine)
