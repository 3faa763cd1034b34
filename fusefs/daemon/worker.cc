#include "fusefs/daemon/worker.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <unistd.h>

#include <set>
#include <utility>

#include "fusefs/daemon/mounted_engine.h"
#include "fusefs/daemon/signals.h"
#include "fusefs/fs/heartbeat.h"
#include "fusefs/ipc/control_socket.h"
#include "fusefs/mounts/mount_table.h"
#include "fusefs/mounts/owner.h"
#include "fusefs/report/daemon_log.h"
#include "fusefs/report/status_report.h"
#include "fusefs/report/survey_request.h"

namespace clogfs {
namespace {

using std::chrono::seconds;

constexpr int kTickMs = 1000;
constexpr seconds kClientTimeout(1);
// After detaching, files that are still open are served until they have been quiet for this long.
constexpr seconds kQuietTime(2);
constexpr seconds kQuietTimeWithServer(10);
constexpr seconds kLongestDrain(120);
constexpr const char* kStopTheServer = "Stop the server, and the daemon ends by itself.";

// Each unsynced file and each known backend takes a descriptor, and a write that finds none left
// is a PANIC for the server.
void SecureDescriptors() {
  constexpr rlim_t kLeast = 1024;
  rlimit limit{};
  Checked(getrlimit(RLIMIT_NOFILE, &limit), "read the limit on open files");
  if (limit.rlim_max < kLeast) {
    throw Problem("the limit on open files is too low",
                  fmt::format("It is {}, and the daemon needs {}.", limit.rlim_max, kLeast),
                  "Raise it with \"ulimit -n\", or with LimitNOFILE in a systemd unit.");
  }
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

class Worker {
 public:
  Worker(const DaemonOptions& options, KeeperState& kept, const Channel& keeper)
      : options_(options),
        data_(options.data),
        restarts_(kept.worker_restarts),
        keeper_(keeper),
        keeper_pid_(getppid()),
        table_(data_),
        mountinfo_(Checked(open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC), "watch the mounts")),
        listener_(data_),
        log_(data_, options.foreground,
             Lifecycle::InheritsRest(kept.shared->handover, *kept.servers)),
        mounted_(MountedEngine::Start(options, kept)) {
    keeper_.Send({{"messages", log_.RecentMessages()}});
    if (restarts_ > 0) spdlog::warn("took over from a worker that {}", kept.last_death);
    spdlog::info("clogfs {} is serving \"{}\" in {} mode", CLOGFS_VERSION, data_.path,
                 ModeName(options.settings.mode));
  }

  [[noreturn]] void Run() {
    Logged([this] { WatchMounts(); });
    while (true) {
      std::array<pollfd, 3> events = {{{signals_.fd(), POLLIN, 0},
                                       {listener_.fd(), POLLIN, 0},
                                       {mountinfo_.get(), POLLPRI, 0}}};
      poll(events.data(), events.size(), kTickMs);
      const auto& [signal, client, mounts] = events;
      if (signal.revents != 0) Logged([this] { ObeySignal(); });
      if (client.revents != 0) Logged([this] { ServeClient(); });
      if (mounts.revents != 0 || lost_a_mount_ || mounted_.EndedConnections() > 0) {
        Logged([this] { WatchMounts(); });
      }
      Logged([this] { RepairOwnFiles(); });
      Logged([this] { EndWithTheServerIfTheKeeperCannot(); });
    }
  }

 private:
  // Whatever fails here, the mounts go on being served.
  void Logged(const std::function<void()>& step) {
    try {
      step();
    } catch (const std::exception& error) {
      if (std::exchange(last_failure_, error.what()) == error.what()) return;
      spdlog::error("{}. {}", error.what(), Problem::From(error).detail());
    }
  }

  void ObeySignal() {
    signals_.Consume();
    spdlog::info("told to unmount");
    Unmount(nullptr);
  }

  void ServeClient() {
    const std::optional<Channel> client = listener_.Accept();
    if (!client) return;
    try {
      const std::optional<Json> request = client->Receive(kClientTimeout);
      const std::string command = request ? request->value("command", "") : "";
      if (command == "unmount") return Unmount(&*client);
      if (command == "survey") return client->Send(AnswerSurvey(mounted_.engine(), *request));
      if (command == "trace") return mounted_.activity().trace().AddReader(*client);
      if (command == "lifetime") {
        return client->Send({{"ends_with_its_server", options_.ends_with_its_server}});
      }
      if (command != "status") {
        throw Problem("the daemon does not know this command", "It is older than this program.",
                      "Mount again at the server's next restart.");
      }
      const pid_t keeper = getppid() == keeper_pid_ ? keeper_pid_ : 0;
      client->Send(MountedReport(data_, {keeper, getpid(), mounted_.Requests(), restarts_},
                                 mounted_.engine(), mounted_.files(), mounted_.activity()));
    } catch (const std::exception& error) {
      client->SendProblem(Problem::From(error));
    }
  }

  // The connection outlives a mount while another namespace has a copy, so only the table tells.
  bool AllMountsAreThere() const {
    std::set<dev_t> connections;
    for (const VisibleMount& mount : table_.List()) connections.insert(mount.device);
    return connections.size() == mounted_.Connections() && mounted_.EndedConnections() == 0;
  }

  void WatchMounts() {
    if (AllMountsAreThere()) return;
    if (!std::exchange(lost_a_mount_, true)) spdlog::warn("a mount has gone, so all must go");
    Unmount(nullptr);
  }

  void EndWithTheServerIfTheKeeperCannot() {
    if (options_.ends_with_its_server && getppid() != keeper_pid_ && mounted_.engine().Resting()) {
      Unmount(nullptr);
    }
  }

  // Returns false if the client must detach in the keeper's place.
  bool DoWithoutKeeper(const Channel* client) {
    if (!options_.ends_with_its_server) {
      if (client != nullptr) return false;
      throw Problem("cannot unmount", "The keeper has died. Use \"clogfs unmount\".");
    }
    // The mounts may be in a namespace that no client shares. They then go with its last process.
    if (mounted_.engine().ServerUsesMounts()) {
      throw Problem("the daemon stays until the server has stopped", "Its keeper has died.",
                    kStopTheServer);
    }
    Logged([this] { table_.DetachAll(); });
    return true;
  }

  // Someone may have deleted them. A resting daemon must create no files.
  void RepairOwnFiles() {
    if (mounted_.engine().Resting()) return;
    listener_.Repair();
    log_.Repair();
  }

  // Exits the process, unless the mounts have to stay. `client` may be null.
  void Unmount(const Channel* client) {
    try {
      MakeSafeToDetach();
      keeper_.Send({{"command", "detach"}});
      if (!keeper_.Receive(Channel::kForever) && !table_.List().empty() &&
          !DoWithoutKeeper(client)) {
        return client->Send({{"detached", false}});  // And serve on, without deferring.
      }
    } catch (const std::exception&) {
      if (AllMountsAreThere()) mounted_.engine().CancelUnmount();
      throw;
    }
    if (mounted_.engine().ServerUsesMounts()) {
      lost_a_mount_ = true;  // So this is tried again at each tick.
      throw Problem("the daemon stays until the server has stopped",
                    "The mounts are detached here, but the server has copies of them in a mount "
                    "namespace of its own. Nothing is deferred any longer.",
                    kStopTheServer);
    }
    Drain();
    Json reply = {{"detached", true}};
    try {
      mounted_.engine().PrepareUnmount();
    } catch (const std::exception& error) {
      spdlog::error("the last barrier failed: {}", error.what());
      reply["failure"] = error.what();
    }
    spdlog::info("unmounted");
    mounted_.activity().trace().Finish();
    listener_.Remove();
    if (client != nullptr) client->Send(reply);
    _exit(reply.contains("failure") ? 1 : 0);
  }

  void MakeSafeToDetach() {
    try {
      mounted_.engine().PrepareUnmount();
    } catch (const std::exception& error) {
      // With no server, pg_control stays where it is, and replay makes up for what was not synced.
      if (!mounted_.engine().ServerRuns()) return;
      throw Problem(fmt::format("cannot unmount \"{}\"", data_.path),
                    fmt::format("The barrier failed ({}), so without clogfs the server's next "
                                "checkpoint would pass pages that are not on disk.",
                                error.what()),
                    "Mend the disk, or stop the server first.");
    }
  }

  void Drain() {
    SystemClock clock;
    const Clock::Instant deadline = clock.Now() + kLongestDrain;
    const seconds quiet_time = mounted_.engine().ServerRuns() ? kQuietTimeWithServer : kQuietTime;
    Clock::Instant quiet_at = clock.Now() + quiet_time;
    uint64_t requests = mounted_.Requests();
    while (mounted_.EndedConnections() < mounted_.Connections() &&
           clock.Now() < std::min(deadline, quiet_at)) {
      clock.Sleep(std::chrono::milliseconds(2));
      const uint64_t now = mounted_.Requests();
      if (std::exchange(requests, now) != now || mounted_.Busy())
        quiet_at = clock.Now() + quiet_time;
    }
  }

  const DaemonOptions& options_;
  const DataDirectory& data_;
  const uint64_t restarts_;
  const Channel& keeper_;
  const pid_t keeper_pid_;
  const StopSignals signals_;
  const MountTable table_;
  const Descriptor mountinfo_;
  ControlListener listener_;
  DaemonLog log_;
  MountedEngine& mounted_;
  bool lost_a_mount_ = false;
  std::string last_failure_;
};

}  // namespace

void RunWorker(const DaemonOptions& options, KeeperState& kept, const Channel& keeper) {
  try {
    SecureDescriptors();
    BecomeOwner(options.data);
    // Pages are allocated by one thread and freed by another. An arena for each would hoard them.
    mallopt(M_ARENA_MAX, 1);
    StartHeartbeat(kept.shared->heartbeat, options.hang_timeout);
    Worker(options, kept, keeper).Run();
  } catch (const std::exception& error) {
    keeper.SendProblem(Problem::From(error));
  }
  _exit(1);
}

}  // namespace clogfs
