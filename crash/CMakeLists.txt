# Traces, and the states that can be made of one. Nothing here starts a process.
add_library(crash_states STATIC
  states/builder.cc
  states/history.cc
  states/kinds.cc
  states/planner.cc
  states/shrink.cc
  states/state.cc
  trace/operation.cc
  trace/trace.cc
  trace/trace_writer.cc)
target_link_libraries(crash_states PUBLIC fusefs)

add_executable(clogfs-crash
  main.cc
  postgres/bookkeeper.cc
  postgres/digest.cc
  postgres/examination.cc
  postgres/ledger.cc
  postgres/relations.cc
  postgres/server.cc
  postgres/tap.cc
  record/recorded_files.cc
  record/recording.cc
  record/recording_fs.cc
  record/unheard_calls.cc
  replay_command.cc
  report/account.cc
  report/report.cc
  run_command.cc
  search/faults.cc
  search/search.cc
  search/trial.cc
  search/worker.cc
  stage/commands.cc
  stage/stage.cc)
target_link_libraries(clogfs-crash PRIVATE crash_states cli rig pugixml::pugixml PkgConfig::fuse3)
add_dependencies(clogfs-crash clogfs)
install(TARGETS clogfs-crash)
