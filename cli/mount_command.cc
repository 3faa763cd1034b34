#include <ostream>

#include "cli/data_directory_option.h"
#include "cli/program.h"
#include "fusefs/keeper.h"

namespace clogfs {
namespace {

class MountCommand final : public Command {
 public:
  Description Describe() override {
    return {"mount",
            "Mount over a stopped cluster, and return once requests are served",
            "  clogfs mount -D /var/lib/postgresql/15/main\n"
            "  clogfs mount -D /srv/pg/main --mode strict --foreground",
            {data_.Describe(),
             {"--mode", "MODE",
              "checkpoint defers the server's segment fsyncs, and strict defers nothing. The "
              "default, auto, is checkpoint up to PostgreSQL 13",
              Option::Choice{&mode_, {"auto", "checkpoint", "strict"}}},
             {"--foreground", "", "Stay in the foreground, and log to standard error too",
              &options_.foreground}}};
  }

  ExitCode Run(Console console) override {
    options_.data = data_.Find();
    Mode& mode = options_.settings.mode;
    mode = AutoMode(options_.data.version);
    for (const Mode named : {Mode::kCheckpoint, Mode::kStrict}) {
      if (mode_ == ModeName(named)) mode = named;
    }
    MountAndServe(options_, [&](const std::vector<std::string>& messages) {
      for (const std::string& message : messages) {
        if (!options_.foreground) console.out << "clogfs: " << message << "\n";
      }
      console.out << "clogfs: mounted on \"" << options_.data.path << "\" in " << ModeName(mode)
                  << " mode" << std::endl;
    });
    return ExitCode::kDone;
  }

 private:
  DataDirectoryOption data_;
  std::string mode_ = "auto";
  DaemonOptions options_;
};

}  // namespace

std::unique_ptr<Command> MakeMountCommand() { return std::make_unique<MountCommand>(); }

}  // namespace clogfs
