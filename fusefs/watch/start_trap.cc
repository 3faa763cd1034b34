#include "fusefs/watch/start_trap.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/fanotify.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>

#include "clogengine/base/problem.h"
#include "clogengine/pg/process_title.h"
#include "iosched/disk.h"

namespace clogfs {
namespace {

Descriptor NewFanotifyGroup() {
  Descriptor group(fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC | FAN_NONBLOCK,
                                 O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (group) return group;
  throw Problem("cannot wait for a server's start",
                fmt::format("fanotify is refused: {}.", std::strerror(errno)),
                "It takes root outside any container. Elsewhere start the server with \"clogfs "
                "run\": see clogfs-setup(7).");
}

// A server's children have titles such as "postgres: walsender". Single-user mode, initdb's
// helpers, pg_upgrade's -b and -C serve no clients, and the tools that run them work on the files
// meanwhile.
bool IsPostmaster(pid_t process) {
  const std::vector<std::string> words = ReadCommandLine(fmt::format("/proc/{}", process));
  const std::string name = std::filesystem::path(words.empty() ? "" : words.front()).filename();
  return (name == "postgres" || name == "postmaster") &&
         std::ranges::none_of(words, [](const std::string& word) {
           return word == "--single" || word == "--boot" || word == "--check" || word == "-b" ||
                  word.starts_with("-C");
         });
}

}  // namespace

StartTrap::StartTrap(std::string data_path)
    : data_path_(std::move(data_path)),
      group_(NewFanotifyGroup()),
      names_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) {}

bool StartTrap::Follow() {
  for (std::array<char, 4096> events{}; read(names_.get(), events.data(), events.size()) > 0;) {
  }
  inotify_add_watch(names_.get(), std::filesystem::path(data_path_).parent_path().c_str(),
                    IN_CREATE | IN_MOVED_TO);
  struct statx status {};
  if (statx(AT_FDCWD, data_path_.c_str(), 0, STATX_INO | STATX_BTIME, &status) != 0 ||
      fanotify_mark(group_.get(), FAN_MARK_ADD | FAN_MARK_ONLYDIR,
                    FAN_OPEN_PERM | FAN_EVENT_ON_CHILD, AT_FDCWD, data_path_.c_str()) != 0) {
    if (errno == EINVAL) ThrowErrno(ENOTSUP, "hold a server's start with fanotify in", data_path_);
    folder_ = {};
    return false;  // A restore may be under way, or its volume yet to come.
  }
  const decltype(folder_) now = {makedev(status.stx_dev_major, status.stx_dev_minor),
                                 status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec};
  return std::exchange(folder_, now) != now;
}

void StartTrap::Collect() {
  for (fanotify_event_metadata event{}; read(group_.get(), &event, sizeof event) == sizeof event;) {
    Open open{event.pid, Descriptor(event.fd)};
    if (IsAStart(open)) {
      held_.push_back(std::move(open));
    } else {
      Answer(open, true);
    }
  }
}

// The open may also have come through an overlay, as a trial server's does, or by another path.
bool StartTrap::IsAStart(const Open& open) const {
  const std::string path = data_path_ + "/PG_VERSION";
  const std::string proc = fmt::format("/proc/{}", open.process);
  std::error_code gone;
  FileStatus file{};
  FileStatus opener{};
  return std::filesystem::read_symlink(open.file.ProcPath(), gone) == path &&
         fstat(open.file.get(), &file) == 0 && stat(proc.c_str(), &opener) == 0 &&
         opener.st_uid == file.st_uid && IsPostmaster(open.process) &&
         std::filesystem::equivalent(open.file.ProcPath(), proc + "/root" + path, gone);
}

void StartTrap::Answer(const Open& open, bool allows) const {
  const fanotify_response answer{open.file.get(), allows ? uint32_t{FAN_ALLOW} : FAN_DENY};
  // This fails only if the opener has been killed meanwhile.
  std::ignore = write(group_.get(), &answer, sizeof answer);
}

std::optional<pid_t> StartTrap::Held() const {
  return held_.empty() ? std::nullopt : std::optional(held_.front().process);
}

void StartTrap::Release(bool may_start) {
  Answer(held_.front(), may_start);
  held_.pop_front();
}

}  // namespace clogfs
