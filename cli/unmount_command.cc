#include <ostream>

#include "cli/data_directory_option.h"
#include "cli/program.h"
#include "fusefs/client/unmount.h"

namespace clogfs {
namespace {

class UnmountCommand final : public Command {
 public:
  Description Describe() override {
    return {"unmount", "Sync everything and detach; safe under a running server",
            "  clogfs unmount -D /var/lib/postgresql/15/main"};
  }

  void AddOptions(CLI::App& app) override { data_.AddTo(app); }

  ExitCode Run(Console console) override {
    const DataDirectory data = data_.FindEvenIfDeleted();
    const Unmounted how = Unmount(data);
    if (how == Unmounted::kNothingMounted) {
      throw Problem("clogfs is not mounted on \"" + data.path + "\"", "",
                    "Nothing needs doing here. \"findmnt -t fuse.clogfs\" lists the mounts "
                    "of other clusters.",
                    Problem::Kind::kNotMounted);
    }
    if (how == Unmounted::kDeadMounts) console.out << "clogfs: cleared a dead daemon's mounts\n";
    console.out << "clogfs: unmounted \"" << data.path << "\"\n";
    return ExitCode::kDone;
  }

 private:
  DataDirectoryOption data_;
};

}  // namespace

std::unique_ptr<Command> MakeUnmountCommand() { return std::make_unique<UnmountCommand>(); }

}  // namespace clogfs
