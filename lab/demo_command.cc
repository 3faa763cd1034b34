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

// Leaves the cluster stopped and unmounted, and returns how many transactions were committed.
uint64_t ShowPgbench(Cluster& cluster, uint64_t seconds, std::ostream& out) {
  out << fmt::format("\n1. pgbench on a scratch cluster under clogfs, for {} s\n\n", seconds)
      << std::flush;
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

  cluster.Stop();
  mount.Unmount();
  return run.transactions;
}

// Each transaction adds a row of history, and changes an account by the same amount. Nothing has
// read those rows yet, so only pg_xact can tell that they were committed.
void CountRows(Cluster& cluster, uint64_t transactions, std::ostream& out) {
  cluster.Start();
  Connection session = cluster.Connect();
  const uint64_t rows = session.Number("select count(*) from pgbench_history");
  const int64_t paid = session.Number("select sum(delta) from pgbench_history");
  const int64_t held = session.Number("select sum(abalance) from pgbench_accounts");
  out << fmt::format("{} rows of history. They sum to {}, and the accounts to {}.\n", rows, paid,
                     held);
  if (rows != transactions || paid != held) {
    throw Problem("the cluster does not hold what pgbench committed");
  }
  cluster.Stop();
}

void ShowNoLockIn(const Cluster& cluster, const Path& folder, uint64_t transactions,
                  std::ostream& out) {
  out << "\n2. Starting a copy of the cluster on the native files alone\n\n" << std::flush;
  Cluster copy(cluster.postgres(), folder);
  copy.InitializeAsCopyOf(cluster);
  CountRows(copy, transactions, out);
  out << "The native files hold every row.\n";
  remove_all(copy.data());
}

void ShowHealing(Cluster& cluster, uint64_t transactions, std::ostream& out) {
  const std::string segment = SlruPath(Slru::kXact, cluster.postgres().version) + "/0000";
  out << fmt::format("\n3. Deleting {}, which says what was committed, and mounting again\n\n",
                     segment);
  remove(cluster.data() / segment);
  Mount mount(cluster.data());
  CountRows(cluster, transactions, out);
  const auto status = mount.Status();
  for (const auto& healed : status.at("healed_segments"))
    out << fmt::format("clogfs restored {} as the server started.\n",
                       healed.at("file").get<std::string>());
  out << fmt::format("Every row survived. Pages restored: {}.\n", mount.Count("pages_healed"));
  mount.Unmount();
}

void ShowSpeed(const Installation& postgres, const Path& folder, std::ostream& out) {
  out << "\n4. Native and clogfs side by side, on a disk with a slow flush\n\n";
  const bool stalls = postgres.version < kPostgres14;
  if (!stalls) {
    out << fmt::format(
        "PostgreSQL {} no longer has the eviction stall, so its transactions get no faster.\n"
        "This step therefore evicts pages as 13 and older do, call for call, while every\n"
        "commit waits. To see it in a real server, name one of those with --bindir.\n\n",
        postgres.version.Name());
  }
  out << "Medians of " << kRounds
      << " rounds, each with its range. fsync=off is the unsafe ceiling.\n"
      << std::flush;
  const BenchSetup setup{.postgres = postgres, .folder = folder, .rounds = kRounds, .brief = true};
  const Results results = stalls ? CommitTimestamps(setup) : Evictions(setup);
  out << results.Table();
  if (stalls) {
    out << fmt::format("With clogfs, the server commits {:.2f} times as many transactions.\n",
                       results.Ratio(kRate, "clogfs", "native"));
  } else {
    out << fmt::format("An eviction takes {:.0f} us natively, and {:.0f} us with clogfs.\n",
                       results.MedianOf("median, us", "native"),
                       results.MedianOf("median, us", "clogfs"));
  }
}

