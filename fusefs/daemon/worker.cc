#include "fusefs/daemon/worker.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <unistd.h>

#include <set>
#include <thread>
#include <utility>

#include "fusefs/daemon/keeper_link.h"
#include "fusefs/daemon/mounted_engine.h"
#include "fusefs/daemon/signals.h"
#include "fusefs/daemon/worker_lock.h"
#include "fusefs/fs/heartbeat.h"
#include "fusefs/ipc/control_socket.h"
#include "fusefs/ipc/messages.h"
#include "fusefs/mounts/mount_table.h"
#include "fusefs/mounts/owner.h"
#include "fusefs/report/daemon_history.h"
#include "fusefs/report/daemon_log.h"
#include "fusefs/report/status_report.h"
#include "fusefs/report/survey_request.h"

namespace clogfs {
namespace {

using std::chrono::seconds;

constexpr seconds kWorkerTick(1);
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
  Worker(KeeperState& kept, const Channel& keeper, pid_t keeper_pid, MountTable table)
      : options_(kept.options),
        data_(options_.data),
        shared_(*kept.shared),
        keeper_(kept, keeper),
        keeper_pid_(keeper_pid),
        table_(std::move(table)),
        gate_device_(kept.connections.back().device_number),
        is_first_(!shared_.handover.mounted),
        log_(data_, options_.foreground,
             !is_first_ && Lifecycle::InheritsRest(shared_.handover, *kept.servers),
             kept.Files().global),
        mounted_(MountedEngine::Start(kept, keeper_)),
        listener_(kept.global, kept.abstract_socket),
        history_(mounted_.files().global) {}

