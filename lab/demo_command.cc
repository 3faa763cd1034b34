#include <fmt/core.h>

#include "lab/bench/pgbench.h"
#include "lab/bench/workloads.h"
#include "lab/clogfs_program.h"
#include "lab/commands.h"
#include "lab/crash/scenario.h"
#include "lab/crash/workload.h"

namespace clogfs::lab {
namespace {

constexpr uint64_t kRounds = 3;

void ShowPgbench(const Installation& postgres, const Path& folder, uint64_t seconds,
                 std::ostream& out) {
  out << fmt::format("\n1. pgbench on a scratch cluster under clogfs, for {} s\n\n", seconds)
      << std::flush;
  Cluster cluster(postgres, folder);
  cluster.Initialize();
  // Few buffers and commit timestamps make the server evict SLRU pages within seconds.
  cluster.Configure({{"shared_buffers", "16MB"}, {"track_commit_timestamp", "on"}});
  Mount mount(cluster.data());
  out << mount.said() << std::flush;
  cluster.Start();
  RunOrThrow(cluster.Tool("pgbench", {"-i", "-q", "-s", "4"}));
  const PgbenchRun run = RunPgbench(cluster, "", {"-c", "8", "-T", std::to_string(seconds)});
  cluster.Connect().Query("checkpoint");
  out << fmt::format("pgbench committed {} transactions.\n", run.transactions)
      << mount.StatusText();

  out << "\n2. Unmounting, and starting again on the native files alone\n\n" << std::flush;
  cluster.Stop();
  mount.Unmount();
  cluster.Start();
  // Each transaction adds a row of history, which nothing has read yet, and changes an account by
  // the same amount.
  Connection session = cluster.Connect();
  const uint64_t rows = session.Number("select count(*) from pgbench_history");
  const int64_t paid = session.Number("select sum(delta) from pgbench_history");
  const int64_t held = session.Number("select sum(abalance) from pgbench_accounts");
  out << fmt::format("{} rows of history. They sum to {}, and the accounts to {}.\n", rows, paid,
                     held);
  if (rows != run.transactions || paid != held) {
    throw Problem("the native files do not hold what pgbench committed");
  }
  out << "The native files hold every row.\n";
}

void ShowSpeed(const Installation& postgres, const Path& folder, std::ostream& out) {
  out << "\n3. Native and clogfs side by side, on a disk with a slow flush\n\n";
  const bool stalls = postgres.version < kPostgres14;
  if (!stalls) {
    out << fmt::format(
        "PostgreSQL {} no longer has the eviction stall, so its transactions get no faster.\n"
        "What it gains is checksums on these files, and one batch for a checkpoint's fsyncs\n"
        "of them, as below. To see the stall go, name PostgreSQL 13 or older with --bindir.\n\n",
        postgres.version.Name());
  }
  out << "Medians of " << kRounds
      << " rounds, each with its range. fsync=off is the unsafe ceiling.\n"
      << std::flush;
  const BenchSetup setup{postgres, folder, kRounds};
  out << (stalls ? CommitTimestamps(setup) : CheckpointSync(setup)).Table();
}

void ShowPowerCut(const Installation& postgres, const Path& folder, std::ostream& out) {
  out << "\n4. Cutting the power under load, in the middle of a checkpoint\n\n" << std::flush;
  Cluster prepared(postgres, folder / "prepared");
  PrepareCluster(prepared);
  Tally tally;
  {
    // The seeds of the mode that this version gets by default, on ext4 with its WAL apart.
    const uint64_t seed = AutoMode(postgres.version) == Mode::kCheckpoint ? 1 : 4;
    Scenario scenario(prepared, folder / "scenario", Subject::kClogfs, seed, tally);
    scenario.Recover();
    out << "The power went " << AimName(scenario.Cut(Aim::kBeforeControlWrite)) << ".\n";
    scenario.Recover();
  }
  out << fmt::format(
      "All {} acknowledged commits are there, both through clogfs and on the native files.\n",
      tally.at(kAcknowledgedCommits));
}

class DemoCommand final : public Command {
 public:
  Description Describe() override {
    return {"demo",
            "Show clogfs at work on scratch clusters, in about a minute",
            "  sudo clogfs-lab demo\n"
            "  sudo clogfs-lab demo --bindir /usr/lib/postgresql/13/bin",
            {BindirOption(&bindir_),
             {"--seconds", "N", "How long pgbench runs in the first step (default: 8)",
              Option::Number{&seconds_, 1, 600}}}};
  }

  ExitCode Run(Console console) override {
    RequireRootAndFuse();
    const Installation postgres = Installation::Find(bindir_);
    return RunSandboxed(console, [&](const Path& scratch) {
      console.out << fmt::format("PostgreSQL {} from {}\n", postgres.version.Name(),
                                 postgres.bindir.native());
      ShowPgbench(postgres, scratch / "pgbench", seconds_, console.out);
      RequireLoopDevices();
      RequireMkfs("ext4");
      ShowSpeed(postgres, scratch / "speed", console.out);
      ShowPowerCut(postgres, scratch / "cut", console.out);
      return ExitCode::kDone;
    });
  }

 private:
  std::string bindir_;
  uint64_t seconds_ = 8;
};

}  // namespace

std::unique_ptr<Command> MakeDemoCommand() { return std::make_unique<DemoCommand>(); }

}  // namespace clogfs::lab
