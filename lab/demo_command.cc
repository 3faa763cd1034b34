#include <fmt/core.h>

#include "lab/clogfs_program.h"
#include "lab/cluster.h"
#include "lab/commands.h"

namespace clogfs::lab {
namespace {

// pgbench's own transaction adds one row of history, and changes one account by the same amount.
struct Books {
  int64_t history_rows;
  int64_t history_sum;
  int64_t account_sum;
};

Books ReadBooks(const Cluster& cluster) {
  Connection session = cluster.Connect();
  return {session.Number("select count(*) from pgbench_history"),
          session.Number("select sum(delta) from pgbench_history"),
          session.Number("select sum(abalance) from pgbench_accounts")};
}

// What follows `label` on its line.
std::string After(const std::string& text, const std::string& label) {
  const size_t start = text.find(label);
  if (start == std::string::npos) throw Problem("pgbench did not print \"" + label + "\"", text);
  return text.substr(start + label.size(), text.find('\n', start) - start - label.size());
}

class DemoCommand final : public Command {
 public:
  Description Describe() override {
    return {"demo",
            "Run pgbench on a scratch cluster under clogfs, and show what clogfs did",
            "  sudo clogfs-lab demo\n"
            "  sudo clogfs-lab demo --bindir /usr/lib/postgresql/13/bin",
            {BindirOption(&bindir_),
             {"--seconds", "N", "How long pgbench runs (default: 10)",
              Option::Number{&seconds_, 1, 3600}}}};
  }

  ExitCode Run(Console console) override {
    RequireRootAndFuse();
    const Installation postgres = Installation::Find(bindir_);
    return RunSandboxed(console, [&](const Path& scratch) {
      Cluster cluster(postgres, scratch / "demo");
      return Show(cluster, console.out);
    });
  }

 private:
  ExitCode Show(Cluster& cluster, std::ostream& out) const {
    const Installation& postgres = cluster.postgres();
    out << fmt::format("1. Making a scratch cluster with PostgreSQL {} from {}\n",
                       postgres.version.Name(), postgres.bindir.native())
        << std::flush;
    cluster.Initialize();
    // Few buffers and commit timestamps make the server evict SLRU pages within seconds.
    cluster.Configure({{"shared_buffers", "16MB"}, {"track_commit_timestamp", "on"}});

    Mount mount(cluster.data());
    out << "\n2. Mounting\n" << mount.said();
    out << fmt::format("\n3. Running pgbench with 8 clients for {} seconds\n", seconds_)
        << std::flush;
    cluster.Start();
    RunOrThrow(cluster.Tool("pgbench", {"-i", "-q", "-s", "4"}));
    const std::string report =
        RunOrThrow(cluster.Tool("pgbench", {"-n", "-c", "8", "-T", std::to_string(seconds_)}));
    const int64_t committed = std::stoll(After(report, "transactions actually processed: "));
    out << fmt::format("{} transactions, {:.0f} a second\n", committed,
                       std::stod(After(report, "tps = ")));
    cluster.Connect().Query("checkpoint");

    out << "\n4. What clogfs did\n" << mount.StatusText();
    if (postgres.version >= kPostgres14) {
      out << "From 14 on, PostgreSQL defers these fsyncs itself, so clogfs only batches them and\n"
             "protects the pages. To see them deferred, name 13 or older with --bindir.\n";
    }

    // No row has been read since its commit, so the answers must come from the SLRUs.
    out << "\n5. Stopping, unmounting, and starting again on the native files alone\n"
        << std::flush;
    cluster.Stop();
    mount.Unmount();
    cluster.Start();
    const Books books = ReadBooks(cluster);
    cluster.Stop();
    out << fmt::format(
        "{} rows of history for {} transactions; they sum to {}, the accounts to {}\n",
        books.history_rows, committed, books.history_sum, books.account_sum);
    if (books.history_rows != committed || books.history_sum != books.account_sum) {
      throw Problem("the native files do not hold what pgbench committed");
    }
    out << "The native files hold every row.\n";
    return ExitCode::kDone;
  }

  std::string bindir_;
  uint64_t seconds_ = 10;
};

}  // namespace

std::unique_ptr<Command> MakeDemoCommand() { return std::make_unique<DemoCommand>(); }

}  // namespace clogfs::lab
