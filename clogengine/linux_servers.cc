// postmaster.pid outlives a crash, and its number may have been reused or belong to another PID
// namespace. What marks the postmaster is that it also works in the data directory.

#include "clogengine/linux_servers.h"

#include <fmt/format.h>

#include <charconv>
#include <filesystem>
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

class LinuxServer final : public Server {
 public:
  explicit LinuxServer(pid_t pid) : pid_(pid), postmaster_(pid) {}

  pid_t Pid() const override { return pid_; }
  bool Alive() override { return postmaster_.Alive(); }
  bool Includes(pid_t process) override { return Alive() && (process == pid_ || IsChild(process)); }

 private:
  // Reading /proc costs as much as the rest of an eviction, so known children are remembered.
  bool IsChild(pid_t process) {
    const std::lock_guard lock(mutex_);
    if (const auto known = children_.find(process); known != children_.end()) {
      if (known->second.Alive()) return true;
      children_.erase(known);
    }
    if (LeadingNumber(StatusField(process, "PPid:")) != pid_) return false;
    if (children_.size() == kMostRememberedChildren) children_.clear();
    // The process is waiting for our answer, so its PID cannot have changed hands meanwhile.
    children_.try_emplace(process, process);
    return true;
  }

  const pid_t pid_;
  const ProcessWatch postmaster_;
  std::mutex mutex_;
  std::unordered_map<pid_t, ProcessWatch> children_;
};

class LinuxServers final : public Servers {
 public:
  explicit LinuxServers(DataDirectory data)
      : data_(std::move(data)), folder_(OpenLinuxDirectory(data_.path)) {}

  std::shared_ptr<Server> Find() override {
    const pid_t recorded = RecordedPid();
    if (recorded == 0) return nullptr;
    if (auto server = AsServer(recorded)) return server;
    for (const DirectoryEntry& entry : OpenLinuxDirectory("/proc")->List(".")) {
      const pid_t process = LeadingNumber(entry.name);
      if (process == 0 || !WorksHere(process).value_or(false)) continue;
      if (LeadingNumber(StatusField(process, "NSpid:")) == recorded) return AsServer(process);
    }
    return nullptr;
  }

  std::string Describe(pid_t process) override {
    return fmt::format("{:?} (PID {})", StatusField(process, "Name:"), process);
  }

 private:
  pid_t RecordedPid() {
    try {
      return ParsePostmasterPid(folder_->Open("postmaster.pid", Access::kRead)->Read(0, 32));
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::no_such_file_or_directory) throw;
      return 0;
    }
  }

  // Empty if we may not look.
  std::optional<bool> WorksHere(pid_t process) const {
    std::error_code error;
    const bool here =
        std::filesystem::equivalent(fmt::format("/proc/{}/cwd", process), data_.path, error);
    if (error == std::errc::permission_denied) return std::nullopt;
    return here;
  }

  std::shared_ptr<Server> AsServer(pid_t process) const {
    auto server = std::make_shared<LinuxServer>(process);
    const std::optional<bool> here = WorksHere(process);
    // Where we may not look, go by the owner, as PostgreSQL does.
    const bool plausible =
        here ? *here : StatusField(process, "Uid:") == std::to_string(data_.owner);
    return plausible && process != getpid() && server->Alive() ? server : nullptr;
  }

  const DataDirectory data_;
  const std::unique_ptr<Directory> folder_;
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
