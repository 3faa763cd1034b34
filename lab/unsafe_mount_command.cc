// The control for `clogfs-lab crash`: the real daemon, on a Disk whose barriers sync nothing.

#include "cli/daemon_flags.h"
#include "fusefs/keeper.h"
#include "lab/commands.h"

namespace clogfs::lab {
namespace {

// pg_control is still synced. A loss then comes from the SLRUs, and not from a stale checkpoint.
class LyingDisk final : public Disk {
 public:
  std::vector<std::error_code> Sync(std::span<const SyncTarget> targets) override {
    std::vector<std::error_code> results(targets.size());
    for (size_t i = 0; i < targets.size(); ++i) {
      const Path link = "/proc/self/fd/" + std::to_string(DescriptorOf(targets[i]));
      if (read_symlink(link).filename() != "pg_control") continue;
      results[i] = real_->Sync(targets.subspan(i, 1)).at(0);
    }
    return results;
  }

  std::string_view Method() const override { return "nothing"; }

 private:
  const std::unique_ptr<Disk> real_ = MakeLinuxDisk();
};

class UnsafeMountCommand final : public Command {
 public:
  Description Describe() override {
    return {.name = "unsafe-mount",
            .summary = "Mount with barriers that sync nothing; only for crash --unsafe-control",
            .options = flags_.Describe(),
            .hidden = true};
  }

  ExitCode Run(Console /*console*/) override {
    DaemonOptions options = flags_.Resolve();
    if (options.data.path.find(kScratchPrefix) == std::string::npos) {
      throw Problem("this command loses data on purpose, and mounts only the lab's own clusters");
    }
    options.make_disk = [] { return std::make_unique<LyingDisk>(); };
    MountAndServe(options, [](const auto& /*messages*/) {});
    return ExitCode::kDone;
  }

 private:
  DaemonFlags flags_;
};

}  // namespace

std::unique_ptr<Command> MakeUnsafeMountCommand() { return std::make_unique<UnsafeMountCommand>(); }

}  // namespace clogfs::lab
