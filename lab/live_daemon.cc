#include "lab/live_daemon.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <csignal>
#include <sstream>

#include "clogengine/base/problem.h"
#include "clogengine/host/process_watch.h"

namespace clogfs::lab {
namespace {

constexpr std::array kPidKeys = {"keeper_pid", "worker_pid", "spare_pid"};
constexpr std::chrono::seconds kTimeToEnd(60);

const char* PidKeyOf(Victim victim) {
  return victim == Victim::kKeeper ? kPidKeys[0] : kPidKeys[1];
}

std::vector<pid_t> PidsIn(const LiveDaemon::Json& status) {
  std::vector<pid_t> pids;
  for (const char* key : kPidKeys) {
    if (status.contains(key) && status.at(key) > 0) pids.push_back(status.at(key));
  }
  return pids;
}

void RequireEnd(pid_t process, const std::string& otherwise) {
  if (!ProcessWatch(process).WaitForExit(kTimeToEnd)) {
    throw Problem(fmt::format("{} (PID {})", otherwise, process));
  }
}

}  // namespace

Launch LiveDaemon::Command(const std::vector<std::string>& arguments) const {
  Launch launch{{program_}};
  launch.command.insert(launch.command.end(), arguments.begin(), arguments.end());
  launch.command.insert(launch.command.end(), {"-D", data_});
  return launch;
}

LiveDaemon::Json LiveDaemon::Status() const {
  const Json status = Json::parse(Run(Command({"status", "--format", "json"})).out, nullptr, false);
  return status.is_object() ? status : Json::object();
}

bool LiveDaemon::IsWhole(const Json& status) { return PidsIn(status).size() == kPidKeys.size(); }

LiveDaemon::Json LiveDaemon::Await(const std::string& what,
                                   const std::function<bool(const Json&)>& condition) const {
  Json status;
  const bool came = Eventually([&] {
    status = Status();
    return IsWhole(status) && (!condition || condition(status));
  });
  if (!came) throw Problem("waited in vain for " + what, "The status is " + status.dump());
  return status;
}

LiveDaemon::Json LiveDaemon::AwaitProtection(bool on) const {
  return Await(on ? "protection to be on" : "protection to be off",
               [&](const Json& status) { return status.at("protected") == on; });
}

void LiveDaemon::Strike(const Json& status, Victim victim, int signal) {
  Checked(kill(status.at(PidKeyOf(victim)), signal), "signal the daemon's", PidKeyOf(victim));
}

void LiveDaemon::AwaitEnd(const Json& before, Victim victim) {
  RequireEnd(before.at(PidKeyOf(victim)), "a frozen or killed process of the daemon lives on");
  RequireEnd(before.at("worker_pid"), "a worker outlives its keeper");
}

LiveDaemon::Json LiveDaemon::AwaitReplacement(const Json& before, Victim victim) const {
  AwaitEnd(before, victim);
  const Json after = Await("a takeover");
  if ((after.at("keeper_pid") != before.at("keeper_pid")) != (victim == Victim::kKeeper)) {
    throw Problem("the wrong process was replaced",
                  fmt::format("The status was {} and is {}", before.dump(), after.dump()));
  }
  return after;
}

void LiveDaemon::KillAndAwaitReplacement(Victim victim) const {
  const Json before = Await("the daemon");
  Strike(before, victim, SIGKILL);
  AwaitReplacement(before, victim);
}

void LiveDaemon::KillEveryProcess() const { KillTogether(PidsIn(Await("the daemon"))); }

Launch LiveDaemon::AttachCommand(const std::vector<std::string>& options) const {
  std::vector<std::string> arguments = {"attach"};
  arguments.insert(arguments.end(), options.begin(), options.end());
  return Command(arguments);
}

void LiveDaemon::Attach(const std::vector<std::string>& options) const {
  RunOrThrow(AttachCommand(options));
  const Json status = Status();
  if (status.value("protected", Json()) != true || status.at("server_bypassing") != false) {
    throw Problem("attach has returned, but the server is not protected", status.dump());
  }
}

void LiveDaemon::Upgrade() const {
  const Json before = Await("the daemon");
  RunOrThrow(UpgradeCommand());
  const Json after = Await("the upgraded daemon");
  if (after.at("upgrades") <= before.at("upgrades") ||
      after.at("worker_pid") == before.at("worker_pid") ||
      after.at("keeper_pid") != before.at("keeper_pid")) {
    throw Problem("upgrade has returned, but the daemon is not upgraded in place",
                  fmt::format("The status was {} and is {}", before.dump(), after.dump()));
  }
}

void LiveDaemon::Unmount() const {
  const std::vector<pid_t> processes = PidsIn(Status());
  RunOrThrow(UnmountCommand());
  for (const pid_t process : processes) RequireEnd(process, "the daemon outlives its unmount");
  if (const std::vector<std::string> left = ClogfsMountsUnder(data_); !left.empty()) {
    throw Problem(fmt::format("unmount has left {}", fmt::join(left, ", ")));
  }
}

std::vector<std::string> ClogfsMountsUnder(const Path& data) {
  return ClogfsMountsUnder(data, ReadFile("/proc/self/mounts"));
}

std::vector<std::string> ClogfsMountsUnder(const Path& data, const std::string& table) {
  std::istringstream lines(table);
  std::vector<std::string> points;
  for (std::string source, point, type, rest;
       lines >> source >> point >> type && std::getline(lines, rest);) {
    if (type == "fuse.clogfs" && point.starts_with(data.native())) points.push_back(point);
  }
  return points;
}

}  // namespace clogfs::lab
