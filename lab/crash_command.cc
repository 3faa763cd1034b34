#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <random>

#include "lab/commands.h"
#include "lab/crash/campaign.h"

namespace clogfs::lab {
namespace {

class CrashCommand final : public Command {
 public:
  Description Describe() override {
    return {"crash", "Cut the power under a busy server, again and again; exits with 1 on any loss",
            "  sudo clogfs-lab crash --cuts 200 --bindir /usr/lib/postgresql/13/bin\n"
            "  sudo clogfs-lab crash --unsafe-control"};
  }

  void AddOptions(CLI::App& app) override {
    AddBindir(app, bindir_);
    AddNumber(app, "--cuts", options_.cuts, 1, 1'000'000,
              "How many (default: 20). 200 cover every kind of set-up");
    AddNumber(app, "--seed", options_.seed, 0, INT64_MAX,
              "Chooses the set-ups, the load and the cuts (default: at random)", "S");
    app.add_option("--evidence", evidence_, "Where to keep the evidence of a loss (default: here)")
        ->type_name("DIR");
    app.add_flag("--unsafe-control", unsafe_control_,
                 "Use barriers that sync nothing. This should find a loss");
    app.add_flag("--without-clogfs", without_clogfs_,
                 "Never mount clogfs, to tell a fault of the server's own");
  }

  ExitCode Run(Console console) override {
    if (unsafe_control_ && without_clogfs_) {
      throw Problem("--unsafe-control and --without-clogfs exclude each other", "", "",
                    Problem::Kind::kUsage);
    }
    if (!is_directory(Path(evidence_))) {
      throw Problem(fmt::format("\"{}\" is not a folder", evidence_), "",
                    "Name one that exists with --evidence.", Problem::Kind::kUsage);
    }
    RequireRootAndFuse();
    RequireLoopDevices();
    for (const char* filesystem : {"ext4", "xfs"}) RequireMkfs(filesystem);
    options_.postgres = Installation::Find(bindir_);
    options_.evidence_parent = canonical(Path(evidence_));
    if (unsafe_control_) options_.subject = Subject::kUnsafeControl;
    if (without_clogfs_) options_.subject = Subject::kNativeOnly;
    return RunSandboxed(console, [&](const Path& scratch) {
      RunCampaign(options_, scratch, console.out);
      if (unsafe_control_) console.out << "The control should have lost data. Try more cuts.\n";
      return ExitCode::kDone;
    });
  }

 private:
  CampaignOptions options_{.cuts = 20, .seed = std::random_device()() % 1'000'000};
  std::string bindir_;
  std::string evidence_ = ".";
  bool unsafe_control_ = false;
  bool without_clogfs_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeCrashCommand() { return std::make_unique<CrashCommand>(); }

}  // namespace clogfs::lab
