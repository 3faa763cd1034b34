#include "lab/crash/timelines.h"

#include <fmt/core.h>

#include "clogengine/base/problem.h"
#include "clogengine/state/state_paths.h"

namespace clogfs::lab {
namespace {

bool IsStandby(const Cluster& server) {
  std::error_code no_power;
  if (exists(server.data() / "standby.signal", no_power)) return true;
  const Launch look{{"grep", "-qs", "standby_mode", server.data() / "recovery.conf"}};
  return server.postgres().version < kPostgres12 && Run(look).exit_code == 0;
}

bool TakesWrites(const Cluster& server) try {
  return server.Connect().Value("select pg_is_in_recovery()") == "f";
} catch (const SqlError&) {
  return false;
}

}  // namespace

void AwaitStandby(const Cluster& standby, const Cluster& primary) {
  const std::string mark = primary.Connect().Value("update fuel set n = n + 1 returning n");
  Connection session = standby.Connect();
  if (!Eventually([&] { return session.Value("select max(n) from fuel") == mark; })) {
    throw Problem("the standby does not catch up", standby.LogTail());
  }
}

bool LeaveRecovery(const Cluster& server, const std::function<bool()>& give_up) {
  bool asked = false;
  bool left = false;
  const auto has_ended = [&] {
    if (give_up && give_up()) return true;
    if (!asked && IsStandby(server)) {
      asked = Run(server.Tool("pg_ctl", {"promote", "-W", "-D", server.data()})).exit_code == 0;
    }
    left = TakesWrites(server);
    return left || !server.Running();
  };
  Eventually(has_ended);
  if (left || (give_up && give_up())) return left;
  throw Problem("PostgreSQL did not finish its recovery", server.LogTail());
}

Backup::Backup(const Cluster& server, Path folder) : server_(server), folder_(std::move(folder)) {
  MakeClusterFolder(folder_);
  server_.KeepWal();
  server_.Connect().Query("select pg_reload_conf()");
  RunOrThrow(server_.Tool("pg_basebackup", {"-D", folder_ / "base", "-X", "stream", "-c", "fast"}));
}

// The archive ends there. A server that crashes as it leaves recovery replays all that it has
// restored, whatever its target was, and from 15 on it restores files ahead of need.
void Backup::MarkTarget() const {
  Connection session = server_.Connect();
  session.Query("select pg_create_restore_point('target')");
  session.Query(server_.postgres().version < kPostgres10 ? "select pg_switch_xlog()"
                                                         : "select pg_switch_wal()");
  RunOrThrow({{"cp", "-aH", "--", server_.WalFolder(), folder_ / "archive"}});
}

void Backup::Restore() const {
  const Path archive = folder_ / "archive";
  const Path state = server_.data() / "global" / kStateFolder;
  for (const Path& folder : {server_.data(), state.parent_path()}) {
    for (const Path& path : std::vector<Path>(std::filesystem::directory_iterator(folder), {})) {
      if (path != state && path != state.parent_path()) remove_all(path);
    }
  }
  remove_all(folder_ / "base/global" / kStateFolder);  // Old releases of pg_basebackup take it.
  RunOrThrow({{"cp", "-aT", "--", folder_ / "base", server_.data()}});
  server_.ConfigureRecovery({{"restore_command", fmt::format("cp \"{}/%f\" %p", archive.native())},
                             {"recovery_target_name", "target"},
                             {"recovery_target_action", "promote"}});
  // A promotion that was cut off may have left the history of a timeline that never began.
  if (server_.postgres().version >= kPostgres12)
    server_.Configure({{"recovery_target_timeline", "current"}});
  RunOrThrow({{"sync", "--file-system", server_.data()}});
}

}  // namespace clogfs::lab
