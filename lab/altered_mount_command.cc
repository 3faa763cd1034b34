// The real daemon with one part taken out, as a control for the crash campaign or the benchmark.

#include <CLI/CLI.hpp>

#include "cli/daemon_flags.h"
#include "fusefs/daemon/daemon_start.h"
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

class AlteredMountCommand final : public Command {
 public:
  Description Describe() override {
    return {.name = "altered-mount",
            .summary = "Mount with a part of clogfs taken out; only for the lab's own use",
            .hidden = true};
  }

  void AddOptions(CLI::App& app) override {
    flags_.AddTo(app);
    app.add_flag("--lying-disk", lying_disk_, "Barriers sync nothing");
    app.add_flag("--no-pacer", no_pacer_, "Writeback is not paced");
  }

  ExitCode Run(Console /*console*/) override {
    DaemonOptions options = flags_.Resolve();
    if (options.data.path.find(kScratchPrefix) == std::string::npos) {
      throw Problem("this command can lose data, and mounts only the lab's own clusters");
    }
    if (lying_disk_) options.make_disk = [] { return std::make_unique<LyingDisk>(); };
    options.settings.pace_writeback = !no_pacer_;
    MountAndServe(options, [](const auto& /*messages*/) {});
    return ExitCode::kDone;
  }

 private:
  DaemonFlags flags_;
  bool lying_disk_ = false;
  bool no_pacer_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeAlteredMountCommand() {
  return std::make_unique<AlteredMountCommand>();
}

}  // namespace clogfs::lab
