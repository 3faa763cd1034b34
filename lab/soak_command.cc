#include <fmt/core.h>

#include "lab/commands.h"
#include "lab/soak/soak.h"

namespace clogfs::lab {
namespace {

class SoakCommand final : public Command {
 public:
  Description Describe() override {
    return {"soak",
            "Run through checkpoints, truncation and wraparound; exits with 1 on growth or damage",
            "  sudo clogfs-lab soak\n"
            "  sudo clogfs-lab soak --seconds 600 --rate 60000"};
  }

  void AddOptions(CLI::App& app) override {
    AddBindir(app, bindir_);
    AddNumber(app, "--seconds", options_.seconds, 10, 86'400,
              fmt::format("How long, if the machine keeps up (default: {})", options_.seconds));
    AddNumber(app, "--rate", options_.xids_per_second, 1000, 1'000'000,
              fmt::format("XIDs a second (default: {})", options_.xids_per_second));
  }

  ExitCode Run(Console console) override {
    RequireRootAndFuse();
    options_.postgres = Installation::Find(bindir_);
    return RunSandboxed(console, [&](const Path& scratch) {
      RunSoak(options_, scratch, console.out);
      return ExitCode::kDone;
    });
  }

 private:
  SoakOptions options_;
  std::string bindir_;
};

}  // namespace

std::unique_ptr<Command> MakeSoakCommand() { return std::make_unique<SoakCommand>(); }

}  // namespace clogfs::lab
