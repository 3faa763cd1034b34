add_library(cli STATIC
  attach_command.cc
  audit_output.cc
  check_command.cc
  command_line.cc
  daemon_flags.cc
  doctor_command.cc
  evidence_options.cc
  explain_command.cc
  impact_command.cc
  mount_command.cc
  program.cc
  prometheus.cc
  readiness.cc
  repair_account.cc
  repair_command.cc
  run_command.cc
  setup_commands.cc
  status_command.cc
  status_text.cc
  terminal_text.cc
  trace_command.cc
  tuning.cc
  unmount_command.cc
  upgrade_command.cc
  watch_command.cc)
target_link_libraries(cli PUBLIC doctor fusefs CLI11::CLI11)

add_executable(clogfs main.cc)
target_link_libraries(clogfs PRIVATE cli)
install(TARGETS clogfs)