void ShowPowerCut(const Installation& postgres, const Path& folder, std::ostream& out) {
  out << "\n5. Cutting the power under load, in the middle of a checkpoint\n\n" << std::flush;
  Cluster prepared(postgres, folder / "prepared");
  PrepareCluster(prepared);
  Tally tally;
  {
    // That of the default mode, on ext4 with its WAL apart.
    const uint64_t seed = 1;
    Scenario scenario(prepared, folder / "scenario", Subject::kClogfs, seed, tally);
    scenario.Recover();
    out << "The power went " << AimName(scenario.Cut(Aim::kBeforeControlWrite)) << ".\n";
    scenario.Recover();
  }
  out << fmt::format(
      "All {} acknowledged commits are there, both through clogfs and on the native files.\n",
      tally.at(kAcknowledgedCommits));
}

// The workload has a segment archived, and lets a checkpoint recycle it.
void ShowCrashTester(const Installation& postgres, std::ostream& out) {
  out << "\n6. Crash-testing an archive_command with clogfs-crash\n" << std::flush;
  const bool is_old = postgres.version < kPostgres10;
  const std::string workload = fmt::format(
      R"sh(f=$(psql -Atc "select pg_{}file_name(pg_switch_{}()) from txid_current()") &&
      until [ -e "$PGDATA"/{}/archive_status/$f.done ]; do sleep 0.01; done &&
      psql -qc checkpoint -c checkpoint && echo $f >>"$CRASH_MARKS")sh",
      is_old ? "xlog" : "wal", is_old ? "xlog" : "wal", is_old ? "pg_xlog" : "pg_wal");
  const std::string check = R"sh(for f in $(cat "$CRASH_MARKS"); do
      pg_controldata | grep -q "segment: *$(stat -c %s archive/$f)$" ||
        { echo "$f was archived, and is not whole in the archive"; exit 1; }; done)sh";
  const std::string copy = "cp %p $CRASH_DIR/archive/%f";
  for (const std::string& command : {copy, copy + " && sync $CRASH_DIR/archive/%f"}) {
    const Outcome tested =
        Run({{CrashBinary(), "run", "--pg", postgres.bindir, "--set", "wal_level=hot_standby",
              "--set", "archive_mode=on", "--set", "archive_command=" + command, "--setup",
              "mkdir archive", "--workload", workload, "--check", check, "--states", "30"}});
    out << fmt::format("\narchive_command = '{}'\n{}", command, tested.out) << std::flush;
    if (tested.exit_code != (command == copy ? 1 : 0))
      throw Problem("clogfs-crash did not tell the two commands apart", tested.err);
  }
}

class DemoCommand final : public Command {
 public:
  Description Describe() override {
    return {"demo", "Show clogfs at work on scratch clusters, in about a minute",
            "  sudo clogfs-lab demo\n"
            "  sudo clogfs-lab demo --bindir /usr/lib/postgresql/13/bin"};
  }

  void AddOptions(CLI::App& app) override {
    AddBindir(app, bindir_);
    AddNumber(app, "--seconds", seconds_, 1, 600,
              "How long pgbench runs in the first step (default: 8)");
  }

  ExitCode Run(Console console) override {
    RequireRootAndFuse();
    const Installation postgres = Installation::Find(bindir_);
    return RunSandboxed(console, [&](const Path& scratch) {
      console.out << fmt::format("PostgreSQL {} from {}\n", postgres.version.Name(),
                                 postgres.bindir.native());
      Cluster cluster(postgres, scratch / "pgbench");
      const uint64_t transactions = ShowPgbench(cluster, seconds_, console.out);
      ShowNoLockIn(cluster, scratch / "native", transactions, console.out);
      ShowHealing(cluster, transactions, console.out);
      RequireLoopDevices();
      RequireMkfs("ext4");
      ShowSpeed(postgres, scratch / "speed", console.out);
      ShowPowerCut(postgres, scratch / "cut", console.out);
      ShowCrashTester(postgres, console.out);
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
