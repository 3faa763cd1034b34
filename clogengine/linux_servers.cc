// postmaster.pid outlives a crash, and its number may have been reused or belong to another PID
// namespace. What marks the postmaster is that it also works in the data directory.

#include "clogengine/linux_servers.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <charconv>
#include <fstream>
#include <mutex>
#include <unordered_map>

#include "clogengine/process_watch.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

// Each takes a descriptor.
constexpr size_t kMostRememberedChildren = 256;

pid_t LeadingNumber(std::string_view text) {
  pid_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// The last word of a line of /proc/PID/status. Empty if the process is gone.
std::string StatusField(pid_t process, std::string_view label) {
  std::ifstream status(fmt::format("/proc/{}/status", process));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(label)) return line.substr(line.rfind('\t') + 1);
  }
  return {};
}

// Which file a path leads to. It may lie in one of our own mounts or in a hung one, so no
// filesystem is asked.
struct Place {
  uint32_t device_major = 0;
  uint32_t device_minor = 0;
  uint64_t inode = 0;
  int error = 0;

  static Place At(const std::string& path) {
    struct statx status {};
    if (statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC, STATX_INO, &status) != 0) {
      return {.error = errno};
    }
    return {status.stx_dev_major, status.stx_dev_minor, status.stx_ino};
  }

  bool operator==(const Place&) const = default;
  bool OnDeviceOf(const Place& other) const {
    return error == 0 && device_major == other.device_major && device_minor == other.device_minor;
  }
};

// The SLRU directories, by their paths from the data directory.
using Places = std::map<std::string, Place>;

bool LeadInto(const Places& mounts, const std::string& data_directory) {
  return std::all_of(mounts.begin(), mounts.end(), [&](const auto& mount) {
    return Place::At(data_directory + "/" + mount.first).OnDeviceOf(mount.second);
  });
}

std::string WorkingDirectoryOf(pid_t process) { return fmt::format("/proc/{}/cwd", process); }

class LinuxServer final : public Server {
 public:
  // `view` leads to the data directory, if possible as the server has it.
  LinuxServer(pid_t pid, std::string view, Places mounts)
      : pid_(pid), postmaster_(pid), view_(std::move(view)), mounts_(std::move(mounts)) {}

  pid_t Pid() const override { return pid_; }
  bool Alive() override { return postmaster_.Alive(); }
  bool Includes(pid_t process) override { return process == pid_ ? Alive() : IsChild(process); }
  bool UsesMounts() override { return LeadInto(mounts_, view_); }

 private:
  // Reading /proc costs as much as the rest of an eviction, so known children are remembered.
  bool IsChild(pid_t process) {
    const std::lock_guard lock(mutex_);
    if (const auto known = children_.find(process); known != children_.end()) {
      if (postmaster_.AliveWith(known->second)) return true;
      children_.erase(known);
    }
    if (LeadingNumber(StatusField(process, "PPid:")) != pid_ || !Alive()) return false;
    if (children_.size() == kMostRememberedChildren) children_.clear();
    // The process is waiting for our answer, so its PID cannot have changed hands meanwhile.
    children_.try_emplace(process, process);
    return true;
  }

  const pid_t pid_;
  const ProcessWatch postmaster_;
  const std::string view_;
  const Places mounts_;
  std::mutex mutex_;
  std::unordered_map<pid_t, ProcessWatch> children_;
};

class LinuxServers final : public Servers {
 public:
  explicit LinuxServers(DataDirectory data)
      : data_(std::move(data)),
        folder_(OpenLinuxDirectory(data_.path)),
        here_(Place::At(data_.path)) {
    for (const Slru slru : SlrusOf(data_.version)) {
      const std::string path = SlruPath(slru, data_.version);
      mounts_[path] = Place::At(data_.PathOf(path));
    }
  }

  std::shared_ptr<Server> Find() override {
    const pid_t recorded = RecordedPid();
    if (recorded == 0) return nullptr;
    if (auto server = AsServer(recorded)) return server;
    std::shared_ptr<Server> plausible;
    for (const DirectoryEntry& entry : OpenLinuxDirectory("/proc")->List(".")) {
      const pid_t process = LeadingNumber(entry.name);
      if (process == 0 || LeadingNumber(StatusField(process, "NSpid:")) != recorded) continue;
      std::shared_ptr<Server> server = AsServer(process);
      if (server && Place::At(WorkingDirectoryOf(process)) == here_) return server;
      if (server) plausible = std::move(server);
    }
    return plausible;
  }

  std::string Describe(pid_t process) override {
    return fmt::format("{:?} (PID {})", StatusField(process, "Name:"), process);
  }

  // Anyone can take that name, and the owner's group may be able to read the gate.
  bool IsPgRewind(pid_t process) override {
    return StatusField(process, "Name:") == "pg_rewind" && IsOwners(process);
  }

  bool MountsInPlace() override { return LeadInto(mounts_, ProcPathOf(*folder_)); }

 private:
  bool IsOwners(pid_t process) const {
    return StatusField(process, "Uid:") == std::to_string(data_.owner);
  }

  pid_t RecordedPid() {
    try {
      return ParsePostmasterPid(folder_->Open("postmaster.pid", Access::kRead)->Read(0, 32));
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::no_such_file_or_directory) throw;
      return 0;
    }
  }

  std::shared_ptr<Server> AsServer(pid_t process) const {
    const Place works_in = Place::At(WorkingDirectoryOf(process));
    const bool visible = works_in.error != EACCES;
    auto server = std::make_shared<LinuxServer>(
        process, visible ? WorkingDirectoryOf(process) : data_.path, mounts_);
    // Where we may not look, go by the owner, as PostgreSQL does.
    const bool plausible = visible ? works_in == here_ : IsOwners(process);
    return plausible && process != getpid() && server->Alive() ? server : nullptr;
  }

  const DataDirectory data_;
  const std::unique_ptr<Directory> folder_;
  const Place here_;
  Places mounts_;
};

}  // namespace

std::unique_ptr<Servers> MakeLinuxServers(DataDirectory data) {
  return std::make_unique<LinuxServers>(std::move(data));
}

pid_t ParsePostmasterPid(std::string_view content) {
  if (content.starts_with('-')) content.remove_prefix(1);  // Single-user mode.
  return std::max(LeadingNumber(content), 0);
}

}  // namespace clogfs
