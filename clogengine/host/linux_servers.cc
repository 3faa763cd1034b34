#include "clogengine/host/linux_servers.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <filesystem>
#include <fstream>
#include <functional>
#include <mutex>
#include <unordered_map>

#include "clogengine/base/numbers.h"
#include "clogengine/host/postmaster_verdict.h"
#include "clogengine/host/process_watch.h"
#include "clogengine/host/server_signs.h"
#include "iosched/linux_disk.h"

namespace clogfs {
namespace {

// Each takes a descriptor.
constexpr size_t kMostRememberedChildren = 256;

// The last word of a line of /proc/PID/status. Empty if the process is gone.
std::string StatusField(pid_t process, std::string_view label) {
  std::ifstream status(fmt::format("/proc/{}/status", process));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(label)) return line.substr(line.rfind('\t') + 1);
  }
  return {};
}

bool HasAttached(pid_t process, const PostmasterFile::SharedMemory& memory) {
  const std::string name = fmt::format("/SYSV{:08x}", static_cast<uint32_t>(memory.key));
  std::ifstream maps(fmt::format("/proc/{}/maps", process));
  for (std::string line; std::getline(maps, line);) {
    if (line.find(name) != std::string::npos) return true;
  }
  return false;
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

// A path that leads where `relative` does for a process with that root. The kernel would follow an
// absolute symlink from our own root, and so into our own mount namespace.
std::filesystem::path AsSeenFrom(const std::filesystem::path& root, std::filesystem::path folder,
                                 const std::filesystem::path& relative, int links_left = 8) {
  for (const std::filesystem::path& name : relative) {
    // Not read_symlink, whose stat would be a request to our own mount.
    std::array<char, PATH_MAX> text{};
    const bool is_link = readlink((folder / name).c_str(), text.data(), text.size() - 1) > 0;
    const std::filesystem::path target = text.data();
    folder = is_link && links_left > 0 ? AsSeenFrom(root, target.is_absolute() ? root : folder,
                                                    target.relative_path(), links_left - 1)
                                       : folder / name;
  }
  return folder;
}

bool LeadInto(const Places& mounts, const std::string& data_directory,
              const std::string& root = "/") {
  return std::all_of(mounts.begin(), mounts.end(), [&](const auto& mount) {
    return Place::At(AsSeenFrom(root, data_directory, mount.first)).OnDeviceOf(mount.second);
  });
}

std::string WorkingDirectoryOf(pid_t process) { return fmt::format("/proc/{}/cwd", process); }

// What outlives any one look for the server.
struct Sightings {
  std::shared_ptr<Directory> folder;
  Places mounts;
  std::atomic<pid_t> finished = 0;
};

class LinuxServer final : public Server {
 public:
  // Unless its working directory can be seen, it is taken to have the data directory as we do.
  LinuxServer(pid_t pid, bool can_be_seen, std::shared_ptr<const Sightings> known)
      : pid_(pid), postmaster_(pid), can_be_seen_(can_be_seen), known_(std::move(known)) {}

  pid_t Pid() const override { return pid_; }
  bool Alive() override { return known_->finished != pid_ && postmaster_.Alive(); }
  bool Includes(pid_t process) override {
    return process == pid_ ? Alive() : known_->finished != pid_ && IsChild(process);
  }
  bool UsesMounts() override {
    return can_be_seen_ ? LeadInto(known_->mounts, WorkingDirectoryOf(pid_),
                                   fmt::format("/proc/{}/root", pid_))
                        : LeadInto(known_->mounts, ProcPathOf(*known_->folder));
  }

 private:
  // Reading /proc costs as much as the rest of an eviction, so known children are remembered.
  bool IsChild(pid_t process) {
    const std::lock_guard lock(mutex_);
    if (const auto known = children_.find(process); known != children_.end()) {
      if (postmaster_.AliveWith(known->second)) return true;
      children_.erase(known);
    }
    if (LeadingNumber<pid_t>(StatusField(process, "PPid:")) != pid_ || !Alive()) return false;
    if (children_.size() == kMostRememberedChildren) children_.erase(children_.begin());
    // The process is waiting for our answer, so its PID cannot have changed hands meanwhile.
    children_.try_emplace(process, process);
    return true;
  }

  const pid_t pid_;
  const ProcessWatch postmaster_;
  const bool can_be_seen_;
  const std::shared_ptr<const Sightings> known_;
  std::mutex mutex_;
  std::unordered_map<pid_t, ProcessWatch> children_;
};

// One whose processes cannot be seen from here.
class HiddenServer final : public Server {
 public:
  explicit HiddenServer(std::function<bool()> shows) : shows_(std::move(shows)) {}

  pid_t Pid() const override { return 0; }
  bool Alive() override { return shows_(); }
  bool Includes(pid_t /*process*/) override { return false; }
  bool UsesMounts() override { return false; }

 private:
  const std::function<bool()> shows_;
};

class LinuxServers final : public Servers {
 public:
  LinuxServers(DataDirectory data, const std::vector<pid_t>& starters, const OwnMounts& mounts)
      : data_(std::move(data)),
        folder_(mounts.data),
        here_(Place::At(ProcPathOf(*folder_))),
        starters_(starters),
        file_at_start_(ReadPostmasterFile(*folder_)) {
    known_->folder = folder_;
    for (const auto& [slru, device] : mounts.devices) {
      known_->mounts[SlruPath(slru, data_.version)] = {major(device), minor(device)};
    }
    for (const auto& [slru, path] : mounts.natives)
      natives_[SlruPath(slru, data_.version)] = Place::At(path);
  }

  std::shared_ptr<Server> Find() override {
    const std::optional<PostmasterFile> file = ReadPostmasterFile(*folder_);
    if (!file) return nullptr;
    {
      const std::lock_guard lock(mutex_);
      if (last_run_seen_ != file->run) known_->finished = 0;
    }
    std::shared_ptr<Server> server = FindInProc(*file);
    {
      const std::lock_guard lock(mutex_);
      if (server) last_run_seen_ = file->run;
      // Its children outlive a killed postmaster by a moment, and are no server of their own.
      if (last_run_seen_ == file->run) return server;
    }
    server = std::make_shared<HiddenServer>([folder = folder_, version = data_.version, file] {
      return KernelShowsServer(*folder, version, *file);
    });
    return server->Alive() ? server : nullptr;
  }

  std::string Describe(pid_t process) override {
    return fmt::format("{:?} (PID {})", StatusField(process, "Name:"), process);
  }

  // Anyone can take that name, and the owner's group may be able to read the gate.
  bool IsPgRewind(pid_t process) override {
    return StatusField(process, "Name:") == "pg_rewind" && IsOwners(process);
  }

  bool MountsInPlace() override {
    const auto is_native = [this](const auto& one) {
      return Place::At(ProcPathOf(*folder_) + "/" + one.first) == one.second;
    };
    if (LeadInto(known_->mounts, ProcPathOf(*folder_)) ||
        (!natives_.empty() && std::ranges::all_of(natives_, is_native)))
      return true;
    // After an attach, they may be in the server's namespace alone.
    const std::shared_ptr<Server> server = Find();
    return server && server->UsesMounts();
  }

  void NoteFinished(pid_t postmaster) override { known_->finished = postmaster; }

 private:
  bool IsOwners(pid_t process) const {
    return StatusField(process, "Uid:") == std::to_string(data_.owner);
  }

  std::shared_ptr<Server> FindInProc(const PostmasterFile& file) const {
    if (file.pid == 0) return nullptr;
    if (auto server = AsServer(file.pid, file)) return server;
    std::shared_ptr<Server> plausible;
    for (const DirectoryEntry& entry : OpenLinuxDirectory("/proc")->List(".")) {
      const pid_t process = LeadingNumber<pid_t>(entry.name);
      if (process == 0 || LeadingNumber<pid_t>(StatusField(process, "NSpid:")) != file.pid)
        continue;
      std::shared_ptr<Server> server = AsServer(process, file);
      if (server && Place::At(WorkingDirectoryOf(process)) == here_) return server;
      if (server) plausible = std::move(server);
    }
    return plausible;
  }

  ProcessFacts FactsOf(pid_t process, const PostmasterFile& file) const {
    using enum ProcessFacts::WorksIn;
    const Place works_in = Place::At(WorkingDirectoryOf(process));
    if (works_in != here_ && works_in.error != EACCES) return {.works_in = kElsewhere};
    const std::string name = StatusField(process, "Name:");
    return {
        .works_in = works_in == here_ ? kDataDirectory : kHidden,
        .in_our_pid_namespace = process == file.pid,
        .is_owners = IsOwners(process),
        .named_postgres = name.find("postgres") != std::string::npos ||
                          name.find("postmaster") != std::string::npos,
        .has_the_shared_memory = file.shared_memory && HasAttached(process, *file.shared_memory),
        .started_us = file_at_start_ && file.modified == file_at_start_->modified &&
                      std::find(starters_.begin(), starters_.end(), process) != starters_.end(),
        .file_is_unfinished = !file.shared_memory};
  }

  std::shared_ptr<Server> AsServer(pid_t process, const PostmasterFile& file) const {
    if (process == getpid()) return nullptr;
    const ProcessFacts facts = FactsOf(process, file);
    const PostmasterVerdict verdict = JudgeProcess(facts);
    if (verdict == PostmasterVerdict::kNo ||
        (verdict != PostmasterVerdict::kYes && !KernelShowsServer(*folder_, data_.version, file))) {
      return nullptr;
    }
    auto server = std::make_shared<LinuxServer>(
        process, facts.works_in != ProcessFacts::WorksIn::kHidden, known_);
    return server->Alive() ? server : nullptr;
  }

  const DataDirectory data_;
  const std::shared_ptr<Directory> folder_;
  const Place here_;
  const std::vector<pid_t> starters_;
  const std::optional<PostmasterFile> file_at_start_;
  const std::shared_ptr<Sightings> known_ = std::make_shared<Sightings>();
  Places natives_;
  std::mutex mutex_;
  std::string last_run_seen_;
};

}  // namespace

