#include <fmt/core.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <random>
#include <thread>

#include "lab/clogfs_program.h"
#include "lab/commands.h"
#include "lab/mishaps/campaign.h"

namespace clogfs::lab {
namespace {

class MishapsCommand final : public Command {
 public:
  Description Describe() override {
    return {"mishaps",
            "Do random things to twin clusters; exits with 1 if clogfs's does worse than native",
            "  sudo clogfs-lab mishaps --sequences 500 --bindir /usr/lib/postgresql/13/bin\n"
            "  sudo clogfs-lab mishaps --seed 7 --sequences 1 --verbose"};
  }

  void AddOptions(CLI::App& app) override {
    AddBindir(app, bindir_);
    AddNumber(app, "--sequences", options_.sequences, 1, 1'000'000, "How many (default: 20)");
    AddNumber(app, "--seed", options_.seed, 0, INT64_MAX,
              "That of the first sequence; the others count up (default: at random)", "S");
    AddNumber(app, "--jobs", options_.jobs, 1, 64,
              "How many to run at once (default: three for each processor)");
    app.add_option("--clogfs", clogfs_, "The clogfs to try (default: the one beside this program)")
        ->type_name("PATH");
    app.add_flag("--verbose", options_.verbose, "Print the actions of the sequences that pass too");
  }

  ExitCode Run(Console console) override {
    const Path clogfs = clogfs_.empty() ? ClogfsBinary() : Path(clogfs_);
    if (access(clogfs.c_str(), X_OK) != 0 || !is_regular_file(clogfs)) {
      throw Problem(fmt::format("\"{}\" is not a program", clogfs.native()), "",
                    "Name a build of clogfs with --clogfs.", Problem::Kind::kUsage);
    }
    RequireRootAndFuse();
    if (lab::Run({{"rsync", "--version"}}).exit_code != 0) {
      throw Problem("the mishaps need rsync", "", "Install the rsync package.");
    }
    options_.clogfs = canonical(clogfs);
    options_.postgres = Installation::Find(bindir_);
    return RunSandboxed(console, [&](const Path& scratch) {
      mishaps::RunCampaign(options_, scratch, console.out);
      return ExitCode::kDone;
    });
  }

 private:
  mishaps::CampaignOptions options_{
      .seed = std::random_device()() % 1'000'000,
      .sequences = 20,
      .jobs = std::clamp<uint64_t>(uint64_t{3} * std::thread::hardware_concurrency(), 1, 64)};
  std::string bindir_;
  std::string clogfs_;
};

}  // namespace

std::unique_ptr<Command> MakeMishapsCommand() { return std::make_unique<MishapsCommand>(); }

}  // namespace clogfs::lab
