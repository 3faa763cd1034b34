#include "lab/crash/campaign.h"

#include <fmt/core.h>

#include "clogengine/base/problem.h"
#include "lab/crash/workload.h"
#include "lab/rig.h"

namespace clogfs::lab {
namespace {

// Each scenario's cuts. One during a recovery needs another just before it.
constexpr std::array kAims = {
    Aim::kBeforeControlWrite, Aim::kInsideBarrier, Aim::kAfterTwoPhase,  Aim::kClogfsRecovery,
    Aim::kAnyWrite,           Aim::kCatalogFlush,  Aim::kServerRecovery, Aim::kUnmount,
    Aim::kAnyFlush,           Aim::kTakeover,      Aim::kKeeperTakeover, Aim::kAttach,
    Aim::kAfterClearing,      Aim::kUpgrade,       Aim::kAfterUnmount,   Aim::kPromotion,
    Aim::kPointInTimeRecovery};

class Campaign {
 public:
  Campaign(const CampaignOptions& options, const Path& scratch, std::ostream& out)
      : options_(options),
        scratch_(scratch),
        out_(out),
        prepared_(options.postgres, scratch / "prepared") {
    PrepareCluster(prepared_);
  }

  void Run() {
    for (uint64_t seed = options_.seed; cuts_ < options_.cuts; ++seed) {
      if (Shape::Of(seed).on_thread_pool) {
        WithForbidden(SYS_io_uring_setup, EPERM, [&] { RunScenario(seed); });
      } else {
        RunScenario(seed);
      }
    }
  }

  void PrintSummary() const {
    for (const Tally* tally : {&by_aim_, &by_shape_, &tally_}) {
      out_ << "\n";
      for (const auto& [label, count] : *tally) out_ << fmt::format("{:>9}  {}\n", count, label);
    }
  }

 private:
  void RunScenario(uint64_t seed) {
    Scenario scenario(prepared_, scratch_ / "scenario", options_.subject, seed, tally_);
    out_ << fmt::format("seed {}: {}{}{}", seed, scenario.shape().Name(),
                        scenario.shape().on_thread_pool ? ", no io_uring" : "",
                        scenario.shape().evicts_xact ? ", pg_xact evicted often" : "")
         << std::endl;
    try {
      for (const Aim aim : kAims) {
        if (cuts_ == options_.cuts) break;
        if (aim == Aim::kPromotion && scenario.shape().layout != Layout::kStandby) continue;
        const bool cuts_recovery = aim == Aim::kClogfsRecovery || aim == Aim::kServerRecovery;
        if (!cuts_recovery) scenario.Recover();
        ++cuts_;
        const std::string_view where = AimName(scenario.Cut(aim));
        ++by_aim_[fmt::format("cuts {}", where)];
        ++by_shape_["cuts in " + scenario.shape().Name()];
        tally_["cuts with io_uring forbidden"] += scenario.shape().on_thread_pool ? 1 : 0;
        tally_["cuts with pg_xact evicted often"] += scenario.shape().evicts_xact ? 1 : 0;
        out_ << fmt::format("  cut {} of {}, {}", cuts_, options_.cuts, where) << std::endl;
      }
      scenario.Recover();
    } catch (const std::runtime_error& error) {
      std::string evidence = options_.evidence_parent / fmt::format("clogfs-crash-{}-XXXXXX", seed);
      if (mkdtemp(evidence.data()) == nullptr) evidence = options_.evidence_parent;
      scenario.KeepEvidence(evidence);
      throw Problem(fmt::format("failed at cut {}, with seed {}: {}", cuts_, seed, error.what()),
                    Problem::From(error).detail(),
                    fmt::format("The disk images and logs are in \"{}\". --seed {} makes the same "
                                "choices again, though the timing will differ.",
                                evidence, seed));
    }
  }

  const CampaignOptions& options_;
  const Path scratch_;
  std::ostream& out_;
  Cluster prepared_;
  uint64_t cuts_ = 0;
  Tally by_aim_;
  Tally by_shape_;
  Tally tally_;
};

}  // namespace

void RunCampaign(const CampaignOptions& options, const Path& scratch, std::ostream& out) {
  out << fmt::format("PostgreSQL {} from {}", options.postgres.version.Name(),
                     options.postgres.bindir.native())
      << std::endl;
  Campaign campaign(options, scratch, out);
  try {
    campaign.Run();
  } catch (const Problem&) {
    campaign.PrintSummary();
    out.flush();
    throw;
  }
  campaign.PrintSummary();
  out << fmt::format("\n{} power cuts, nothing lost.\n", options.cuts);
}

}  // namespace clogfs::lab
