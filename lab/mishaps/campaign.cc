#include "lab/mishaps/campaign.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "clogengine/base/problem.h"
#include "lab/mishaps/sequence.h"
#include "lab/rig.h"

namespace clogfs::lab::mishaps {
namespace {

constexpr unsigned kHungAfterSeconds = 240;
constexpr uint64_t kProgressEvery = 100;

class Campaign {
 public:
  Campaign(const CampaignOptions& options, const Path& scratch, std::ostream& out)
      : options_(options),
        scratch_(scratch),
        out_(out),
        origins_(Origins::Make(options.postgres, scratch)) {}

  // Returns the seeds that failed.
  std::set<uint64_t> Run() {
    std::map<uint64_t, Process> running;
    for (uint64_t begun = 0; ended_ < options_.sequences;) {
      for (; begun < options_.sequences && running.size() < options_.jobs; ++begun) {
        const uint64_t seed = options_.seed + begun;
        running.try_emplace(seed, [&] { _exit(RunInOwnSandbox(seed)); });
      }
      Eventually([&] {
        for (auto& [seed, process] : running) {
          if (process.Running()) continue;
          Collect(seed, process.Wait());
          running.erase(uint64_t{seed});
          return true;
        }
        return false;
      });
    }
    for (const char* kind : {"action ", "outcome "}) {
      out_ << "\n";
      for (const auto& [event, count] : tally_) {
        if (event.starts_with(kind))
          out_ << fmt::format("{:>9}  {}\n", count, event.substr(event.find(' ') + 1));
      }
    }
    return failed_;
  }

 private:
  Path StoryFile(uint64_t seed) const { return scratch_ / fmt::format("{}.story", seed); }
  Path EventsFile(uint64_t seed) const { return scratch_ / fmt::format("{}.events", seed); }

  int RunInOwnSandbox(uint64_t seed) const {
    std::ofstream story(StoryFile(seed));
    std::ofstream events(EventsFile(seed));
    setenv("TMPDIR", scratch_.c_str(), 1);
    return RunInSandbox([&](const Path& scratch) {
      alarm(kHungAfterSeconds);
      try {
        RunSequence(PlanFor(seed), origins_, options_.clogfs, scratch, {story, events});
        return 0;
      } catch (const std::exception& error) {
        story << "  FAILED: " << error.what() << "\n";
        const std::string detail = Problem::From(error).detail();
        if (!detail.empty()) story << "      " << detail << "\n";
        story.flush();
        return 1;
      }
    });
  }

  void Collect(uint64_t seed, int exit_code) {
    std::istringstream events(ReadFile(EventsFile(seed)));
    for (std::string event; std::getline(events, event);) ++tally_[event];
    if (exit_code != 0 || options_.verbose) {
      out_ << fmt::format("\nseed {}: {}\n", seed, PlanFor(seed).Setup())
           << ReadFile(StoryFile(seed));
    }
    if (exit_code > 1) out_ << fmt::format("  FAILED: it hung or died, with {}\n", exit_code);
    if (exit_code != 0) {
      failed_.insert(seed);
      out_ << fmt::format(
          "  To repeat it: clogfs-lab mishaps --bindir {} --clogfs {} --seed {} --sequences 1\n",
          options_.postgres.bindir.native(), options_.clogfs.native(), seed);
    }
    if (++ended_ % kProgressEvery == 0) {
      out_ << fmt::format("{} of {} done, {} failed\n", ended_, options_.sequences, failed_.size());
    }
    out_.flush();
    remove(StoryFile(seed));
    remove(EventsFile(seed));
  }

  const CampaignOptions& options_;
  const Path scratch_;
  std::ostream& out_;
  const Origins origins_;
  std::map<std::string, uint64_t> tally_;
  std::set<uint64_t> failed_;
  uint64_t ended_ = 0;
};

}  // namespace

void RunCampaign(const CampaignOptions& options, const Path& scratch, std::ostream& out) {
  out << fmt::format("PostgreSQL {} from {}, seeds {} to {}", options.postgres.version.Name(),
                     options.postgres.bindir.native(), options.seed,
                     options.seed + options.sequences - 1)
      << std::endl;
  const std::set<uint64_t> failed = Campaign(options, scratch, out).Run();
  out.flush();
  if (!failed.empty()) {
    throw Problem(fmt::format("{} of {} sequences failed", failed.size(), options.sequences),
                  fmt::format("Their seeds: {}.", fmt::join(failed, ", ")));
  }
  out << fmt::format("\n{} sequences, none worse than native.\n", options.sequences);
}

}  // namespace clogfs::lab::mishaps