  [[noreturn]] void Run(const WorkerStart& start) {
    if (!start.mounts_are_pending) history_.Keep(PagesHealed(), !is_first_ && AtRest());
    keeper_.Announce({.said = log_.RecentMessages()}, start.mounts_are_pending);
    if (!start.reason.empty()) {
      spdlog::log(start.is_an_upgrade ? spdlog::level::info : spdlog::level::warn, start.reason);
    }
    spdlog::info("clogfs {} is serving \"{}\" in {} mode", CLOGFS_VERSION, data_.path,
                 ModeName(options_.settings.mode));
    Logged([this] { WatchMounts(); });
    while (true) {
      const auto [woken, timeout] = mounted_.doze().PollFor(kWorkerTick);
      std::array<pollfd, 5> events = {{{signals_.fd(), POLLIN, 0},
                                       {table_.fd(), POLLPRI, 0},
                                       {listener_.fds()[0], POLLIN, 0},
                                       {listener_.fds()[1], POLLIN, 0},
                                       {woken, POLLIN, 0}}};
      poll(events.data(), events.size(),
           lost_a_mount_ ? static_cast<int>(std::chrono::milliseconds(kWorkerTick).count())
                         : timeout);
      const pollfd& mounts = events[1];
      if (events[0].revents != 0) Logged([this] { ObeySignal(); });
      Logged([this] { keeper_.FollowFolders(); });
      Logged([this] { ServeClient(); });
      Logged([this] { mounted_.engine().gate().NoticeBypass(); });
      Logged([this] {
        if (auto search = mounted_.engine().TakeSearch()) std::thread(std::move(search)).detach();
      });
      if (mounts.revents != 0 || lost_a_mount_ || mounted_.EndedConnections() > 0) {
        Logged([this] { WatchMounts(); });
      }
      if (!AtRest()) log_.Repair();  // A resting daemon must create no files.
      history_.Keep(PagesHealed(), AtRest());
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
    if (signals_.Take() == kMakeWaySignal) {
      mounted_.StopServing();
      history_.Keep(PagesHealed(), AtRest());
      _exit(0);
    }
    spdlog::info("told to unmount");
    Unmount(nullptr);
  }

  void ServeClient() {
    const std::optional<Channel> client = listener_.Next();
    if (!client) return;
    try {
      const Json request = client->Receive(kClientTimeout).value_or(Json::object());
      const std::string command = FromJson<Request>(request).command;
      if (command == Request::kStatus) return client->Send(Report());
      if (command == Request::kUnmount) return Unmount(&*client);
      if (command == Request::kUpgrade) return PassToKeeper(*client);
      if (command == Request::kSurvey)
        return client->Send(AnswerSurvey(mounted_.engine(), request));
      if (command == Request::kTrace) return mounted_.activity().trace().AddReader(*client);
      if (command == Request::kOptions) return client->Send(ToJson(options_));
      throw Problem("the daemon does not know this command", "It is older than this program.",
                    "\"clogfs upgrade\" has this program take its place.");
    } catch (const std::exception& error) {
      client->SendProblem(Problem::From(error));
    }
  }

  uint64_t PagesHealed() const { return mounted_.engine().counters().pages_healed; }
  bool AtRest() const { return !mounted_.engine().State().MayCreateFiles(); }
  bool HasKeeper() const { return getppid() == keeper_pid_; }

  Json Report() {
    history_.Keep(PagesHealed(), AtRest());
    const DaemonFacts facts{.keeper_pid = HasKeeper() ? keeper_pid_ : 0,
                            .worker_pid = getpid(),
                            .spare_pid = HasKeeper() ? shared_.spare_pid.load() : 0,
                            .fuse_requests = mounted_.Requests(),
                            .worker_restarts = shared_.worker_restarts,
                            .keeper_restarts = shared_.keeper_restarts,
                            .upgrades = shared_.upgrades,
                            .history = history_.history(),
                            .hides = options_.hides};
    return MountedReport(data_, facts, mounted_.engine(), mounted_.files(), mounted_.activity());
  }

  void PassToKeeper(const Channel& client) {
    if (!HasKeeper()) {
      throw Problem("cannot upgrade a daemon whose keeper has died", "",
                    "If that lasts, use \"clogfs unmount\" and then \"clogfs attach\".");
    }
    keeper_.PassOnUpgrade(client);
  }

  // The connection outlives a mount while another namespace has a copy, so only the table tells.
  bool AllMountsAreThere() const {
    if (mounted_.EndedConnections() > 0) return false;
    if (options_.hides) return HasGate();
    std::set<dev_t> connections;
    for (const MountRow& mount : table_.List()) connections.insert(mount.device);
    return connections.size() == mounted_.Connections();
  }

  // With no server, the keeper may just be lifting a cover, whose gate goes first. If no other
  // server is to come, it has taken every gate.
  bool HasGate() const {
    const auto server_runs = [this] {
      const EngineState state = mounted_.engine().State();
      return state.GatedServerRuns() || state.Attaching();
    };
    const bool server_ran = server_runs();
    const MountRows rows = table_.Rows();
    const bool must_be_on_top = server_ran && server_runs();
    if (options_.serves_one_server && !must_be_on_top) return true;
    return std::ranges::any_of(rows.all(), [&](const MountRow& mount) {
      return mount.device == gate_device_ && (!must_be_on_top || rows.CoverOf(mount) == nullptr);
    });
  }

  void WatchMounts() {
    if (AllMountsAreThere()) return;
    if (!std::exchange(lost_a_mount_, true)) spdlog::warn("a mount has gone, so all must go");
    Unmount(nullptr);
  }

  void EndWithTheServerIfTheKeeperCannot() {
    if (options_.ends_with_its_server && !HasKeeper() && mounted_.engine().State().Resting()) {
      Unmount(nullptr);
    }
  }

  // False if there is no keeper to do it.
  bool HaveKeeperDetach() {
    return keeper_.Ask(WorkerMessage::Kind::kMayDetach) || table_.List().empty();
  }

  // Mounts that no client can reach go with their namespace's last process.
  void DoWithoutKeeper() {
    if (!options_.ends_with_its_server) {
      throw Problem("cannot unmount", "The keeper has died. Use \"clogfs unmount\".");
    }
    if (mounted_.engine().ServerRuns()) {
      throw Problem("the daemon stays until the server has stopped", "Its keeper has died.",
                    kStopTheServer);
    }
    Logged([this] { table_.DetachAll(); });
  }

  // Exits the process, unless the mounts have to stay. `client` may be null.
  void Unmount(const Channel* client) {
    try {
      MakeSafeToDetach();
      if (!HaveKeeperDetach()) {
        // And serve on, without deferring.
        if (client != nullptr) return client->Send(ToJson(UnmountReply{.detached = false}));
        DoWithoutKeeper();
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
    mounted_.Drain(mounted_.engine().ServerRuns() ? kQuietTimeWithServer : kQuietTime,
                   kLongestDrain);
    UnmountReply reply;
    try {
      mounted_.engine().PrepareUnmount();
    } catch (const std::exception& error) {
      spdlog::error("the last sync failed: {}", error.what());
      reply.failure = error.what();
    }
    mounted_.engine().LeaveRoom();
    spdlog::info("unmounted");
    mounted_.activity().trace().Finish();
    history_.Close(PagesHealed(), AtRest());
    shared_.ended = true;
    listener_.Close();
    if (client != nullptr) client->Send(ToJson(reply));
    _exit(reply.failure.empty() ? 0 : 1);
  }

  void MakeSafeToDetach() {
    try {
      mounted_.engine().PrepareUnmount();
    } catch (const std::exception& error) {
      // With no server, pg_control stays where it is, and replay makes up for what was not synced.
      if (!mounted_.engine().ServerRuns()) return;
      throw Problem(fmt::format("cannot unmount \"{}\"", data_.path),
                    fmt::format("The sync failed ({}), so without clogfs the server's next "
                                "checkpoint would pass pages that are not on disk.",
                                error.what()),
                    "Mend the disk, or stop the server first.");
    }
  }

  const DaemonOptions& options_;
  const DataDirectory& data_;
  SharedMemory& shared_;
  KeeperLink keeper_;
  const pid_t keeper_pid_;
  const DaemonSignals signals_;
  const MountTable table_;
  const dev_t gate_device_;
  const bool is_first_;
  DaemonLog log_;
  MountedEngine& mounted_;
  ControlListener listener_;  // After the engine, whose need of inotify is greater.
  DaemonHistory history_;
  bool lost_a_mount_ = false;
  std::string last_failure_;
};

}  // namespace

void RunWorker(KeeperState& kept, const Channel& keeper, const WorkerStart& start) {
  try {
    const pid_t keeper_pid = keeper.Maker();
    SecureDescriptors();
    MountTable table(kept.mount_source, kept.options.data.owner, kept.mount_namespace);
    BecomeOwner(kept.options.data);
    umask(ACCESSPERMS & ~StateFolderMode(*kept.Files().global));  // For the catalog's files.
    // Pages are allocated by one thread and freed by another. An arena for each would hoard them.
    mallopt(M_ARENA_MAX, 1);
    // Once there are threads, the open that makes Linux grow the table takes several milliseconds.
    Descriptor(fcntl(kept.worker_lock.get(), F_DUPFD_CLOEXEC, 1000)).Close();
    StartHeartbeat(kept.shared->heartbeat, kept.options.hang_timeout);
    TakeWorkersPlace(kept.worker_lock, keeper_pid);
    if (kept.shared->ended) _exit(0);
    Worker(kept, keeper, keeper_pid, std::move(table)).Run(start);
  } catch (const std::exception& error) {
    keeper.SendProblem(Problem::From(error));
  }
  _exit(1);
}

}  // namespace clogfs
