#include <CLI/CLI.hpp>
#include <random>

#include "lab/commands.h"
#include "lab/outages/outages.h"

namespace clogfs::lab {
namespace {

class OutagesCommand final : public Command {
 public:
  Description Describe() override {
    return {"outages",
            "Kill, attach, upgrade and unmount under a busy server; exits with 1 if it notices",
            "  sudo clogfs-lab outages --kills 1000\n"
            "  sudo clogfs-lab outages --rounds 200 --bindir /usr/lib/postgresql/13/bin\n"
            "  sudo env TMPDIR=/var/tmp clogfs-lab outages --kills 100 --dirty-mib 1024"};
  }

  void AddOptions(CLI::App& app) override {
    AddBindir(app, bindir_);
    AddNumber(app, "--kills", options_.kills, 1, 1'000'000,
              "How often to kill or freeze the worker or the keeper (default: 100, or none with "
              "--rounds)");
    AddNumber(app, "--rounds", options_.rounds, 1, 1'000'000,
              "How often to attach, upgrade and unmount (default: 20, or none with --kills)");
    AddNumber(app, "--dirty-mib", options_.dirty_mib, 1, 1'048'576,
              "Work on TMPDIR's disk, with this much other dirty data when a worker dies");
    AddNumber(app, "--seed", options_.seed, 0, INT64_MAX,
              "Chooses the load, the victims and the moments (default: at random)", "S");
  }

  ExitCode Run(Console console) override {
    if (options_.kills == 0 && options_.rounds == 0) {
      options_.kills = 100;
      options_.rounds = 20;
    }
    if (options_.dirty_mib > 0 && options_.kills == 0) {
      throw Problem("--dirty-mib has no effect on --rounds", "", "Add --kills.",
                    Problem::Kind::kUsage);
    }
    RequireRootAndFuse();
    options_.postgres = Installation::Find(bindir_);
    const auto body = [&](const Path& scratch) {
      RunOutages(options_, scratch, console.out);
      return ExitCode::kDone;
    };
    return RunSandboxed(console, body,
                        options_.dirty_mib > 0 ? ScratchPlace::kOnDisk : ScratchPlace::kInMemory);
  }

 private:
  OutageOptions options_{.seed = std::random_device()() % 1'000'000};
  std::string bindir_;
};

}  // namespace

std::unique_ptr<Command> MakeOutagesCommand() { return std::make_unique<OutagesCommand>(); }

}  // namespace clogfs::lab
