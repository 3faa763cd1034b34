#include "crash/stage/stage.h"

#include <fmt/core.h>
#include <unistd.h>

#include "rig/cluster.h"
#include "rig/overlay.h"
#include "rig/sandbox.h"

namespace clogfs::crash {

void SetStage(const std::optional<ServerChoice>& server) {
  rig::MountMemory("/dev/shm", "size=10%");
  for (const rig::Path& folder : {kRoot, kTemporary}) create_directory(folder);
  permissions(kTemporary, std::filesystem::perms::all | std::filesystem::perms::sticky_bit);
  rig::Settings variables = {
      {"CRASH_DIR", kFolder}, {"CRASH_MARKS", kRoot / kMarksName}, {"TMPDIR", kTemporary}};
  if (server) {
    const char* path = std::getenv("PATH");
    variables.insert({{"PGDATA", kFolder / "data"},
                      {"PGHOST", kServerHome},
                      {"PGPORT", rig::kPort},
                      {"PGUSER", rig::kSuperuser},
                      {"HOME", kTemporary},
                      {"PATH", fmt::format("{}:{}", server->postgres.bindir.native(),
                                           path != nullptr ? path : "/usr/bin:/bin")}});
  } else {
    variables["PGHOST"] = kTemporary;  // So that a stray psql finds none of the user's servers.
  }
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
}

rig::User UserOf(const std::optional<ServerChoice>& server) {
  return server ? rig::ClusterUser() : rig::User{geteuid(), getegid()};
}

rig::Launch LaunchOf(std::vector<std::string> command, const std::optional<ServerChoice>& server) {
  return {std::move(command), UserOf(server), {"PWD=" + kFolder.native()}, kFolder, true, true};
}

std::optional<Json> Isolated(const std::function<Json()>& body, std::chrono::milliseconds timeout) {
  std::pair<Channel, Channel> ends = Channel::Pair();
  const std::unique_ptr<rig::Process> process = rig::StartIsolated([&] {
    try {
      ends.second.Send({{"result", body()}});
    } catch (const std::exception& error) {
      ends.second.SendProblem(Problem::From(error));
    }
    return 0;
  });
  ends.second.Close();
  const std::optional<Json> answer = ends.first.Receive(timeout);
  return answer ? std::optional<Json>(std::in_place, answer->at("result")) : std::nullopt;
}

}  // namespace clogfs::crash
