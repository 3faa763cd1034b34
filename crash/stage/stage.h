// Where the user's commands run. Every run, check and replay has the same paths, in a /dev/shm of
// its own, so that whatever a workload has stored of them still holds.

#pragma once

#include <functional>

#include "crash/stage/experiment.h"
#include "fusefs/ipc/channel.h"

namespace clogfs::crash {

// The recorded filesystem, or a state of it.
inline const rig::Path kRoot = "/dev/shm/clogfs-crash";
inline constexpr const char* kFolderName = "dir";
inline constexpr const char* kMarksName = "marks";
inline const rig::Path kFolder = kRoot / kFolderName;
// Not recorded: the server's socket and log, and TMPDIR.
inline const rig::Path kServerHome = "/dev/shm/server";
inline const rig::Path kTemporary = "/dev/shm/tmp";

// In a mount namespace of one's own: makes those folders, and sets the commands' environment.
void SetStage(const std::optional<ServerChoice>& server);

// Who runs the commands.
rig::User UserOf(const std::optional<ServerChoice>& server);
rig::Launch LaunchOf(std::vector<std::string> command, const std::optional<ServerChoice>& server);

// Returns what `body` returns in namespaces of its own, or throws what it throws. By then all its
// processes and mounts are gone. Empty if it has died, or has not returned in time.
std::optional<Json> Isolated(const std::function<Json()>& body,
                             std::chrono::milliseconds timeout = Channel::kForever);

}  // namespace clogfs::crash
