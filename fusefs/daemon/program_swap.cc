#include "fusefs/daemon/program_swap.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstring>

#include "fusefs/ipc/messages.h"

namespace clogfs {
namespace {

void SetCloseOnExec(const std::vector<int>& descriptors, bool close) {
  for (const int fd : descriptors) fcntl(fd, F_SETFD, close ? FD_CLOEXEC : 0);
}

}  // namespace

Descriptor ReceiveProgram(const Channel& client) {
  client.AskWhoSends();
  client.Send(Json::object());
  Channel::Enclosures enclosed;
  const std::optional<Json> request = client.Receive(std::chrono::seconds(2), &enclosed);
  if (!request || FromJson<Request>(*request).command != Request::kUpgrade || !enclosed.file) {
    throw Problem("the upgrade named no program");
  }
  if (enclosed.sender == 0U || enclosed.sender == geteuid()) return std::move(enclosed.file);
  throw Problem("cannot upgrade a daemon that root started", "The new program would run as root.",
                "Run this as root.");
}

void BecomeProgram(const Descriptor& program, const KeeperState& kept, const Role& role) {
  const Descriptor state = NewMemoryFile("clogfs-state");
  std::vector<int> inherited = {state.get()};
  // Not as text, since a path need not be UTF-8.
  Bytes bytes;
  Json::to_cbor(Json{{"layout", kKeeperLayout},
                     {"role", ToJson(role, &inherited)},
                     {"kept", ToJson(kept, &inherited)}},
                bytes);
  LinuxFileFrom(state.Duplicate(), "the daemon's state")->Write(0, bytes);

  const std::string number = std::to_string(state.get());
  const std::array<const char*, 7> arguments = {"clogfs",
                                                kTakeOverCommand,
                                                kTakeOverOption,
                                                number.c_str(),
                                                "-D",
                                                kept.options.data.path.c_str(),
                                                nullptr};
  SetCloseOnExec(inherited, false);
  fexecve(program.get(), const_cast<char* const*>(arguments.data()), environ);
  const int error = errno;
  SetCloseOnExec(inherited, true);
  ThrowErrno(error, "run the new program");
}

void Inherit(const Descriptor& state, Role& role, KeeperState& kept) {
  prctl(PR_SET_NAME, "clogfs");
  const Json all = Json::from_cbor(ReadWhole(*LinuxFileFrom(state.Duplicate(), "the state")));
  FromJson(all.at("role"), role);
  if (all.at("layout") != kKeeperLayout) {
    throw Problem(
        fmt::format("clogfs {} cannot take over from {}", CLOGFS_VERSION, role.from_version), "",
        "\"clogfs unmount\" and then \"clogfs attach\" do the same with no restart.");
  }
  FromJson(all.at("kept"), kept);
  kept.options.starters.clear();
  std::vector<int> inherited;
  ToJson(role, &inherited);
  ToJson(kept, &inherited);
  SetCloseOnExec(inherited, true);
  kept.Open();
}

}  // namespace clogfs
