#include "cli/daemon_flags.h"

#include <CLI/CLI.hpp>

#include "fusefs/daemon/native_start.h"
#include "fusefs/mounts/mount_table.h"

namespace clogfs {

void DaemonFlags::AddTo(CLI::App& app) {
  data_.AddTo(app);
  tuning_.AddTo(app);
  app.add_flag("--allow-damage", allow_damage_,
               "Let a server start on files that are known to be damaged");
  app.add_flag("--visible", visible_,
               "Let every program see the mounts, which needs no root. Backup tools that keep to "
               "one filesystem then leave out pg_xact");
}

DaemonOptions DaemonFlags::For(const DataDirectory& data) const {
  DaemonOptions options = Tuning::Stored(data);
  tuning_.ApplyTo(options);
  options.settings.allow_damage = allow_damage_;
  options.hides = options.hides_from_all = !visible_;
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
