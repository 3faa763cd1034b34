#include "cli/daemon_flags.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "fusefs/daemon/native_start.h"
#include "fusefs/mounts/mount_table.h"

namespace clogfs {

void DaemonFlags::AddTo(CLI::App& app) {
  data_.AddTo(app);
  AddChoice(app, "--mode", mode_, {"auto", "checkpoint", "strict"},
            "checkpoint defers the server's segment fsyncs, and strict defers nothing. auto is "
            "checkpoint",
            "MODE");
  AddNumber(app, "--cache-mib", cache_mib_, 1, 1024,
            fmt::format("The page cache's size, in MiB (default: {})", cache_mib_));
  AddNumber(app, "--log-mib", log_mib_, 4, 1024,
            fmt::format("The size of a new intent log, in MiB (default: {})", log_mib_));
  AddNumber(
      app, "--scrub-mib-per-second", scrub_mib_per_second_, 1, 4096,
      fmt::format("How fast a scrub reads, in MiB a second (default: {})", scrub_mib_per_second_));
  AddNumber(app, "--scrub-hours", scrub_hours_, 1, 8760,
            fmt::format("Hours between two scrubs (default: {})", scrub_hours_));
  AddNumber(
      app, "--reserve-mib", reserve_mib_, 1, 1 << 30,
      "The free space that the state leaves alone, in MiB (default: the larger of 1024 and 5% "
      "of the disk, but at most three quarters of what is free)");
  AddNumber(app, "--trash-mib", trash_mib_, 1, 1 << 20,
            fmt::format("The trash's size, in MiB (default: {})", trash_mib_));
  AddNumber(app, "--trash-days", trash_days_, 1, 3650,
            fmt::format("Days for which the trash keeps an entry (default: {})", trash_days_));
  AddNumber(
      app, "--hang-seconds", hang_seconds_, 1, 3600,
      fmt::format("Seconds after which a frozen worker is replaced (default: {})", hang_seconds_));
  app.add_flag("--allow-damage", allow_damage_,
               "Let a server start on files that are known to be damaged");
  app.add_flag("--visible", visible_,
               "Let every program see the mounts, which needs no root. Backup tools that keep to "
               "one filesystem then leave out pg_xact");
}

DaemonOptions DaemonFlags::For(const DataDirectory& data) const {
  DaemonOptions options{data};
  options.settings.mode = mode_ == ModeName(Mode::kStrict) ? Mode::kStrict : Mode::kCheckpoint;
  options.settings.allow_damage = allow_damage_;
  options.settings.cache_bytes = cache_mib_ * kMiB;
  // Unsynced images are mostly the cache's own, so a larger cache can hold more of them.
  options.settings.most_unsynced_bytes =
      std::max(options.settings.most_unsynced_bytes, options.settings.cache_bytes);
  options.settings.log_bytes = log_mib_ * kMiB;
  options.settings.scrub_bytes_per_second = scrub_mib_per_second_ * kMiB;
  options.settings.scrub_interval = std::chrono::hours(scrub_hours_);
  if (reserve_mib_ != 0) options.settings.reserve_bytes = reserve_mib_ * kMiB;
  options.settings.trash_bytes = trash_mib_ * kMiB;
  options.settings.trash_age = std::chrono::days(trash_days_);
  options.hides = options.hides_from_all = !visible_;
  options.hang_timeout = std::chrono::seconds(hang_seconds_);
  return options;
}

DataDirectory DaemonFlags::TryToMount(bool optional, Console console,
                                      const std::function<void(DaemonOptions)>& mount) const {
  std::optional<DaemonOptions> options;
  try {
    options = Resolve();
    mount(*options);
    return options->data;
  } catch (const std::exception& error) {
    const Problem problem = Problem::From(error);
    if (!optional || problem.kind() == Problem::Kind::kUsage ||
        problem.kind() == Problem::Kind::kDamage) {
      throw;
    }
    // As before initdb, or after pg_upgrade to a version that this clogfs does not know.
    const std::optional<DataDirectory> data = options ? options->data : data_.FindWhateverItHolds();
    if (!data) throw;
    if (options) RequireSafeToStartNatively(*options);
    console.err << problem.Report("clogfs", "warning")
                << (MountTable(*data).List().empty()
                        ? "clogfs: warning: going on without clogfs, so the files are not protected"
                        : "clogfs: warning: going on with the mounts that are there")
                << std::endl;
    return *data;
  }
}

bool DirectoriesAreVisible(const DataDirectory& data, const Json& status) {
  return status.at("mounts_hidden") != true && !MountTable(data).List().empty();
}

void SayWhatBackupsNeed(const DaemonOptions& options, std::ostream& stream) {
  if (options.hides) {
    stream << "clogfs: hint: pg_control is now on a device of its own. With \"restic "
              "--one-file-system\", also name "
           << ShellWord(options.data.PathOf(kControlFilePath)) << ", or restic leaves it out."
           << std::endl;
    return;
  }
  stream << "clogfs: warning: the mounts are visible to other programs, backup tools included\n"
            "clogfs: hint: \"tar --one-file-system\" and \"rsync -x\" skip them, which ruins a "
            "backup. Leave those options out."
         << std::endl;
}

}  // namespace clogfs
