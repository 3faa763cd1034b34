#include <CLI/CLI.hpp>
#include <random>

#include "lab/commands.h"
#include "lab/rescues/campaign.h"

namespace clogfs::lab {
namespace {

class RescuesCommand final : public Command {
 public:
  Description Describe() override {
    return {
        "rescues",
        "Damage and repair random clusters; exits with 1 if a repair differs from the lost file",
        "  sudo clogfs-lab rescues --clusters 5 --rounds 20 --bindir /usr/lib/postgresql/13/bin"};
  }

  void AddOptions(CLI::App& app) override {
    AddBindir(app, bindir_);
    AddNumber(app, "--clusters", campaign_.clusters, 1, 1'000'000, "How many (default: 5)");
    AddNumber(app, "--rounds", campaign_.rounds, 1, 1'000'000,
              "How many repairs of each (default: 20)");
    AddNumber(app, "--seed", campaign_.seed, 0, INT64_MAX,
              "That of the first cluster; the others count up (default: at random)", "S");
  }

  ExitCode Run(Console console) override {
    RequireRootAndFuse();
    campaign_.postgres = Installation::Find(bindir_);
    return RunSandboxed(console, [&](const Path& scratch) {
      rescues::RunRescues(campaign_, scratch, console.out);
      return ExitCode::kDone;
    });
  }

 private:
  rescues::RescueCampaign campaign_{
      .seed = std::random_device()() % 1'000'000, .clusters = 5, .rounds = 20};
  std::string bindir_;
};

}  // namespace

std::unique_ptr<Command> MakeRescuesCommand() { return std::make_unique<RescuesCommand>(); }

}  // namespace clogfs::lab
