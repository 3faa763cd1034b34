#include <CLI/CLI.hpp>
#include <random>

#include "lab/commands.h"
#include "lab/drills/campaign.h"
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
    AddNumber(app, "--clusters", campaign_.clusters, 0, 1'000'000, "How many (default: 5)");
    AddNumber(app, "--rounds", campaign_.rounds, 1, 1'000'000,
              "How many repairs of each (default: 20)");
    AddNumber(app, "--drills", drills_, 0, 1'000'000,
              "How many more rescues, by the printed hints alone (default: 20)");
    AddNumber(
        app, "--seed", campaign_.seed, 0, INT64_MAX,
        "That of the first cluster and the first drill; the others count up (default: at random)",
        "S");
  }

  ExitCode Run(Console console) override {
    RequireRootAndFuse();
    campaign_.postgres = Installation::Find(bindir_);
    return RunSandboxed(console, [&](const Path& scratch) {
      if (campaign_.clusters > 0) rescues::RunRescues(campaign_, scratch, console.out);
      if (drills_ > 0)
        drills::RunDrills(campaign_.postgres, campaign_.seed, drills_, scratch, console.out);
      return ExitCode::kDone;
    });
  }

 private:
  rescues::RescueCampaign campaign_{
      .seed = std::random_device()() % 1'000'000, .clusters = 5, .rounds = 20};
  uint64_t drills_ = 20;
  std::string bindir_;
};

}  // namespace

std::unique_ptr<Command> MakeRescuesCommand() { return std::make_unique<RescuesCommand>(); }

}  // namespace clogfs::lab
