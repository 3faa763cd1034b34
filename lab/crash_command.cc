#include <fmt/core.h>

#include <random>

#include "lab/commands.h"
#include "lab/crash/campaign.h"

namespace clogfs::lab {
namespace {

class CrashCommand final : public Command {
 public:
  Description Describe() override {
    return {
        "crash",
        "Cut the power under a busy server, again and again; exits with 1 on any loss",
        "  sudo clogfs-lab crash --cuts 120 --bindir /usr/lib/postgresql/13/bin\n"
        "  sudo clogfs-lab crash --unsafe-control",
        {BindirOption(&bindir_),
         {"--cuts", "N", "How many (default: 20). 120 cover every kind of set-up",
          Option::Number{&options_.cuts, 1, 1'000'000}},
         {"--seed", "S", "Chooses the set-ups, the load and the cuts (default: at random)",
          Option::Number{&options_.seed, 0, INT64_MAX}},
         {"--evidence", "DIR", "Where to keep the evidence of a loss (default: here)", &evidence_},
         {"--unsafe-control", "", "Use barriers that sync nothing. This should find a loss",
          &unsafe_control_},
         {"--without-clogfs", "", "Never mount clogfs, to tell a fault of the server's own",
          &without_clogfs_}}};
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
