#include "fusefs/keeper.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "fusefs/daemon_log.h"
#include "fusefs/mount_sites.h"
#include "fusefs/mount_table.h"
#include "fusefs/owner.h"
#include "fusefs/signals.h"
#include "fusefs/unmount.h"
#include "fusefs/worker.h"

namespace clogfs {
namespace {

void SilenceStandardStreams() {
  const Descriptor null(Checked(open("/dev/null", O_RDWR | O_CLOEXEC), "open", "/dev/null"));
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null.get(), fd);
}

// Otherwise one of our own descriptors would take a closed stream's number, and be silenced.
void FillClosedStandardStreams() {
  Descriptor null;
  do {
    null.Release();
    null = Descriptor(Checked(open("/dev/null", O_RDWR), "open", "/dev/null"));
  } while (null.get() <= STDERR_FILENO);
}

std::vector<std::string> AwaitReady(const Channel& channel, const DataDirectory& data) {
  const std::optional<Json> message = channel.Receive(Channel::kForever);
  if (message) return message->at("messages");
  throw Problem("the daemon died while it was starting", "",
                fmt::format("Its log is \"{}\".", DaemonLogPath(data)));
}

class Keeper {
 public:
  explicit Keeper(const DaemonOptions& options)
      : options_(options), data_(options.data), table_(data_), lock_(TryDaemonLock(data_)) {
    if (!lock_) {
      throw Problem(fmt::format("clogfs is already mounted on \"{}\"", data_.path), "",
                    "\"clogfs status\" shows it, and \"clogfs unmount\" ends it.");
    }
  }

  void Run(const ReadyCallback& ready) {
    RequireNoServer(data_);
    RequireFuseDevice();
    ClearDeadMounts(data_);
    MountSites sites = OpenMountSites(data_);
    Checked(chdir("/"), "change to", "/");

    auto [to_worker, to_keeper] = Channel::Pair();
    std::vector<std::string> messages;
    try {
      StartWorker(std::move(sites), to_worker, std::move(to_keeper));
      messages = AwaitReady(to_worker, data_);
    } catch (const std::exception&) {
      if (worker_ != 0) waitpid(worker_, nullptr, 0);
      table_.DetachAll();
      throw;
    }
    ready(messages);
    Supervise(to_worker);
  }

 private:
  void StartWorker(MountSites sites, Channel& to_worker, Channel to_keeper) {
    std::vector<Connection> connections;
    for (const MountSite& site : sites.sites) {
      connections.push_back({site.slru, table_.Attach(site.place, site.path)});
    }
    // A server writes postmaster.pid before it opens anything that we mount over. So one that began
    // since the first look is either seen now, or comes through the mounts.
    RequireNoServer(data_);
    if (!options_.foreground) SilenceStandardStreams();
    worker_ = Checked(fork(), "start the worker");
    if (worker_ != 0) return;
    to_worker.Close();
    sites.sites.clear();
    RunWorker(options_, sites.files, std::move(connections), to_keeper);
  }

  void Supervise(const Channel& worker) {
    while (true) {
      std::array<pollfd, 2> events = {{{signals_.fd(), POLLIN, 0}, {worker.fd(), POLLIN, 0}}};
      poll(events.data(), events.size(), -1);
      if (events[0].revents != 0) {
        signals_.Consume();
        kill(worker_, SIGTERM);
      }
      if (events[1].revents == 0) continue;
      if (!worker.Receive(Channel::kForever)) break;
      try {
        table_.DetachAll();
        worker.Send(Json::object());
      } catch (const std::exception& error) {
        worker.SendProblem(Problem::From(error));
      }
    }
    int status = 0;
    if (waitpid(worker_, &status, 0) == worker_ && status == 0) return;
    throw Problem("the worker did not stop cleanly",
                  fmt::format("Its log is \"{}\".", DaemonLogPath(data_)),
                  "\"clogfs unmount\" clears any mounts that it left.");
  }

  const DaemonOptions& options_;
  const DataDirectory& data_;
  const StopSignals signals_;
  const MountTable table_;
  const Descriptor lock_;
  pid_t worker_ = 0;
};

[[noreturn]] void RunKeeperInBackground(const DaemonOptions& options, const Channel& starter) {
  setsid();
  // An inherited pipe would keep whoever reads it waiting for as long as the daemon lives.
  close_range(STDERR_FILENO + 1, starter.fd() - 1, 0);
  close_range(starter.fd() + 1, ~0U, 0);
  try {
    Keeper(options).Run([&](const auto& messages) { starter.Send({{"messages", messages}}); });
    _exit(0);
  } catch (const std::exception& error) {
    starter.SendProblem(Problem::From(error));
    _exit(1);
  }
}

}  // namespace

void MountAndServe(const DaemonOptions& options, const ReadyCallback& ready) {
  RequireRootOrOwner(options.data);
  FillClosedStandardStreams();
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  if (options.foreground) return Keeper(options).Run(ready);

  auto [to_keeper, to_starter] = Channel::Pair();
  const pid_t keeper = Checked(fork(), "start the daemon");
  if (keeper == 0) RunKeeperInBackground(options, to_starter);
  to_starter.Close();
  std::vector<std::string> messages;
  try {
    messages = AwaitReady(to_keeper, options.data);
  } catch (const std::exception&) {
    waitpid(keeper, nullptr, 0);
    throw;
  }
  ready(messages);
}

}  // namespace clogfs
