#include "lab/clogfs_program.h"

namespace clogfs::lab {

Mount::Mount(Path data, const std::vector<std::string>& options, std::vector<std::string> program)
    : data_(std::move(data)) {
  program.insert(program.end(), {"-D", data_});
  program.insert(program.end(), options.begin(), options.end());
  said_ = RunOrThrow({program});
  NoteProcesses();
}

Mount::~Mount() {
  if (mounted_) Run(Command({"unmount"}));
}

Launch Mount::Command(const std::vector<std::string>& arguments) const {
  Launch launch{{ClogfsBinary()}};
  launch.command.insert(launch.command.end(), arguments.begin(), arguments.end());
  launch.command.insert(launch.command.end(), {"-D", data_});
  return launch;
}

nlohmann::json Mount::Status() const {
  return nlohmann::json::parse(RunOrThrow(Command({"status", "--format", "json"})));
}

uint64_t Mount::Count(const std::string& status_key) const { return Status().at(status_key); }

std::string Mount::StatusText() const { return RunOrThrow(Command({"status"})); }

void Mount::Unmount() {
  RunOrThrow(Command({"unmount"}));
  mounted_ = false;
}

void Mount::Abandon() {
  KillDaemon();
  mounted_ = false;
}

void Mount::NoteProcesses() { daemon_ = DaemonProcesses(Status()); }

void Mount::KillWorker() {
  KillAndAwait({daemon_.back()});
  daemon_.pop_back();
}

void Mount::AwaitNewWorker() {
  Eventually([&] { return Run(Command({"status"})).exit_code == 0; });
  NoteProcesses();
}

void Mount::KillDaemon() { KillTogether(std::exchange(daemon_, {})); }

std::vector<pid_t> DaemonProcesses(const nlohmann::json& status) {
  std::vector<pid_t> processes;
  for (const char* key : {"spare_pid", "keeper_pid", "worker_pid"}) {
    if (!status.at(key).is_null()) processes.push_back(status.at(key));
  }
  return processes;
}

}  // namespace clogfs::lab