std::vector<pid_t> OwnAncestry() {
  return {getpid(), getppid(), LeadingNumber<pid_t>(StatusField(getppid(), "PPid:"))};
}

bool DescendsFrom(pid_t process, pid_t ancestor) {
  while (process != 0 && process != ancestor)
    process = LeadingNumber<pid_t>(StatusField(process, "PPid:"));
  return process != 0;
}

std::unique_ptr<Servers> MakeLinuxServers(DataDirectory data, const std::vector<pid_t>& starters,
                                          const OwnMounts& mounts) {
  return std::make_unique<LinuxServers>(std::move(data), starters, mounts);
}

std::unique_ptr<Servers> MakeLinuxServers(const DataDirectory& data) {
  OwnMounts mounts{OpenLinuxDirectory(data.path)};
  for (const Slru slru : SlrusOf(data.version)) {
    const Place place = Place::At(data.PathOf(SlruPath(slru, data.version)));
    mounts.devices[slru] = makedev(place.device_major, place.device_minor);
  }
  return MakeLinuxServers(data, OwnAncestry(), mounts);
}

bool IsStopped(pid_t process) { return StatusField(process, "State:").starts_with('T'); }

std::string Whereabouts(const Server& server) {
  return server.Pid() != 0 ? fmt::format("PID {}", server.Pid()) : "in another PID namespace";
}

}  // namespace clogfs
